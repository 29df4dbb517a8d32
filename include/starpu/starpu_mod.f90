! StarPU's older Fortran module, on Sidus. It is for programs that start the runtime in Fortran and submit their
! tasks in C. Others use fstarpu_mod.
module starpu_mod
  use, intrinsic :: iso_c_binding, only: c_int, c_ptr
  implicit none
  private :: c_int, c_ptr

  interface
    subroutine starpu_shutdown() bind(C)
    end subroutine
    subroutine starpu_pause() bind(C)
    end subroutine
    subroutine starpu_resume() bind(C)
    end subroutine
    subroutine starpu_task_wait_for_all() bind(C)
    end subroutine
    subroutine starpu_display_stats() bind(C)
    end subroutine

    subroutine starpu_conf_init(conf) bind(C)
      import
      type(c_ptr), value :: conf
    end subroutine
    integer(c_int) function starpu_init(conf) bind(C)
      import
      type(c_ptr), value :: conf
    end function
    integer(c_int) function starpu_cpu_worker_get_count() bind(C)
      import
    end function
    subroutine starpu_get_version(major, minor, release) bind(C)
      import
      integer(c_int), intent(out) :: major, minor, release
    end subroutine
  end interface
end module starpu_mod
