if have_ring
  particles = executable('particles', 'main.cpp', dependencies: common_dep)
endif
