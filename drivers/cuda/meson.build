# The driver's own kernels must run on any device. PTX for the oldest that the toolkit knows sees to that.
oldest_architecture = run_command(nvcc, '--list-gpu-arch', check: true).stdout().split()[0]
own_cuda_kernels = nvcc_objects.process(
  'cuda_kernels.cu',
  extra_args: ['-I', meson.project_source_root() / 'src', '-gencode=arch=@0@,code=@0@'.format(oldest_architecture)],
)
