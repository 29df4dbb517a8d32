! Configuration, workers, teams and scheduling contexts.
module worker_kernels
  use support
  implicit none
  ! The type of the last of the next three kernels to run.
  type(c_ptr) :: kernel_type
  ! For each member of a team, the size that it saw.
  integer(c_int) :: team_sizes(0:1)
contains
  recursive subroutine on_cpu(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    kernel_type = FSTARPU_CPU_WORKER
  end subroutine

  recursive subroutine on_cuda(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    kernel_type = FSTARPU_CUDA_WORKER
  end subroutine

  recursive subroutine on_opencl(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    kernel_type = FSTARPU_OPENCL_WORKER
  end subroutine

  recursive subroutine note_team(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    team_sizes(fstarpu_combined_worker_get_rank()) = fstarpu_combined_worker_get_size()
  end subroutine

  recursive subroutine note_context_size(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int) :: context

    context = fstarpu_sched_ctx_get_ctx_for_task(fstarpu_task_get_current())
    team_sizes(fstarpu_sched_ctx_get_worker_rank(context)) = fstarpu_sched_ctx_get_nworkers(context)
  end subroutine

  recursive subroutine note_closed(context, closed) bind(C)
    integer(c_int), value :: context
    type(c_ptr), value :: closed
    integer(c_int), pointer :: noted

    noted => integer_at(closed)
    noted = context
  end subroutine

  type(c_ptr) function echo(argument) bind(C)
    type(c_ptr), value :: argument
    echo = argument
  end function
end module

program workers
  use worker_kernels
  implicit none

  call each_worker_runs_the_kernel_of_its_type()
  call a_configuration_is_obeyed()
  call a_team_shares_a_parallel_task()
  call a_context_keeps_tasks_to_its_workers()
  call awake_workers_all_call_the_kernel()

contains

  ! On whatever devices the machine has.
  subroutine each_worker_runs_the_kernel_of_its_type()
    integer(c_int), target :: worker
    integer(c_int) :: id, counts(3)
    type(c_ptr) :: codelet, worker_type

    call succeeds(fstarpu_init(c_null_ptr), 'fstarpu_init')
    codelet = codelet_of(c_funloc(on_cpu))
    call fstarpu_codelet_add_cuda_func(codelet, c_funloc(on_cuda))
    call fstarpu_codelet_add_cuda_flags(codelet, FSTARPU_CUDA_ASYNC)
    call fstarpu_codelet_add_opencl_func(codelet, c_funloc(on_opencl))
    call fstarpu_codelet_add_opencl_flags(codelet, FSTARPU_OPENCL_ASYNC)
    call fstarpu_codelet_set_where(codelet, FSTARPU_CPU .ior. FSTARPU_CUDA .ior. FSTARPU_OPENCL)
    do id = 0, fstarpu_worker_get_count() - 1
      worker = id
      worker_type = fstarpu_worker_get_type(id)
      kernel_type = FSTARPU_ANY_WORKER
      call fstarpu_task_insert([codelet, FSTARPU_EXECUTE_ON_WORKER, c_loc(worker), c_null_ptr])
      call fstarpu_task_wait_for_all()
      call check(p_to_ip(kernel_type) == p_to_ip(worker_type), 'the kernel has the type of its worker')
    end do
    counts = [fstarpu_cpu_worker_get_count(), fstarpu_cuda_worker_get_count(), fstarpu_opencl_worker_get_count()]
    print '(a, 3(1x, i0))', 'CPU, CUDA and OpenCL workers:', counts
    call check(all(counts == [fstarpu_worker_get_count_by_type(FSTARPU_CPU_WORKER), &
                              fstarpu_worker_get_count_by_type(FSTARPU_CUDA_WORKER), &
                              fstarpu_worker_get_count_by_type(FSTARPU_OPENCL_WORKER)]), 'the counts by type')
    call check(fstarpu_worker_get_count_by_type(FSTARPU_ANY_WORKER) == sum(counts), 'the count of all')
    call fstarpu_shutdown()
    call fstarpu_codelet_free(codelet)
  end subroutine

  subroutine a_configuration_is_obeyed()
    character(kind=c_char, len=32) :: text
    integer(c_int) :: ids(4), major, minor, release
    real(c_double) :: start
    type(c_ptr) :: conf

    conf = on_cpus(0, 'prio')
    call check(fstarpu_init(conf) == -19, 'there is no worker')
    call fstarpu_conf_set_ncpu(conf, 2)
    call fstarpu_conf_set_min_prio(conf, -3)
    call fstarpu_conf_set_max_prio(conf, 4)
    call succeeds(fstarpu_init(conf), 'fstarpu_init')
    call fstarpu_conf_free(conf)
    call check(fstarpu_sched_get_min_priority() == -3, 'the least priority')
    call check(fstarpu_sched_get_max_priority() == 4, 'the greatest priority')

    call check(fstarpu_worker_get_count() == 2, 'there are two workers')
    call check(fstarpu_worker_get_id() == -1, 'the program is no worker')
    call check(fstarpu_worker_get_ids_by_type(FSTARPU_CPU_WORKER, ids, 4) == 2, 'two ids')
    call check(all(ids(:2) == [0, 1]), 'the ids are dense')
    call check(fstarpu_worker_get_by_type(FSTARPU_CPU_WORKER, 1) == 1, 'a worker by its place')
    call check(fstarpu_worker_get_by_type(FSTARPU_CUDA_WORKER, 0) == -1, 'no CUDA worker')
    call check(fstarpu_worker_get_by_devid(FSTARPU_CPU_WORKER, fstarpu_worker_get_devid(1)) == 1, 'one by its device')
    call check(fstarpu_worker_get_memory_node(1) == 0, 'a CPU uses main memory')
    call check(fstarpu_memory_nodes_get_count() == 1, 'there is no other memory')
    call check(fstarpu_worker_is_combined_worker(1) == 0, 'a worker is no team')
    call check(fstarpu_worker_is_blocked(1) == 0, 'it is not blocked')
    call check(fstarpu_worker_is_slave_somewhere(1) == 0, 'it has no master')
    call check(all([fstarpu_asynchronous_copy_disabled(), fstarpu_asynchronous_cuda_copy_disabled(), &
                    fstarpu_asynchronous_opencl_copy_disabled()] == 0), 'copies are asynchronous')
    call fstarpu_worker_get_name(1, text, len(text, c_size_t))
    call check(text(:3) == 'CPU', 'the name of a worker')
    call fstarpu_worker_get_type_as_string(FSTARPU_OPENCL_WORKER, text, len(text, c_size_t))
    call check(text(:7) == 'OpenCL' // c_null_char, 'the name of a type')
    call fstarpu_get_version(major, minor, release)
    call check(major == 1 .and. minor == 4, 'the version')

    start = fstarpu_timing_now()
    call fstarpu_sleep(1e-4)
    call fstarpu_usleep(100.0)
    call check(fstarpu_timing_now() > start, 'the clock advances')
    call fstarpu_shutdown()
  end subroutine

  subroutine a_team_shares_a_parallel_task()
    type(c_ptr) :: conf, codelet

    conf = on_cpus(2, 'peager')
    call succeeds(fstarpu_init(conf), 'fstarpu_init')
    call fstarpu_conf_free(conf)
    call check(fstarpu_combined_worker_get_count() >= 1, 'there is a team')
    codelet = codelet_of(c_funloc(note_team))
    call fstarpu_codelet_set_type(codelet, FSTARPU_SPMD)
    call fstarpu_codelet_set_max_parallelism(codelet, -1)
    team_sizes = 0
    call fstarpu_task_insert([codelet, c_null_ptr])
    call fstarpu_task_wait_for_all()
    call check(team_sizes(0) >= 1 .and. count(team_sizes == team_sizes(0)) == team_sizes(0), 'each member ran')
    print '(a, i0)', 'the size of the team: ', team_sizes(0)
    call fstarpu_shutdown()
    call fstarpu_codelet_free(codelet)
  end subroutine

  subroutine a_context_keeps_tasks_to_its_workers()
    character(kind=c_char, len=6), target :: policy
    integer(c_int), target :: context, least, most, level, found, closed
    type(c_ptr), target :: address
    type(c_ptr) :: codelet

    call start_on_cpus()
    codelet = codelet_of(c_funloc(note_worker))
    address = c_loc(found)
    policy = 'eager' // c_null_char
    least = -2
    most = 7
    level = 1
    context = fstarpu_sched_ctx_create([1], 1, 'second' // c_null_char, &
                                       [FSTARPU_SCHED_CTX_POLICY_NAME, c_loc(policy), &
                                        FSTARPU_SCHED_CTX_POLICY_MIN_PRIO, c_loc(least), &
                                        FSTARPU_SCHED_CTX_POLICY_MAX_PRIO, c_loc(most), &
                                        FSTARPU_SCHED_CTX_HIERARCHY_LEVEL, c_loc(level), &
                                        FSTARPU_SCHED_CTX_USER_DATA, address, c_null_ptr])
    call check(all([fstarpu_sched_ctx_get_min_priority(context), fstarpu_sched_ctx_get_max_priority(context), &
                    fstarpu_sched_ctx_get_hierarchy_level(context)] == [-2, 7, 1]), 'the numbers of the list')
    call check(all([fstarpu_sched_ctx_min_priority_is_set(context), fstarpu_sched_ctx_max_priority_is_set(context)] &
                   /= 0), 'the priorities were given')
    call check(c_associated(fstarpu_sched_ctx_get_user_data(context), address), 'the pointer of the list')
    call succeeds(fstarpu_sched_ctx_set_min_priority(context, -5), 'set_min_priority')
    call succeeds(fstarpu_sched_ctx_set_max_priority(context, 6), 'set_max_priority')
    call check(all([fstarpu_sched_ctx_get_nworkers(context), fstarpu_sched_ctx_get_nshared_workers(0, context), &
                    fstarpu_sched_ctx_contains_worker(0, context), fstarpu_sched_ctx_contains_worker(1, context), &
                    fstarpu_sched_ctx_contains_type_of_worker(int(p_to_ip(FSTARPU_CPU_WORKER)), context)] &
                   == [1, 1, 0, 1, 1]), 'it has the second worker alone')

    call fstarpu_task_insert([codelet, FSTARPU_SCHED_CTX, c_loc(context), &
                              FSTARPU_VALUE, c_loc(address), FSTARPU_SZ_C_PTR, c_null_ptr])
    call fstarpu_task_wait_for_all_in_ctx(context)
    call check(found == 1, 'a task that names the context runs there')

    call fstarpu_sched_ctx_add_workers([0], 1, context)
    call fstarpu_sched_ctx_remove_workers([1], 1, context)
    call fstarpu_sched_ctx_set_context(c_loc(context))
    call check(fstarpu_sched_ctx_get_context() == context, 'it is the current context')
    call check(all([fstarpu_sched_get_min_priority(), fstarpu_sched_get_max_priority()] == [-5, 6]), 'its priorities')
    call fstarpu_task_insert([codelet, FSTARPU_VALUE, c_loc(address), FSTARPU_SZ_C_PTR, c_null_ptr])
    call fstarpu_task_wait_for_n_submitted_in_ctx(context, 0)
    call check(found == 0, 'a task of the current context runs on its new worker')
    call check(c_associated(fstarpu_sched_ctx_exec_parallel_code(c_funloc(echo), address, context), address), &
               'parallel code gives its result')

    closed = -1
    call fstarpu_sched_ctx_set_inheritor(context, 0)
    call check(fstarpu_sched_ctx_get_inheritor(context) == 0, 'its inheritor')
    call fstarpu_sched_ctx_register_close_callback(context, c_funloc(note_closed), c_loc(closed))
    call fstarpu_sched_ctx_finished_submit(context)
    call fstarpu_sched_ctx_delete(context)
    call fstarpu_shutdown()
    call check(closed == context, 'the close callback ran')
    call fstarpu_codelet_free(codelet)
  end subroutine

  subroutine awake_workers_all_call_the_kernel()
    integer(c_int), target :: parent, context
    type(c_ptr) :: codelet

    call start_on_cpus()
    parent = 0
    context = fstarpu_sched_ctx_create([0, 1], 2, 'team' // c_null_char, &
                                       [FSTARPU_SCHED_CTX_AWAKE_WORKERS, FSTARPU_SCHED_CTX_NESTED, c_loc(parent), &
                                        c_null_ptr])
    call check(fstarpu_sched_ctx_master_get_context(0) == context, 'its first worker leads it')
    call check(fstarpu_sched_ctx_worker_is_master_for_child_ctx(0, parent) == context, 'it is nested')
    call fstarpu_sched_ctx_set_policy_data(context, c_loc(parent))
    call check(p_to_ip(fstarpu_sched_ctx_get_policy_data(context)) == p_to_ip(c_loc(parent)), 'it keeps a pointer')
    codelet = codelet_of(c_funloc(note_context_size))
    team_sizes = 0
    call fstarpu_task_insert([codelet, FSTARPU_SCHED_CTX, c_loc(context), c_null_ptr])
    call fstarpu_task_wait_for_all_in_ctx(context)
    call check(all(team_sizes == 2), 'both workers ran')
    call fstarpu_sched_ctx_delete(context)
    call fstarpu_shutdown()
    call fstarpu_codelet_free(codelet)
  end subroutine

  ! The policy's name is a temporary, which the configuration must copy.
  type(c_ptr) function on_cpus(count, policy) result(conf)
    integer(c_int), intent(in) :: count
    character(len=*), intent(in) :: policy

    conf = fstarpu_conf_allocate()
    call fstarpu_conf_init(conf)
    call fstarpu_conf_set_ncpu(conf, count)
    call fstarpu_conf_set_ncuda(conf, 0)
    call fstarpu_conf_set_nopencl(conf, 0)
    call fstarpu_conf_set_sched_policy_name(conf, policy // c_null_char)
  end function
end program
