trace_sources = files('monitor.cpp', 'recorder.cpp', 'trace_file.cpp')
