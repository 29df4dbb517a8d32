! A token goes round the MPI ranks, and a kernel increments it on each. It uses StarPU's Fortran modules alone.
!
! usage: mpirun -np N fortran_ring [LAPS [WORDS]]
module ring_kernels
  use fstarpu_mod
  implicit none
contains
  recursive subroutine increment_on_cpu(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int64_t), pointer :: token(:)
    integer(c_int), target :: step

    call fstarpu_unpack_arg(cl_arg, [c_loc(step)])
    call c_f_pointer(fstarpu_vector_get_ptr(buffers, 0), token, [fstarpu_vector_get_nx(buffers, 0)])
    token = token + step
  end subroutine
end module

program fortran_ring
  use, intrinsic :: iso_fortran_env, only: error_unit
  use fstarpu_mpi_mod
  use ring_kernels
  implicit none
  integer(c_int), target :: world, step = 1
  integer(c_int) :: laps, words, rank, ranks
  integer(c_int64_t) :: hops
  type(c_ptr) :: increment
  logical :: is_right

  laps = count_in_argument(1, 1000)
  words = count_in_argument(2, 1)

  call require(fstarpu_init(c_null_ptr), 'fstarpu_init')
  call require(fstarpu_mpi_init(1), 'fstarpu_mpi_init')
  world = fstarpu_mpi_world_comm()
  rank = fstarpu_mpi_world_rank()
  ranks = fstarpu_mpi_world_size()
  hops = int(laps, c_int64_t) * ranks

  increment = fstarpu_codelet_allocate()
  call fstarpu_codelet_set_name(increment, 'increment' // c_null_char)
  call fstarpu_codelet_add_cpu_func(increment, c_funloc(increment_on_cpu))
  call fstarpu_codelet_add_buffer(increment, FSTARPU_RW)

  is_right = .true.
  call pass_by_messages()
  call pass_by_tasks()

  call require(fstarpu_mpi_shutdown(), 'fstarpu_mpi_shutdown')
  call fstarpu_shutdown()
  call fstarpu_codelet_free(increment)
  if (.not. is_right) stop 1

contains

  ! Each rank submits its own hops. Nothing in the loop waits: the handle orders each receive, kernel and send.
  subroutine pass_by_messages()
    integer(c_int64_t), allocatable, target :: values(:)
    integer(c_int64_t) :: hop
    type(c_ptr) :: token

    allocate (values(words))
    values = merge(first_values(), 0_c_int64_t, rank == 0)
    call fstarpu_vector_data_register(token, 0, c_loc(values), words, c_sizeof(values(1)))
    do hop = rank, hops - 1, ranks
      if (ranks > 1 .and. hop /= 0) &
        call require(fstarpu_mpi_recv_detached(token, modulo(rank - 1, ranks), hop, world, &
                                               c_null_funptr, c_null_ptr), 'a receive')
      call fstarpu_task_insert([increment, FSTARPU_RW, token, &
                                FSTARPU_VALUE, c_loc(step), FSTARPU_SZ_C_INT, c_null_ptr])
      if (ranks > 1 .and. hop + 1 /= hops) &
        call require(fstarpu_mpi_isend_detached(token, modulo(rank + 1, ranks), hop + 1, world, &
                                                c_null_funptr, c_null_ptr), 'a send')
    end do
    call fstarpu_data_unregister(token)
    if (rank == ranks - 1) call report('messages', values)
  end subroutine

  ! Every rank submits every hop, and the runtime works out the messages. Rank 0 owns the token, so the token
  ! returns there after each hop.
  subroutine pass_by_tasks()
    integer(c_int64_t), allocatable, target :: values(:)
    integer(c_int64_t) :: hop
    integer(c_int), target :: runner
    type(c_ptr) :: token

    if (rank == 0) then
      allocate (values(words))
      values = first_values()
      call fstarpu_vector_data_register(token, 0, c_loc(values), words, c_sizeof(values(1)))
    else
      call fstarpu_vector_data_register(token, -1, c_null_ptr, words, c_sizeof(0_c_int64_t))
    end if
    call fstarpu_mpi_data_register(token, hops, 0)
    do hop = 0, hops - 1
      runner = int(mod(hop, int(ranks, c_int64_t)))
      call fstarpu_mpi_task_insert([c_loc(world), increment, FSTARPU_RW, token, &
                                    FSTARPU_VALUE, c_loc(step), FSTARPU_SZ_C_INT, &
                                    FSTARPU_EXECUTE_ON_NODE, c_loc(runner), c_null_ptr])
    end do
    call fstarpu_data_unregister(token)
    if (rank == 0) call report('tasks', values)
  end subroutine

  function first_values()
    integer(c_int64_t), allocatable :: first_values(:)
    integer :: i
    first_values = [(int(i, c_int64_t), i = 1, words)]
  end function

  subroutine report(way, values)
    character(len=*), intent(in) :: way
    integer(c_int64_t), intent(in) :: values(:)
    logical :: matches

    matches = all(values == first_values() + hops * step)
    is_right = is_right .and. matches
    print '(3(a, i0), 4a)', 'fortran_ring: ', ranks, ' ranks, ', laps, ' laps of ', words, ' words, by ', way, &
      ': token is ', merge('right', 'WRONG', matches)
  end subroutine

  subroutine require(status, what)
    integer(c_int), intent(in) :: status
    character(len=*), intent(in) :: what

    if (status == 0) return
    write (error_unit, '(3a, i0)') 'fortran_ring: ', what, ' failed with status ', status
    error stop 1
  end subroutine

  integer(c_int) function count_in_argument(position, by_default) result(number)
    integer, intent(in) :: position, by_default
    character(len=8) :: text
    integer :: status

    number = by_default
    if (position > command_argument_count()) return
    call get_command_argument(position, text, status=status)
    if (status == 0) read (text, '(i8)', iostat=status) number
    if (status == 0 .and. number >= 1 .and. number <= 1000000 .and. command_argument_count() <= 2) return
    write (error_unit, '(a)') 'usage: fortran_ring [LAPS [WORDS]], each from 1 to 1000000'
    stop 2
  end function
end program
