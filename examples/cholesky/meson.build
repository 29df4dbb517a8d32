# The GPU routines are a module that the program opens only if it has a GPU.
solve_modules = []
solve_module_dir = meson.current_build_dir()
if have_cuda
  solve_gpu_deps = [cuda_headers_dep, sidus_dep.partial_dependency(compile_args: true, includes: true)]
  foreach name : ['cublas', 'cusolver', 'cudart']
    solve_gpu_deps += cpp.find_library(name, dirs: cuda_libdir)
  endforeach
  solve_modules += shared_module(
    'solve-gpu',
    'gpu_routines.cpp',
    nvcc_objects.process('substitution.cu'),
    dependencies: solve_gpu_deps,
    build_rpath: cuda_libdir,
    gnu_symbol_visibility: 'hidden',
  )
endif

solve_deps = [sidus_dep, common_dep, blas_dep, lapacke_dep, dependency('dl')]
solve_library = static_library(
  'cholesky',
  'check.cpp',
  'cpu_routines.cpp',
  'gpu_loader.cpp',
  'options.cpp',
  'problem.cpp',
  'solver.cpp',
  'tile_pattern.cpp',
  dependencies: [solve_deps, cli11_dep],
  link_depends: solve_modules,
)

solve_dep = declare_dependency(include_directories: '.', link_with: solve_library, dependencies: solve_deps)
solve_main = files('main.cpp')
