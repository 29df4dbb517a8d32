! What the Fortran tests share: checks, a start on two CPU workers, and kernels on one integer.
module support
  use, intrinsic :: iso_fortran_env, only: error_unit
  use fstarpu_mod
  implicit none

contains

  recursive subroutine check(holds, claim)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: claim

    if (holds) return
    write (error_unit, '(2a)') 'this does not hold: ', claim
    error stop 1
  end subroutine

  subroutine succeeds(status, call_made)
    integer(c_int), intent(in) :: status
    character(len=*), intent(in) :: call_made
    call check(status == 0, call_made // ' gives 0')
  end subroutine

  function first_argument()
    character(len=32) :: first_argument
    call get_command_argument(1, first_argument)
  end function

  subroutine start_on_cpus()
    type(c_ptr) :: conf

    conf = fstarpu_conf_allocate()
    call fstarpu_conf_set_ncpu(conf, 2)
    call fstarpu_conf_set_ncuda(conf, 0)
    call fstarpu_conf_set_nopencl(conf, 0)
    call succeeds(fstarpu_init(conf), 'fstarpu_init')
    call fstarpu_conf_free(conf)
  end subroutine

  type(c_ptr) function codelet_of(kernel, modes) result(codelet)
    type(c_funptr), value :: kernel
    type(c_ptr), intent(in), optional :: modes(:)
    integer :: i

    codelet = fstarpu_codelet_allocate()
    call fstarpu_codelet_add_cpu_func(codelet, kernel)
    if (.not. present(modes)) return
    do i = 1, size(modes)
      call fstarpu_codelet_add_buffer(codelet, modes(i))
    end do
  end function

  type(c_ptr) function handle_of(address) result(handle)
    type(c_ptr), value :: address
    call fstarpu_variable_data_register(handle, 0, address, c_sizeof(0_c_int))
  end function

  recursive function integer_at(address)
    type(c_ptr), value :: address
    integer(c_int), pointer :: integer_at
    call c_f_pointer(address, integer_at)
  end function

  recursive integer(c_int) function value_at(address)
    type(c_ptr), value :: address
    integer(c_int), pointer :: stored

    call c_f_pointer(address, stored)
    value_at = stored
  end function

  integer(c_int) function value_of(handle)
    type(c_ptr), value :: handle

    call fstarpu_data_acquire(handle, FSTARPU_R)
    value_of = value_at(fstarpu_data_handle_to_pointer(handle, 0))
    call fstarpu_data_release(handle)
  end function

  ! Appends its value to its buffer as a decimal digit, so the result shows the order of the tasks.
  recursive subroutine append_digit(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), target :: digit
    integer(c_int), pointer :: number

    call fstarpu_unpack_arg(cl_arg, [c_loc(digit)])
    number => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    number = 10 * number + digit
  end subroutine

  ! Adds its second buffer to its first.
  recursive subroutine add(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), pointer :: total

    total => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    total = total + value_at(fstarpu_variable_get_ptr(buffers, 1))
  end subroutine

  recursive subroutine set_to_zero(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), pointer :: number

    number => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    number = 0
  end subroutine

  recursive subroutine do_nothing(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
  end subroutine

  ! Stores its worker's id at the address that is its value.
  recursive subroutine note_worker(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    type(c_ptr), target :: address
    integer(c_int), pointer :: worker

    call fstarpu_unpack_arg(cl_arg, [c_loc(address)])
    worker => integer_at(address)
    worker = fstarpu_worker_get_id()
  end subroutine

  ! A callback, which increments the integer that it is given.
  recursive subroutine count_call(counter) bind(C)
    type(c_ptr), value :: counter
    integer(c_int), pointer :: calls

    calls => integer_at(counter)
    calls = calls + 1
  end subroutine
end module
