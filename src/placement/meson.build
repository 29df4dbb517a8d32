placement_sources = files('placement.cpp')
placement_deps = []
