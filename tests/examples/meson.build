# The examples that take options, run as a user does. tests/programs and tests/solve have the others.

if not cli11_dep.found()
  subdir_done()
endif

needs = {'cpu': '', 'opencl': 'OpenCL: (no d|not built)', 'cuda': 'CUDA: (no d|not built)'}
needs += {'any': needs['opencl']}  # The last resort.
named = {'cpu': 'the CPUs', 'opencl': 'OpenCL device', 'cuda': 'CUDA device'}
reclaimed = '^reclaim [0-9]+\.[0-9] GB/s$'

# Each has the device that it needs, how it must end, what it must print, and its command.
runs = {
  'reclaim': ['any', 'success', reclaimed, reclaim],
  'reclaim in the smallest tiles': ['any', 'success', reclaimed, reclaim, '--memory', '1', '--tiles', '4096'],
  'reclaim with too few tiles': ['cpu', 'failure', '--tiles: "3" is not .* from 64', reclaim, '--tiles', '3'],
  'reclaim on the CPUs': ['cpu', 'failure', '--device: .*cpu', reclaim, '--device', 'cpu'],
  'reclaim on a small host': ['any', 'failure', 'lower --memory', 'env', 'SIDUS_HOST_MEMORY=8M', reclaim],
  'reclaim without its device':
    ['cpu', 'failure', needs['cuda'], 'env', 'CUDA_VISIBLE_DEVICES=-1', reclaim, '--device', 'cuda'],
  'image_filter': ['cpu', 'success', 'padding is untouched', image_filter],
  'image_filter spares a hungry core': ['opencl', 'success', '1000 x 750 +CPU .* 0$', image_filter,
                                        '--device', 'opencl', '--energy-weight', '1000', '--cpu-energy', '1000'],
  'image_filter spares a hungry device': ['opencl', 'success', '1000 x 750 +CPU .* 40$', image_filter,
                                          '--device', 'opencl', '--energy-weight', '1000', '--device-energy', '1000'],
  'image_filter predicts an energy': ['cpu', 'success', '2000 x 1500 +CPU .* 60\.000 +never run', image_filter],
  'image_filter with a bad weight':
    ['cpu', 'failure', '--energy-weight: "nan" is not', image_filter, '--energy-weight', 'nan'],
  'axpy': ['cpu', 'success', 'norm is 4000', axpy],
  'tree_insert': ['opencl', 'success', 'every key once', tree_insert],
  'tree_insert with old atomics': ['opencl', 'success', 'C 1\.2 atomics', tree_insert, '--atomics', '1.2'],
  'tree_insert of one key': ['opencl', 'success', 'height 1,', tree_insert, '--keys', '1'],
  'tree_insert with a bad count': ['cpu', 'failure', '--keys: "-1" is not', tree_insert, '--keys', '-1'],
}
foreach device, name : named
  runs += {
    'image_filter on ' + device: [device, 'success', name, image_filter, '--device', device, '--rows', '333'],
  }
  if device != 'cpu'
    runs += {'reclaim on ' + device: [device, 'success', name, reclaim, '--device', device, '--memory', '8']}
  endif
endforeach
programs = {'reclaim': reclaim, 'image_filter': image_filter, 'tree_insert': tree_insert}

