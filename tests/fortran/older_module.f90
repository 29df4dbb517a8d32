! starpu_mod starts and stops the runtime.
program older_module
  use, intrinsic :: iso_c_binding
  use starpu_mod
  use support, only: check, succeeds
  implicit none
  integer(c_int) :: major, minor, release

  call succeeds(starpu_init(c_null_ptr), 'starpu_init')
  call check(starpu_cpu_worker_get_count() >= 1, 'there is a worker')
  call starpu_get_version(major, minor, release)
  call check(major == 1 .and. minor == 4, 'the version')
  call starpu_pause()
  call starpu_resume()
  call starpu_task_wait_for_all()
  call starpu_shutdown()
end program
