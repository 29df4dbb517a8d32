starpu_utility_sources = files('bitmap.cpp', 'clock.cpp', 'environment.cpp', 'hash.cpp', 'random.cpp', 'task_list.cpp')
