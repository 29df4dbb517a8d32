if not have_python
  subdir_done()
endif

compiled_bodies = shared_module('compiled_bodies', 'compiled_bodies.cpp', override_options: quick)

python_test_env = have_mpi ? mpi_test_env : environment()
foreach name, value : {
  'PYTHONPATH': meson.project_build_root() / 'python',
  'PYTHONPYCACHEPREFIX': meson.current_build_dir() / 'pycache',
  'OPENBLAS_NUM_THREADS': '1',
  'COMPILED_BODIES': compiled_bodies.full_path(),
  'MPI4PY_MPIABI': have_mpi and not is_open_mpi ? 'mpich' : 'openmpi',
  'MPIRUN': have_mpi ? mpirun.full_path() : '',
}
  python_test_env.set(name, value)
endforeach
python_test = {'env': python_test_env, 'depends': python_package + [compiled_bodies], 'suite': 'python', 'timeout': 300}
pytest = ['-m', 'pytest', '-q', '-rs']

test('python', python, args: pytest + files('test_tasks.py', 'test_handles.py', 'test_cuda.py'), kwargs: python_test)
# It is long, so it starts early.
test('python processes', python, args: pytest + files('test_process.py'), priority: 1, kwargs: python_test)
if have_mpi
  foreach ranks : ['1', '3']
    test('python on @0@ ranks'.format(ranks), mpirun, kwargs: python_test,
         args: ['-np', ranks, python.full_path(), pytest, '-x', files('test_cluster.py', 'test_arrays.py')])
  endforeach
endif