if have_ring
  programs += {'cg': cg}
  solved = '^true residual '
  on = [[]]
  foreach ranks : ['1', '2', '3', '4']
    command = [mpirun.full_path(), '-np', ranks, cg]
    on += [command]
    runs += {
      'cg on @0@ ranks'.format(ranks): ['cpu', 'success', solved, command, '--laplacian', '2000', '--blocks', '7'],
      'cg of a file on @0@ ranks'.format(ranks): ['cpu', 'success', solved, command, files('springs.mtx')],
    }
  endforeach
  foreach device, name : named
    runs += {'cg on ' + device: [device, 'success', name, on[2], '--device', device, '--laplacian', '900']}
  endforeach
  runs += {
    'cg': ['cpu', 'success', solved, cg],
    'cg with more ranks than blocks': ['cpu', 'success', solved, on[4], '--laplacian', '400', '--blocks', '2'],
    'cg of order 1': ['cpu', 'success', 'converged in 1 ', on[2], '--laplacian', '1'],
    'cg repeats its rounding': ['cpu', 'success', solved, files('same_ending'), 'env', 'SIDUS_CPU_WORKERS=3',
                                on[2], '--fold', 'fixed', '--laplacian', '2000', '--blocks', '12'],
    'cg out of iterations': ['cpu', 'failure', 'no convergence in 3 iterations', on[3], '--iterations', '3'],
    'cg beyond rounding':
      ['cpu', 'failure', 'but the true residual is', on[2], '--laplacian', '2000', '--tolerance', '1e-16'],
    'cg of an indefinite matrix': ['cpu', 'failure', 'not positive definite: p', on[3], files('indefinite.mtx')],
    'cg of a zero diagonal': ['cpu', 'failure', 'not positive definite: A\(2,2\)', on[2], files('hollow.mtx')],
    'cg of a missing file': ['cpu', 'failure', 'absent.mtx: cannot read', on[2], 'absent.mtx'],
    'cg of two problems': ['cpu', 'failure', 'different problems', on[1], '--blocks', '2', ':', '-np', '1', cg],
    'cg with a bad option': ['cpu', 'failure', '--blocks: "0" is not', on[2], '--blocks', '0'],
    'cg without its device':
      ['cpu', 'failure', needs['cuda'], 'env', 'CUDA_VISIBLE_DEVICES=-1', on[2], '--device', 'cuda'],
  }

  programs += {'heat': heat, 'heat3d': heat3d, 'pingpong': pingpong, 'embedded': embedded}
  launch = [mpirun.full_path(), '-np']
  right = ' (is|are) right'
  foreach device, name : named
    runs += {
      'heat on ' + device: [device, 'success', name, launch, device == 'cpu' ? '4' : '2', heat,
                            '--device', device, '--size', '100', '--tile', '12', '--steps', '7'],
      'pingpong on ' + device:
        [device, 'success', name, launch, '2', pingpong, '--device', device, '--bytes', '4194304', '--trips', '5'],
    }
  endforeach
  runs += {
    'heat3d on cpu': ['cpu', 'success', right, launch, '3', heat3d, '--device', 'cpu', '--size', '29', '--tile', '6',
                      '--steps', '21'],
    'heat3d on cuda': ['cuda', 'success', named['cuda'], launch, '2', heat3d, '--device', 'cuda', '--size', '100',
                       '--tile', '12', '--steps', '21'],
    'heat3d too large': ['cpu', 'failure', 'is too large', heat3d, '--size', '100000'],
    'heat in one tile': ['cpu', 'success', right, launch, '3', heat, '--device', 'cpu', '--size', '30'],
    'heat too large': ['cpu', 'failure', 'is too large', heat, '--size', '1000000', '--tile', '1'],
    'heat of two problems': ['cpu', 'failure', 'different options', launch, '1', heat, '--size', '9', ':', '-np', '1', heat],
    'pingpong with itself': ['cpu', 'success', right, pingpong, '--trips', '5'],
    'pingpong with a bad option': ['cpu', 'failure', '--bytes: "3" is not', launch, '2', pingpong, '--bytes', '3'],
    'embedded alone': ['cpu', 'success', '^1 of 1 .*' + right, embedded],
    'embedded on 4 ranks': ['cpu', 'success', '^2 of 4 .*' + right, launch, '4', embedded],
  }
  if have_solve
    programs += {'gemm': gemm, 'recursive_cholesky': recursive_cholesky}
    runs += {
      'gemm on 4 ranks': ['cpu', 'success', right, launch, '4', gemm, '--size', '301', '--tile', '64'],
      'recursive_cholesky': ['cpu', 'success', right, recursive_cholesky, '--device', 'cpu', '--size', '701',
                             '--tile', '300', '--leaf', '40'],
      'recursive_cholesky of order 1': ['cpu', 'success', right, recursive_cholesky, '--size', '1'],
      'recursive_cholesky on cuda': ['cuda', 'success', right, recursive_cholesky, '--device', 'cuda', '--size', '3000',
                                     '--tile', '700', '--leaf', '200'],
      'gemm in one tile': ['cpu', 'success', right, launch, '3', gemm, '--size', '5'],
    }
  endif
endif

binaries = []
foreach name, program : programs
  binaries += program
  runs += {name + ' helps': ['cpu', 'success', '^Usage: ' + name, program, '--help']}
endforeach

foreach name, run : runs
  arguments = []
  foreach index : range(1, run.length())
    arguments += run[index]
  endforeach
  test(name, find_program('env'), args: ['NEEDS=' + needs[run[0]], expect.full_path(), arguments],
       env: have_mpi ? mpi_test_env : {}, depends: drivers, suite: 'examples', timeout: 120)
endforeach

if have_cuda
  test('examples start without the CUDA toolkit', expect,
       args: ['failure', 'libsidus', 'sh', '-c', 'readelf -d "$@" | grep libsidus; readelf -d "$@" | grep -E "NEEDED.*lib(cu|nv|OpenCL)"',
              'sh', binaries],
       suite: 'examples')
endif
