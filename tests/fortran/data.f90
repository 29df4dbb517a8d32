! Layouts, modes, access from the program, and memory.
module data_kernels
  use support
  implicit none
contains
  ! Negates the data of a vector, a matrix, a block and a tensor, and leaves their padding alone.
  recursive subroutine negate_layouts(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    real(c_double), pointer :: v(:), m(:, :), b(:, :, :), t(:, :, :, :)
    integer :: nx, ny, nz, ldy, ldz, ldt

    call c_f_pointer(fstarpu_vector_get_ptr(buffers, 0), v, [fstarpu_vector_get_nx(buffers, 0)])
    v = -v

    nx = fstarpu_matrix_get_nx(buffers, 1)
    call c_f_pointer(fstarpu_matrix_get_ptr(buffers, 1), m, &
                     [fstarpu_matrix_get_ld(buffers, 1), fstarpu_matrix_get_ny(buffers, 1)])
    m(:nx, :) = -m(:nx, :)

    nx = fstarpu_block_get_nx(buffers, 2)
    ny = fstarpu_block_get_ny(buffers, 2)
    ldy = fstarpu_block_get_ldy(buffers, 2)
    ldz = fstarpu_block_get_ldz(buffers, 2)
    call c_f_pointer(fstarpu_block_get_ptr(buffers, 2), b, [ldy, ldz / ldy, fstarpu_block_get_nz(buffers, 2)])
    b(:nx, :ny, :) = -b(:nx, :ny, :)

    nx = fstarpu_tensor_get_nx(buffers, 3)
    ny = fstarpu_tensor_get_ny(buffers, 3)
    nz = fstarpu_tensor_get_nz(buffers, 3)
    ldy = fstarpu_tensor_get_ldy(buffers, 3)
    ldz = fstarpu_tensor_get_ldz(buffers, 3)
    ldt = fstarpu_tensor_get_ldt(buffers, 3)
    call c_f_pointer(fstarpu_tensor_get_ptr(buffers, 3), t, &
                     [ldy, ldz / ldy, ldt / ldz, fstarpu_tensor_get_nt(buffers, 3)])
    t(:nx, :ny, :nz, :) = -t(:nx, :ny, :nz, :)
  end subroutine

  ! Doubles its first buffer by way of its second.
  recursive subroutine double_in_scratch(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), pointer :: number, scratch

    number => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    scratch => integer_at(fstarpu_variable_get_ptr(buffers, 1))
    scratch = number
    number = number + scratch
  end subroutine

  recursive subroutine set_to_argument(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), pointer :: number

    number => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    number = value_at(cl_arg)
  end subroutine
end module

program data
  use data_kernels
  implicit none
  integer(c_size_t), parameter :: real_bytes = 8
  type(c_ptr) :: negate, zero, fold, contribute, commuting_add, double, start_from

  call start_on_cpus()
  negate = codelet_of(c_funloc(negate_layouts), [FSTARPU_RW, FSTARPU_RW, FSTARPU_RW, FSTARPU_RW, FSTARPU_RW])
  zero = codelet_of(c_funloc(set_to_zero), [FSTARPU_W])
  fold = codelet_of(c_funloc(add), [FSTARPU_RW .ior. FSTARPU_COMMUTE, FSTARPU_R])
  contribute = codelet_of(c_funloc(add), [FSTARPU_REDUX, FSTARPU_R])
  commuting_add = codelet_of(c_funloc(add), [FSTARPU_RW .ior. FSTARPU_COMMUTE, FSTARPU_R])
  double = codelet_of(c_funloc(double_in_scratch), [FSTARPU_RW, FSTARPU_SCRATCH])
  start_from = codelet_of(c_funloc(set_to_argument), [FSTARPU_W])

  call kernels_see_each_layout(.false.)
  call kernels_see_each_layout(.true.)
  call the_runtime_allocates_data_without_a_home()
  call contributions_add_up()
  call hints_keep_the_value()
  call allocated_memory_can_be_used()

  call fstarpu_shutdown()
  call fstarpu_codelet_free(negate)
  call fstarpu_codelet_free(zero)
  call fstarpu_codelet_free(fold)
  call fstarpu_codelet_free(contribute)
  call fstarpu_codelet_free(commuting_add)
  call fstarpu_codelet_free(double)
  call fstarpu_codelet_free(start_from)

contains

  subroutine kernels_see_each_layout(gives_buffers_later)
    logical, intent(in) :: gives_buffers_later
    real(c_double), target :: v(6), m(5, 3), b(4, 5, 2), t(3, 5, 6, 7)
    type(c_ptr) :: handles(5)
    integer :: i

    v = 1
    m = 1
    b = 1
    t = 1
    if (gives_buffers_later) then
      call fstarpu_vector_data_register(handles(1), -1, c_null_ptr, 5, real_bytes)
      call fstarpu_matrix_data_register(handles(2), -1, c_null_ptr, 4, 4, 3, real_bytes)
      call fstarpu_block_data_register(handles(3), -1, c_null_ptr, 3, 12, 3, 4, 2, real_bytes)
      call fstarpu_tensor_data_register(handles(4), -1, c_null_ptr, 2, 8, 40, 2, 4, 5, 7, real_bytes)
      call fstarpu_vector_ptr_register(handles(1), 0, c_loc(v), c_loc(v), 0_c_size_t)
      call fstarpu_matrix_ptr_register(handles(2), 0, c_loc(m), c_loc(m), 0_c_size_t, 5)
      call fstarpu_block_ptr_register(handles(3), 0, c_loc(b), c_loc(b), 0_c_size_t, 4, 20)
      call fstarpu_tensor_ptr_register(handles(4), 0, c_loc(t), c_loc(t), 0_c_size_t, 3, 15, 90)
      do i = 1, 4
        call fstarpu_data_acquire(handles(i), FSTARPU_W)
        call fstarpu_data_release(handles(i))
      end do
    else
      call fstarpu_vector_data_register(handles(1), 0, c_loc(v), 5, real_bytes)
      call fstarpu_matrix_data_register(dh=handles(2), home_node=0, ptr=c_loc(m), nx=4, ny=3, ld=5, elt_size=real_bytes)
      call fstarpu_block_data_register(handles(3), 0, c_loc(b), 4, 20, 3, 4, 2, real_bytes)
      call fstarpu_tensor_data_register(handles(4), 0, c_loc(t), 3, 15, 90, 2, 4, 5, 7, real_bytes)
    end if
    call fstarpu_void_data_register(handles(5))
    call fstarpu_task_insert([negate, (FSTARPU_RW, handles(i), i = 1, 5), c_null_ptr])
    do i = 1, 5
      call fstarpu_data_unregister(handles(i))
    end do
    call check(all(v(:5) == -1) .and. count(v < 0) == 5, 'the vector')
    call check(all(m(:4, :) == -1) .and. count(m < 0) == 12, 'the matrix')
    call check(all(b(:3, :4, :) == -1) .and. count(b < 0) == 24, 'the block')
    call check(all(t(:2, :4, :5, :) == -1) .and. count(t < 0) == 280, 'the tensor')
  end subroutine

  subroutine the_runtime_allocates_data_without_a_home()
    integer(c_int), target :: number, own
    type(c_ptr) :: handle, temporary, scratch, lent

    number = 21
    handle = handle_of(c_loc(number))
    call fstarpu_data_register_same(temporary, handle)
    call fstarpu_variable_data_register(scratch, -1, c_null_ptr, c_sizeof(number))
    call check(fstarpu_data_test_if_allocated_on_node(temporary, 0) == 0, 'nothing is allocated yet')
    call fstarpu_task_insert([zero, FSTARPU_W, temporary, c_null_ptr])
    call fstarpu_task_insert([fold, FSTARPU_RW .ior. FSTARPU_COMMUTE, temporary, FSTARPU_R, handle, c_null_ptr])
    call fstarpu_task_insert([double, FSTARPU_RW, temporary, FSTARPU_SCRATCH, scratch, c_null_ptr])
    call check(value_of(temporary) == 42, 'the temporary has the result')
    call check(fstarpu_data_is_on_node(temporary, 0) /= 0, 'it is in main memory')

    call fstarpu_data_invalidate(temporary)
    call check(fstarpu_data_is_on_node(temporary, 0) == 0, 'it has no value once it is invalidated')
    call fstarpu_task_insert([zero, FSTARPU_W, temporary, c_null_ptr])
    call fstarpu_data_invalidate_submit(temporary)
    call fstarpu_task_insert([zero, FSTARPU_W, temporary, c_null_ptr])
    call fstarpu_data_deinitialize(temporary)
    call fstarpu_task_insert([zero, FSTARPU_W, temporary, c_null_ptr])
    call fstarpu_data_deinitialize_submit(temporary)
    call fstarpu_task_insert([zero, FSTARPU_W, temporary, c_null_ptr])
    call check(value_of(temporary) == 0, 'a write gives it a value again')

    own = 5
    call fstarpu_data_register_same(lent, handle)
    call fstarpu_variable_ptr_register(lent, 0, c_loc(own), c_loc(own), 0_c_size_t)
    call fstarpu_task_insert([zero, FSTARPU_W, lent, c_null_ptr])
    call fstarpu_data_unregister(lent)
    call check(own == 0, 'a kernel writes to a buffer that was lent')

    call fstarpu_data_unregister_submit(temporary)
    call fstarpu_data_unregister_no_coherency(scratch)
    call fstarpu_data_unregister(handle)
  end subroutine

  subroutine contributions_add_up()
    integer(c_int), target :: totals(3), term, neutral
    type(c_ptr) :: reduced, with_arguments, commuted, terms, arbiter
    integer :: i

    totals = 100
    term = 3
    neutral = 0
    reduced = handle_of(c_loc(totals(1)))
    with_arguments = handle_of(c_loc(totals(2)))
    commuted = handle_of(c_loc(totals(3)))
    terms = handle_of(c_loc(term))
    arbiter = fstarpu_arbiter_create()
    call fstarpu_data_assign_arbiter(commuted, arbiter)
    call fstarpu_data_set_reduction_methods(reduced, fold, zero)
    call fstarpu_data_set_reduction_methods_with_args(with_arguments, fold, c_null_ptr, start_from, c_loc(neutral))
    do i = 1, 50
      call fstarpu_task_insert([contribute, FSTARPU_REDUX, reduced, FSTARPU_R, terms, c_null_ptr])
      call fstarpu_task_insert([contribute, FSTARPU_REDUX, with_arguments, FSTARPU_R, terms, c_null_ptr])
      call fstarpu_task_insert([commuting_add, FSTARPU_RW .ior. FSTARPU_COMMUTE, commuted, FSTARPU_R, terms, &
                                c_null_ptr])
    end do
    call fstarpu_data_unregister(reduced)
    call fstarpu_data_unregister(with_arguments)
    call fstarpu_data_unregister(commuted)
    call fstarpu_data_unregister(terms)
    call fstarpu_arbiter_destroy(arbiter)
    call check(all(totals == 250), 'each total has fifty terms')
  end subroutine

  subroutine hints_keep_the_value()
    integer(c_int), target :: number
    type(c_ptr) :: handle

    number = 8
    handle = handle_of(c_loc(number))
    call fstarpu_data_advise_as_important(handle, 1)
    call fstarpu_data_request_allocation(handle, 0)
    call fstarpu_data_fetch_on_node(handle, 0, 0)
    call fstarpu_data_prefetch_on_node(handle, 0, 1)
    call fstarpu_data_prefetch_on_node_prio(handle, 0, 1, 2)
    call fstarpu_data_idle_prefetch_on_node(handle, 0, 1)
    call fstarpu_data_idle_prefetch_on_node_prio(handle, 0, 1, 2)
    call fstarpu_data_wont_use(handle)
    call fstarpu_memchunk_tidy(0)
    call fstarpu_data_acquire(handle, FSTARPU_RW)
    call check(p_to_ip(fstarpu_data_get_local_ptr(handle)) == p_to_ip(c_loc(number)), 'the data is at home')
    number = number + 1
    call fstarpu_data_release_on_node(handle, 0)
    call check(value_of(handle) == 9, 'the value is kept')
    call fstarpu_data_unregister(handle)
  end subroutine

  subroutine allocated_memory_can_be_used()
    integer(c_int), pointer :: numbers(:)
    integer(c_intptr_t) :: on_node
    type(c_ptr) :: memory

    call succeeds(fstarpu_malloc(memory, 4000_c_long), 'malloc')
    on_node = fstarpu_malloc_on_node(0, 4000_c_size_t)
    call check(on_node /= 0 .and. on_node /= p_to_ip(memory), 'there are two blocks')
    call c_f_pointer(memory, numbers, [1000])
    numbers = 1
    call c_f_pointer(ip_to_p(on_node), numbers, [1000])
    numbers = 2
    call succeeds(fstarpu_memory_pin(ip_to_p(on_node), 4000_c_long), 'memory_pin')
    call succeeds(fstarpu_memory_unpin(ip_to_p(on_node), 4000_c_long), 'memory_unpin')
    call check(value_at(memory) == 1, 'they do not overlap')
    call fstarpu_free_on_node(0, on_node, 4000_c_size_t)
    call succeeds(fstarpu_free_noflag(memory, 4000_c_long), 'free_noflag')
  end subroutine
end program
