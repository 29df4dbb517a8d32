! Filters, partitions and plans.
module partition_kernels
  use support
  implicit none
contains
  ! Each of these three stores at its value's address: the first element, and the extents.
  recursive subroutine describe_vector(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    call store(cl_arg, fstarpu_vector_get_ptr(buffers, 0), [fstarpu_vector_get_nx(buffers, 0), 1, 1])
  end subroutine

  recursive subroutine describe_matrix(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    call store(cl_arg, fstarpu_matrix_get_ptr(buffers, 0), &
               [fstarpu_matrix_get_nx(buffers, 0), fstarpu_matrix_get_ny(buffers, 0), 1])
  end subroutine

  recursive subroutine describe_block(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    call store(cl_arg, fstarpu_block_get_ptr(buffers, 0), &
               [fstarpu_block_get_nx(buffers, 0), fstarpu_block_get_ny(buffers, 0), fstarpu_block_get_nz(buffers, 0)])
  end subroutine

  recursive subroutine store(cl_arg, first, extents)
    type(c_ptr), value :: cl_arg, first
    integer(c_int), intent(in) :: extents(3)
    type(c_ptr), target :: address
    integer(c_int), pointer :: description(:)

    call fstarpu_unpack_arg(cl_arg, [c_loc(address)])
    call c_f_pointer(address, description, [4])
    description = [value_at(first), extents]
  end subroutine

  recursive subroutine double_vector(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), pointer :: v(:)

    call c_f_pointer(fstarpu_vector_get_ptr(buffers, 0), v, [fstarpu_vector_get_nx(buffers, 0)])
    v = 2 * v
  end subroutine

  integer(c_int) function three_children(filter, parent) bind(C)
    type(c_ptr), value :: filter, parent
    three_children = 3
  end function
end module

program partitions
  use partition_kernels
  implicit none
  integer(c_size_t), parameter :: word = 4
  integer(c_int), target :: numbers(480), lengths(2) = [3, 7]
  integer(c_long), target :: long_lengths(2) = [4, 6]
  type(c_ptr) :: describers(3), double
  integer :: i

  call start_on_cpus()
  describers = [codelet_of(c_funloc(describe_vector), [FSTARPU_R]), &
                codelet_of(c_funloc(describe_matrix), [FSTARPU_R]), &
                codelet_of(c_funloc(describe_block), [FSTARPU_R])]
  double = codelet_of(c_funloc(double_vector), [FSTARPU_RW])
  numbers = [(i, i = 0, 479)]

  call each_filter_cuts_its_own_way()
  call filters_nest()
  call sparse_matrices_are_cut()
  call a_plan_switches_between_parent_and_children()

  call fstarpu_shutdown()
  call fstarpu_codelet_free(double)
  do i = 1, 3
    call fstarpu_codelet_free(describers(i))
  end do

contains

  ! The data is 10, 10 x 8, or 10 x 8 x 6 numbers, each of which is its own offset.
  subroutine each_filter_cuts_its_own_way()
    type(c_ptr) :: none, one

    none = c_null_ptr
    one = fstarpu_int_to_cptr(1)
    call cuts(1, fstarpu_df_alloc_vector_filter_block(), none, [5, 5, 1, 1])
    call cuts(1, filter_of(c_funloc(fstarpu_vector_filter_block)), none, [5, 5, 1, 1])
    call cuts(1, fstarpu_df_alloc_vector_filter_block_shadow(), one, [4, 6, 1, 1])
    call cuts(1, filter_of(c_funloc(fstarpu_vector_filter_block_shadow)), one, [4, 6, 1, 1])
    call cuts(1, fstarpu_df_alloc_vector_filter_list(), c_loc(lengths), [3, 7, 1, 1])
    call cuts(1, filter_of(c_funloc(fstarpu_vector_filter_list)), c_loc(lengths), [3, 7, 1, 1])
    call cuts(1, filter_of(c_funloc(fstarpu_vector_filter_list_long)), c_loc(long_lengths), [4, 6, 1, 1])
    call cuts(1, fstarpu_df_alloc_vector_filter_divide_in_2(), none, [2, 8, 1, 1])
    call cuts(1, filter_of(c_funloc(fstarpu_vector_divide_in_2)), none, [2, 8, 1, 1])

    call cuts(2, fstarpu_df_alloc_matrix_filter_block(), none, [5, 5, 8, 1])
    call cuts(2, filter_of(c_funloc(fstarpu_matrix_filter_block)), none, [5, 5, 8, 1])
    call cuts(2, fstarpu_df_alloc_matrix_filter_block_shadow(), one, [4, 6, 8, 1])
    call cuts(2, filter_of(c_funloc(fstarpu_matrix_filter_block_shadow)), one, [4, 6, 8, 1])
    call cuts(2, fstarpu_df_alloc_matrix_filter_vertical_block(), none, [40, 10, 4, 1])
    call cuts(2, filter_of(c_funloc(fstarpu_matrix_filter_vertical_block)), none, [40, 10, 4, 1])
    call cuts(2, fstarpu_df_alloc_matrix_filter_vertical_block_shadow(), one, [30, 10, 5, 1])
    call cuts(2, filter_of(c_funloc(fstarpu_matrix_filter_vertical_block_shadow)), one, [30, 10, 5, 1])

    call cuts(3, fstarpu_df_alloc_block_filter_block(), none, [5, 5, 8, 6])
    call cuts(3, filter_of(c_funloc(fstarpu_block_filter_block)), none, [5, 5, 8, 6])
    call cuts(3, fstarpu_df_alloc_block_filter_block_shadow(), one, [4, 6, 8, 6])
    call cuts(3, filter_of(c_funloc(fstarpu_block_filter_block_shadow)), one, [4, 6, 8, 6])
    call cuts(3, fstarpu_df_alloc_block_filter_vertical_block(), none, [40, 10, 4, 6])
    call cuts(3, filter_of(c_funloc(fstarpu_block_filter_vertical_block)), none, [40, 10, 4, 6])
    call cuts(3, fstarpu_df_alloc_block_filter_vertical_block_shadow(), one, [30, 10, 5, 6])
    call cuts(3, filter_of(c_funloc(fstarpu_block_filter_vertical_block_shadow)), one, [30, 10, 5, 6])
    call cuts(3, filter_of(c_funloc(fstarpu_block_filter_depth_block)), none, [240, 10, 8, 3])
    call cuts(3, filter_of(c_funloc(fstarpu_block_filter_depth_block_shadow)), one, [160, 10, 8, 4])
  end subroutine

  ! Checks the second of two children, and frees the filter.
  subroutine cuts(dimensions, filter, argument, expected)
    integer, intent(in) :: dimensions, expected(4)
    type(c_ptr), value :: filter, argument
    type(c_ptr) :: parent

    parent = registered(dimensions)
    call fstarpu_data_filter_set_nchildren(filter, 2)
    call fstarpu_data_filter_set_filter_arg(filter, 2)
    call fstarpu_data_filter_set_filter_arg_ptr(filter, argument)
    call fstarpu_data_partition(parent, filter)
    call check(fstarpu_data_get_nb_children(parent) == 2, 'there are two children')
    call has_shape(dimensions, fstarpu_data_get_child(parent, 1), expected)
    call fstarpu_data_unpartition(parent, 0)
    call fstarpu_data_unregister(parent)
    call fstarpu_data_filter_free(filter)
  end subroutine

  subroutine filters_nest()
    type(c_ptr) :: parent, filters(2)

    parent = registered(2)
    filters = [fstarpu_df_alloc_matrix_filter_block(), fstarpu_df_alloc_matrix_filter_vertical_block()]
    call fstarpu_data_filter_set_get_nchildren_func(filters(1), c_funloc(three_children))
    call fstarpu_data_filter_set_get_child_ops_func(filters(1), c_null_funptr)
    call fstarpu_data_filter_set_nchildren(filters(2), 4)
    call fstarpu_data_map_filters(parent, 2, filters)
    call has_shape(2, fstarpu_data_get_sub_data(parent, 2, [2, 3]), [67, 3, 2, 1])
    call fstarpu_data_unpartition(parent, 0)
    call fstarpu_data_unregister(parent)
    call fstarpu_data_filter_free(filters(1))
    call fstarpu_data_filter_free(filters(2))
  end subroutine

  subroutine sparse_matrices_are_cut()
    type(c_ptr) :: parents(2), filters(2)
    integer :: i
    interface
      type(c_ptr) function diagonal_of_numbers(numbers) bind(C)
        import
        type(c_ptr), value :: numbers
      end function
      type(c_ptr) function diagonal_of_blocks(numbers) bind(C)
        import
        type(c_ptr), value :: numbers
      end function
    end interface

    parents = [diagonal_of_numbers(c_loc(numbers(101))), diagonal_of_blocks(c_loc(numbers))]
    filters = [fstarpu_df_alloc_csr_filter_vertical_block(), fstarpu_df_alloc_bcsr_filter_canonical_block()]
    do i = 1, 2
      call fstarpu_data_filter_set_nchildren(filters(i), 2)
      call fstarpu_data_partition(parents(i), filters(i))
      call check(fstarpu_data_get_nb_children(parents(i)) == 2, 'there is a child for each row')
    end do
    call has_shape(2, fstarpu_data_get_child(parents(2), 1), [9, 3, 3, 1])
    do i = 1, 2
      call fstarpu_data_unpartition(parents(i), 0)
      call fstarpu_data_unregister(parents(i))
      call fstarpu_data_filter_free(filters(i))
    end do
  end subroutine

  subroutine a_plan_switches_between_parent_and_children()
    type(c_ptr) :: parent, filter, halves(2)

    parent = registered(1)
    filter = fstarpu_df_alloc_vector_filter_block()
    call fstarpu_data_filter_set_nchildren(filter, 2)
    call fstarpu_data_partition_plan(parent, filter, halves)
    call fstarpu_data_partition_submit(parent, 2, halves)
    call fstarpu_task_insert([double, FSTARPU_RW, halves(2), c_null_ptr])
    call fstarpu_data_unpartition_submit(parent, 2, halves, 0)
    call fstarpu_task_insert([double, FSTARPU_RW, parent, c_null_ptr])
    call fstarpu_data_partition_readonly_submit(parent, 2, halves)
    call has_shape(1, halves(2), [20, 5, 1, 1])
    call fstarpu_data_partition_readwrite_upgrade_submit(parent, 2, halves)
    call fstarpu_task_insert([double, FSTARPU_RW, halves(2), c_null_ptr])
    call fstarpu_data_unpartition_readonly_submit(parent, 2, halves, 0)
    call has_shape(1, parent, [0, 10, 1, 1])
    call fstarpu_data_unpartition_submit(parent, 2, halves, 0)
    call fstarpu_data_partition_clean(parent, 2, halves)
    call fstarpu_data_unregister(parent)
    call fstarpu_data_filter_free(filter)
    call check(all(numbers(:11) == [0, 2, 4, 6, 8, 40, 48, 56, 64, 72, 10]), 'each task saw the one before')
  end subroutine

  subroutine has_shape(dimensions, handle, expected)
    integer, intent(in) :: dimensions, expected(4)
    type(c_ptr), value :: handle
    integer(c_int), target :: found(4)
    type(c_ptr), target :: address
    character(len=80) :: claim

    found = -1
    address = c_loc(found)
    call fstarpu_task_insert([describers(dimensions), FSTARPU_R, handle, &
                              FSTARPU_VALUE, c_loc(address), FSTARPU_SZ_C_PTR, c_null_ptr])
    call fstarpu_task_wait_for_all()
    write (claim, '(4(i0, 1x), a, 4(1x, i0))') found, 'is', expected
    call check(all(found == expected), trim(claim))
  end subroutine

  type(c_ptr) function registered(dimensions) result(handle)
    integer, intent(in) :: dimensions

    if (dimensions == 1) call fstarpu_vector_data_register(handle, 0, c_loc(numbers), 10, word)
    if (dimensions == 2) call fstarpu_matrix_data_register(handle, 0, c_loc(numbers), 10, 10, 8, word)
    if (dimensions == 3) call fstarpu_block_data_register(handle, 0, c_loc(numbers), 10, 80, 10, 8, 6, word)
  end function

  type(c_ptr) function filter_of(cut) result(filter)
    type(c_funptr), value :: cut

    filter = fstarpu_data_filter_allocate()
    call fstarpu_data_filter_set_filter_func(filter, cut)
  end function
end program
