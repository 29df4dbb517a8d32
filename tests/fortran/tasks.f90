! Codelets, the keywords of fstarpu_task_insert, tasks as objects, and tags.
module task_kernels
  use support
  implicit none
  type(c_ptr) :: noted_task
  integer(c_int) :: noted_implementation
contains
  recursive subroutine check_values(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    character(kind=c_char), target :: letter
    real(c_double), target :: fraction
    complex(8), target :: root
    integer(c_int), target :: many(300)
    integer(c_int), pointer :: total

    call fstarpu_unpack_arg(cl_arg, [c_loc(letter), c_loc(fraction), c_loc(root), c_loc(many)])
    call check(letter == 'q' .and. fraction == 0.25d0 .and. root == (3d0, -4d0), 'values arrive')
    total => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    total = sum(many)
  end subroutine

  recursive subroutine store_argument(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), pointer :: number

    number => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    number = value_at(cl_arg)
  end subroutine

  ! Its value is the number of buffers after the first.
  recursive subroutine sum_the_rest(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), target :: others
    integer(c_int), pointer :: total
    integer :: i

    call fstarpu_unpack_arg(cl_arg, [c_loc(others)])
    total => integer_at(fstarpu_variable_get_ptr(buffers, 0))
    total = sum([(i * value_at(fstarpu_variable_get_ptr(buffers, i)), i = 1, others)])
  end subroutine

  ! Notes its task, and then notifies tag 40.
  recursive subroutine note_task(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg

    noted_task = fstarpu_task_get_current()
    noted_implementation = fstarpu_task_get_implementation(noted_task)
    call fstarpu_tag_notify_from_apps(40_c_long_long)
  end subroutine
end module

program tasks
  use task_kernels
  implicit none
  type(c_ptr) :: append

  call start_on_cpus()
  append = codelet_of(c_funloc(append_digit), [FSTARPU_RW])
  call constants_have_their_values()
  call tasks_on_one_handle_run_in_order()
  call values_are_copied_at_insertion()
  call a_ready_made_argument_is_passed_as_it_is()
  call arrays_give_many_buffers()
  call callbacks_get_their_arguments()
  call a_task_runs_where_it_is_told()
  call tags_order_tasks()
  call a_sync_task_joins_tags()
  call declared_predecessors_hold_a_task_back()
  call joinable_tasks_are_waited_for()
  call an_end_dependency_holds_a_tag_back()
  call models_and_hints_change_no_result()
  call fstarpu_shutdown()
  call fstarpu_codelet_free(append)

contains

  subroutine constants_have_their_values()
    call check(p_to_ip(FSTARPU_R .ior. FSTARPU_W) == p_to_ip(FSTARPU_RW), 'R and W make RW')
    call check(FSTARPU_NMAXBUFS == 8 .and. FSTARPU_DEFAULT_PRIO == 0, 'the integer constants')
    call check(all(transfer([FSTARPU_SZ_C_CHAR, FSTARPU_SZ_C_INT, FSTARPU_SZ_C_FLOAT, FSTARPU_SZ_C_DOUBLE, &
                             FSTARPU_SZ_CHARACTER, FSTARPU_SZ_INTEGER, FSTARPU_SZ_REAL, FSTARPU_SZ_DOUBLE_PRECISION, &
                             FSTARPU_SZ_COMPLEX, FSTARPU_SZ_INT4, FSTARPU_SZ_INT8, FSTARPU_SZ_REAL4, FSTARPU_SZ_REAL8, &
                             FSTARPU_SZ_COMPLEX4, FSTARPU_SZ_COMPLEX8], [0_c_intptr_t]) &
                   == [1, 4, 4, 8, 1, 4, 4, 8, 8, 4, 8, 4, 8, 8, 16]), 'the sizes of numbers')
    call check(all(transfer([FSTARPU_SZ_C_PTR, FSTARPU_SZ_C_INTPTR_T, FSTARPU_SZ_C_SIZE_T], [0_c_intptr_t]) &
                   == c_sizeof(append)), 'the sizes of addresses')
    call check(all(transfer([ip_to_p(-1_c_intptr_t), sz_to_p(2_c_size_t), fstarpu_csizet_to_cptr(3_c_size_t), &
                             fstarpu_int_to_cptr(-4), fstarpu_long_to_cptr(5_c_long)], [0_c_intptr_t]) &
                   == [-1, 2, 3, -4, 5]), 'numbers become pointers')
  end subroutine

  subroutine tasks_on_one_handle_run_in_order()
    integer(c_int), target :: number, digit
    type(c_ptr) :: handle
    integer :: i

    number = 0
    handle = handle_of(c_loc(number))
    call fstarpu_pause()
    call check(fstarpu_is_paused() /= 0, 'the workers are paused')
    do i = 1, 5
      digit = i
      call fstarpu_task_insert([append, FSTARPU_RW, handle, FSTARPU_VALUE, c_loc(digit), FSTARPU_SZ_C_INT, c_null_ptr])
    end do
    call fstarpu_insert_task([append, FSTARPU_RW, handle, FSTARPU_VALUE, c_loc(digit), FSTARPU_SZ_C_INT, c_null_ptr])
    call check(fstarpu_task_nsubmitted() == 6, 'six tasks are pending')
    call fstarpu_resume()
    call fstarpu_do_schedule()
    call fstarpu_task_wait_for_n_submitted(3)
    call check(fstarpu_task_nsubmitted() <= 3, 'at most three tasks are pending')
    call fstarpu_task_wait_for_all()
    call succeeds(fstarpu_task_wait_for_no_ready(), 'wait_for_no_ready')
    call check(fstarpu_task_nready() == 0, 'no task is ready')
    call fstarpu_data_unregister(handle)
    call check(number == 123455, 'the digits are in order')
  end subroutine

  subroutine values_are_copied_at_insertion()
    character(kind=c_char), target :: letter
    real(c_double), target :: fraction
    complex(8), target :: root
    integer(c_int), target :: many(300), total
    type(c_ptr) :: codelet, handle

    codelet = codelet_of(c_funloc(check_values), [FSTARPU_W])
    handle = handle_of(c_loc(total))
    letter = 'q'
    fraction = 0.25d0
    root = (3d0, -4d0)
    many = 2
    call fstarpu_data_acquire(handle, FSTARPU_W)
    call fstarpu_task_insert([codelet, FSTARPU_VALUE, c_loc(letter), FSTARPU_SZ_C_CHAR, &
                              FSTARPU_VALUE, c_loc(fraction), FSTARPU_SZ_C_DOUBLE, FSTARPU_W, handle, &
                              FSTARPU_VALUE, c_loc(root), FSTARPU_SZ_COMPLEX8, &
                              FSTARPU_VALUE, c_loc(many), sz_to_p(c_sizeof(many)), c_null_ptr])
    many = 0
    call fstarpu_data_release(handle)
    call fstarpu_data_unregister(handle)
    call check(total == 600, 'the kernel saw the array as it was')
    call free_when_idle(codelet)
  end subroutine

  subroutine a_ready_made_argument_is_passed_as_it_is()
    integer(c_int), target :: number, argument
    type(c_ptr) :: codelet, handle

    codelet = codelet_of(c_funloc(store_argument), [FSTARPU_W])
    handle = handle_of(c_loc(number))
    argument = 77
    call fstarpu_task_insert([codelet, FSTARPU_W, handle, FSTARPU_CL_ARGS_NFREE, c_loc(argument), FSTARPU_SZ_C_INT, &
                              c_null_ptr])
    call check(value_of(handle) == 77, 'a borrowed argument arrives')
    call fstarpu_task_insert([codelet, FSTARPU_W, handle, FSTARPU_CL_ARGS, on_heap(78), FSTARPU_SZ_C_INT, c_null_ptr])
    call check(value_of(handle) == 78, 'an owned argument arrives')
    call fstarpu_data_unregister(handle)
    call free_when_idle(codelet)
  end subroutine

  subroutine arrays_give_many_buffers()
    integer(c_int), target :: numbers(0:11), length, others, one
    type(c_ptr) :: handles(0:11), fixed, variable, counted, array, descrs, descr
    integer :: i

    numbers = [(i, i = 0, 11)]
    handles = [(handle_of(c_loc(numbers(i))), i = 0, 11)]

    fixed = codelet_of(c_funloc(sum_the_rest), [FSTARPU_W, FSTARPU_R, FSTARPU_R])
    length = 3
    others = 2
    array = fstarpu_data_handle_array_alloc(length)
    do i = 0, 2
      call fstarpu_data_handle_array_set(array, i, handles(2 * i))
    end do
    call fstarpu_task_insert([fixed, FSTARPU_DATA_ARRAY, array, c_loc(length), &
                              FSTARPU_VALUE, c_loc(others), FSTARPU_SZ_C_INT, c_null_ptr])
    call fstarpu_data_handle_array_free(array)
    call check(value_of(handles(0)) == 1 * 2 + 2 * 4, 'an array of handles')

    counted = codelet_of(c_funloc(sum_the_rest))
    call fstarpu_codelet_set_nbuffers(counted, 3)
    call fstarpu_task_insert([counted, FSTARPU_W, handles(0), FSTARPU_R, handles(5), FSTARPU_R, handles(3), &
                              FSTARPU_VALUE, c_loc(others), FSTARPU_SZ_C_INT, c_null_ptr])
    call check(value_of(handles(0)) == 1 * 5 + 2 * 3, 'modes that only the call gives')

    variable = codelet_of(c_funloc(sum_the_rest))
    call fstarpu_codelet_set_variable_nbuffers(variable)
    others = 11
    one = 1
    descr = fstarpu_data_descr_alloc()
    call fstarpu_data_descr_set(descr, handles(0), FSTARPU_W)
    descrs = fstarpu_data_descr_array_alloc(others)
    do i = 1, others
      call fstarpu_data_descr_array_set(descrs, i - 1, handles(i), FSTARPU_R)
    end do
    call fstarpu_task_insert([variable, FSTARPU_DATA_MODE_ARRAY, descr, c_loc(one), &
                              FSTARPU_DATA_MODE_ARRAY, descrs, c_loc(others), &
                              FSTARPU_VALUE, c_loc(others), FSTARPU_SZ_C_INT, c_null_ptr])
    call fstarpu_data_descr_array_free(descrs)
    call fstarpu_data_descrg_free(descr)
    call check(value_of(handles(0)) == sum([(i * i, i = 1, 11)]), 'twelve buffers with their modes')

    do i = 0, 11
      call fstarpu_data_unregister(handles(i))
    end do
    call free_when_idle(fixed)
    call free_when_idle(counted)
    call free_when_idle(variable)
  end subroutine

  subroutine callbacks_get_their_arguments()
    integer(c_int), target :: calls(4)
    type(c_ptr) :: codelet, callback

    codelet = codelet_of(c_funloc(do_nothing))
    callback = transfer(c_funloc(count_call), c_null_ptr)
    calls = [10, 20, 30, 40]
    call fstarpu_task_insert([codelet, FSTARPU_CALLBACK, callback, FSTARPU_CALLBACK_ARG_NFREE, c_loc(calls(1)), &
                              FSTARPU_PROLOGUE_CALLBACK, callback, FSTARPU_PROLOGUE_CALLBACK_ARG_NFREE, &
                              c_loc(calls(2)), FSTARPU_PROLOGUE_CALLBACK_POP, callback, &
                              FSTARPU_PROLOGUE_CALLBACK_POP_ARG_NFREE, c_loc(calls(3)), c_null_ptr])
    call fstarpu_task_insert([codelet, FSTARPU_CALLBACK, callback, FSTARPU_CALLBACK_ARG, on_heap(0), &
                              FSTARPU_PROLOGUE_CALLBACK, callback, FSTARPU_PROLOGUE_CALLBACK_ARG, on_heap(0), &
                              FSTARPU_PROLOGUE_CALLBACK_POP, callback, FSTARPU_PROLOGUE_CALLBACK_POP_ARG, on_heap(0), &
                              c_null_ptr])
    call fstarpu_task_insert([codelet, FSTARPU_CALLBACK_WITH_ARG, callback, on_heap(0), c_null_ptr])
    call fstarpu_task_insert([codelet, FSTARPU_CALLBACK_WITH_ARG_NFREE, callback, c_loc(calls(4)), c_null_ptr])
    call free_when_idle(codelet)
    call check(all(calls == [11, 21, 31, 41]), 'each callback ran once')
  end subroutine

  subroutine a_task_runs_where_it_is_told()
    integer(c_int), target :: worker, found, yes
    type(c_ptr), target :: address
    type(c_ptr) :: codelet
    integer :: i

    codelet = codelet_of(c_funloc(note_worker))
    address = c_loc(found)
    yes = 1
    do i = 0, 5
      worker = mod(i, 2)
      found = -1
      call fstarpu_task_insert([codelet, FSTARPU_EXECUTE_ON_WORKER, c_loc(worker), FSTARPU_EXECUTE_WHERE, FSTARPU_CPU, &
                                FSTARPU_TASK_SYNCHRONOUS, c_loc(yes), &
                                FSTARPU_VALUE, c_loc(address), FSTARPU_SZ_C_PTR, c_null_ptr])
      call check(found == worker, 'a synchronous task has run on its worker')
    end do
    call free_when_idle(codelet)

    codelet = codelet_of(c_funloc(note_worker))
    call fstarpu_codelet_set_where(codelet, FSTARPU_NOWHERE)
    found = -1
    call fstarpu_task_insert([codelet, FSTARPU_VALUE, c_loc(address), FSTARPU_SZ_C_PTR, c_null_ptr])
    call free_when_idle(codelet)
    call check(found == -1, 'a task that runs nowhere calls no kernel')
  end subroutine

  ! The handle does not order these tasks, so they run in the reverse of the order of their insertion.
  subroutine tags_order_tasks()
    integer(c_long_long), parameter :: large = 2_c_long_long**40
    integer(c_long_long), target :: tags(3)
    integer(c_int), target :: number, digit
    integer(c_signed_char), target :: unordered(1)
    type(c_ptr) :: handle
    integer :: i

    number = 0
    unordered = 0
    tags = [7_c_long_long, 8_c_long_long, large]
    handle = handle_of(c_loc(number))
    call fstarpu_tag_declare_deps_array(7, 1, tags(2:2))
    call fstarpu_tag_declare_deps_array(8, 1, tags(3:3))
    call fstarpu_tag_declare_deps_array(large, 1, [large + 1])
    do i = 1, 3
      digit = i
      call fstarpu_task_insert([append, FSTARPU_RW, handle, FSTARPU_TAG, c_loc(tags(i)), &
                                FSTARPU_HANDLES_SEQUENTIAL_CONSISTENCY, c_loc(unordered), &
                                FSTARPU_VALUE, c_loc(digit), FSTARPU_SZ_C_INT, c_null_ptr])
    end do
    call check(c_associated(fstarpu_tag_get_task(large)), 'a tag knows its task')
    call fstarpu_tag_notify_from_apps(large + 1)
    call succeeds(fstarpu_tag_wait_array(3, tags), 'tag_wait_array')
    call fstarpu_task_wait_for_all()
    call fstarpu_data_unregister(handle)
    call check(number == 321, 'the tags gave the order')
    call fstarpu_tag_restart(large + 1)
    call fstarpu_tag_remove(large + 1)
  end subroutine

  subroutine a_sync_task_joins_tags()
    integer(c_int), target :: calls

    calls = 0
    call fstarpu_create_sync_task(22, 2, [20_c_long_long, 21_c_long_long], c_funloc(count_call), c_loc(calls))
    call fstarpu_create_sync_task(23_c_long_long, 1, [22_c_long_long], c_null_funptr, c_null_ptr)
    call fstarpu_tag_notify_from_apps(20_c_long_long)
    call check(calls == 0, 'one tag of two is not enough')
    call fstarpu_tag_notify_from_apps(21_c_long_long)
    call succeeds(fstarpu_tag_wait(23_c_long_long), 'tag_wait')
    call fstarpu_task_wait_for_all()
    call check(calls == 1, 'the callback ran once')
  end subroutine

  subroutine declared_predecessors_hold_a_task_back()
    type(c_ptr), target :: chain(3)
    integer(c_int), target :: number, digit, one
    type(c_ptr) :: handle, unused

    number = 0
    digit = 4
    one = 1
    handle = handle_of(c_loc(number))
    chain(1) = fstarpu_task_create()
    chain(2) = fstarpu_task_dup(chain(1))
    chain(3) = fstarpu_task_create()
    call fstarpu_task_declare_deps(chain(2), 1, chain(1))
    call fstarpu_task_declare_deps_array(chain(3), 1, chain(2:2))
    call fstarpu_task_insert([append, FSTARPU_RW, handle, FSTARPU_TASK_DEPS_ARRAY, c_loc(one), c_loc(chain(3)), &
                              FSTARPU_VALUE, c_loc(digit), FSTARPU_SZ_C_INT, c_null_ptr])
    call succeeds(fstarpu_task_submit(chain(3)), 'task_submit')
    call succeeds(fstarpu_task_submit_to_ctx(chain(2), 0), 'task_submit_to_ctx')
    call succeeds(fstarpu_task_wait_for_no_ready(), 'wait_for_no_ready')
    call check(number == 0, 'nothing runs before the head of the chain')
    call succeeds(fstarpu_task_submit(chain(1)), 'task_submit')
    call succeeds(fstarpu_task_submit(fstarpu_task_create_sync(handle, FSTARPU_R)), 'task_submit')
    call fstarpu_task_wait_for_all()
    call fstarpu_data_unregister(handle)
    call check(number == 4, 'the task ran after the chain')

    unused = fstarpu_task_create()
    call fstarpu_task_set_implementation(unused, 2)
    call check(fstarpu_task_get_implementation(unused) == 2, 'a task remembers its implementation')
    call fstarpu_task_destroy(unused)

    call check(.not. c_associated(fstarpu_task_get_current()), 'the program is in no task')
  end subroutine

  subroutine joinable_tasks_are_waited_for()
    integer(c_int), target :: calls(5)
    type(c_ptr) :: joinable(5)
    integer :: i
    interface
      type(c_ptr) function joinable_task(callback, argument) bind(C)
        import
        type(c_funptr), value :: callback
        type(c_ptr), value :: argument
      end function
    end interface

    calls = 0
    do i = 1, 5
      joinable(i) = joinable_task(c_funloc(count_call), c_loc(calls(i)))
      call check(fstarpu_task_finished(joinable(i)) == 0, 'a new task has not ended')
      call succeeds(fstarpu_task_submit(joinable(i)), 'task_submit')
    end do
    call succeeds(fstarpu_task_wait(joinable(1)), 'task_wait')
    call succeeds(fstarpu_task_wait_array(joinable(2:3), 2), 'task_wait_array')
    call succeeds(fstarpu_task_wait_array(joinable(4), 2), 'task_wait_array from an element')
    call check(all(calls == 1), 'each has ended')
  end subroutine

  subroutine an_end_dependency_holds_a_tag_back()
    integer(c_long_long), target :: tag
    integer(c_int), target :: one, calls
    type(c_ptr) :: codelet

    codelet = codelet_of(c_funloc(note_task))
    tag = 41
    one = 1
    calls = 0
    call fstarpu_create_sync_task(42, 1, [tag], c_funloc(count_call), c_loc(calls))
    call fstarpu_task_insert([codelet, FSTARPU_TAG, c_loc(tag), FSTARPU_TASK_END_DEP, c_loc(one), c_null_ptr])
    call succeeds(fstarpu_tag_wait(40_c_long_long), 'tag_wait')
    call check(noted_implementation == 0, 'the only kernel ran')
    call fstarpu_task_end_dep_add(noted_task, 1)
    call fstarpu_task_end_dep_release(noted_task)
    call check(calls == 0, 'its successor still waits')
    call fstarpu_task_end_dep_release(noted_task)
    call free_when_idle(codelet)
    call check(calls == 1, 'its successor ran')
  end subroutine

  ! A keyword that took too much or too little of the list would spoil the value at its end.
  subroutine models_and_hints_change_no_result()
    character(kind=c_char, len=5), target :: name
    integer(c_long_long), target :: tag
    real(c_double), target :: flops
    integer(c_int), target :: number, digit, zero, color
    type(c_ptr) :: codelet, model, energy, handle

    model = fstarpu_perfmodel_allocate()
    call fstarpu_perfmodel_set_type(model, FSTARPU_HISTORY_BASED)
    call fstarpu_perfmodel_set_symbol(model, 'fortran_time' // c_null_char)
    energy = fstarpu_perfmodel_allocate()
    call fstarpu_perfmodel_set_type(energy, FSTARPU_REGRESSION_BASED)
    call fstarpu_perfmodel_set_symbol(energy, 'fortran_energy' // c_null_char)
    codelet = codelet_of(c_funloc(do_nothing), [FSTARPU_R])
    call fstarpu_codelet_init(codelet)
    call fstarpu_codelet_add_cpu_func(codelet, c_funloc(append_digit))
    call fstarpu_codelet_add_buffer(codelet, FSTARPU_RW .ior. FSTARPU_LOCALITY)
    call fstarpu_codelet_set_model(codelet, model)
    call fstarpu_codelet_set_energy_model(codelet, energy)
    call fstarpu_codelet_set_color(codelet, 255)
    call fstarpu_codelet_set_flags(codelet, FSTARPU_CODELET_SIMGRID_EXECUTE)

    name = 'step' // c_null_char
    tag = 50
    flops = 1d6
    number = 1
    digit = 9
    zero = 0
    color = 65280
    handle = handle_of(c_loc(number))
    call fstarpu_task_insert([codelet, FSTARPU_NAME, c_loc(name), FSTARPU_PRIORITY, c_loc(FSTARPU_DEFAULT_PRIO), &
                              FSTARPU_FLOPS, c_loc(flops), FSTARPU_TAG_ONLY, c_loc(tag), &
                              FSTARPU_TASK_COLOR, c_loc(color), FSTARPU_HYPERVISOR_TAG, c_loc(zero), &
                              FSTARPU_POSSIBLY_PARALLEL, c_loc(zero), FSTARPU_SCHED_CTX, c_loc(zero), &
                              FSTARPU_TASK_SCHED_DATA, c_null_ptr, FSTARPU_RW .ior. FSTARPU_LOCALITY, handle, &
                              FSTARPU_VALUE, c_loc(digit), FSTARPU_SZ_C_INT, c_null_ptr])
    call fstarpu_data_unregister(handle)
    call check(number == 19, 'the value came through')
    call free_when_idle(codelet)
    call fstarpu_perfmodel_free(model)
    call fstarpu_perfmodel_free(energy)
  end subroutine

  subroutine free_when_idle(codelet)
    type(c_ptr), value :: codelet
    call fstarpu_task_wait_for_all()
    call fstarpu_codelet_free(codelet)
  end subroutine

  type(c_ptr) function on_heap(number)
    integer(c_int), intent(in) :: number
    integer(c_int), pointer :: stored
    interface
      type(c_ptr) function malloc(bytes) bind(C)
        import
        integer(c_size_t), value :: bytes
      end function
    end interface

    on_heap = malloc(c_sizeof(number))
    call c_f_pointer(on_heap, stored)
    stored = number
  end function
end program
