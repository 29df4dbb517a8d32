# Finds the CUDA toolkit, and defines `nvcc_objects`, which compiles .cu files.
#
# Meson's own CUDA support is not used: it does not track the headers of .cu files, links with nvcc, and always
# adds the shared runtime, without which a program then cannot start.

cuda_roots = run_command('sh', '-c', 'printf "%s\n" $CUDA_PATH $CUDA_HOME $CUDA_ROOT /usr/local/cuda',
                         check: true).stdout().split()
nvcc_names = ['nvcc']
foreach root : cuda_roots
  nvcc_names += root / 'bin/nvcc'
endforeach
nvcc = find_program(nvcc_names, required: get_option('cuda'))

have_cuda = false
if nvcc.found()
  cuda_root = fs.parent(fs.parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()))
  cuda_version = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0]
  foreach folder : ['lib64', 'lib', 'lib' / host_machine.cpu_family() + '-linux-gnu']
    if not have_cuda and fs.exists(cuda_root / folder / 'libcudart_static.a')
      cuda_libdir = cuda_root / folder
      have_cuda = cuda_version.version_compare('>=12.5')
    endif
  endforeach
  if not have_cuda
    problem = 'CUDA needs version 12.5 or newer with libcudart_static.a; found @0@ in @1@'.format(cuda_version, cuda_root)
    assert(not get_option('cuda').enabled(), problem)
    message(problem)
  endif
endif

if have_cuda
  cuda_headers_dep = declare_dependency(
    compile_args: cuda_root == '/usr' ? [] : ['-isystem', cuda_root / 'include'],
  )
  cudart_dep = declare_dependency(
    dependencies: [
      cuda_headers_dep,
      cpp.find_library('cudart_static', dirs: cuda_libdir),
      cpp.find_library('rt', required: false),
      dl_dep,
      threads_dep,
    ],
  )

  # The command may start with a compiler cache, and end with flags.
  foreach word : cpp.cmd_array()
    if not word.startswith('-')
      host_compiler = word
    endif
  endforeach
  nvcc_arguments = ['-std=c++20', '-O2', '-ccbin', host_compiler, '-Xcompiler=-fPIC,-Wall,-Wextra']
  foreach architecture : get_option('gpu_architectures')
    nvcc_arguments += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
  endforeach
  if get_option('gpu_architectures').length() > 0
    nvcc_arguments += '-gencode=arch=compute_@0@,code=compute_@0@'.format(get_option('gpu_architectures')[-1])
  endif
  if get_option('werror')
    nvcc_arguments += ['-Werror=all-warnings', '-Xcompiler=-Werror']
  endif
  nvcc_objects = generator(
    nvcc,
    output: '@PLAINNAME@.o',
    depfile: '@PLAINNAME@.d',
    arguments: nvcc_arguments + get_option('nvcc_flags') + [
      '@EXTRA_ARGS@',
      '-I', meson.project_source_root() / 'include', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
endif
