! StarPU 1.4's Fortran interface across MPI ranks, on Sidus. Compile this file after fstarpu_mod.f90, whose
! conventions it follows and whose names it passes on.
!
! A communicator is the integer of MPI's `mpi` module, or the MPI_VAL of one from `mpi_f08`. A message's tag has 64
! bits. A function gives 0 on success, unless it is a query.
module fstarpu_mpi_mod
  use, intrinsic :: iso_c_binding
  use fstarpu_mod
  implicit none

  ! ---- Starting, stopping and ranks. fstarpu_mpi_init is at the end of the file. ----

  interface
    integer(c_int) function fstarpu_mpi_shutdown() bind(C, name='starpu_mpi_shutdown')
      import
    end function
    integer(c_int) function fstarpu_mpi_world_comm() bind(C)
      import
    end function
    integer(c_int) function fstarpu_mpi_world_rank() bind(C, name='starpu_mpi_world_rank')
      import
    end function
    integer(c_int) function fstarpu_mpi_world_size() bind(C, name='starpu_mpi_world_size')
      import
    end function
    ! The first waits only for the other ranks, and the second only for this rank's tasks and transfers.
    integer(c_int) function fstarpu_mpi_barrier(mpi_comm) bind(C)
      import
      integer(c_int), value :: mpi_comm
    end function
    integer(c_int) function fstarpu_mpi_wait_for_all(mpi_comm) bind(C)
      import
      integer(c_int), value :: mpi_comm
    end function

    integer(c_int) function fstarpu_mpi_comm_rank(mpi_comm, rank) bind(C)
      import
      integer(c_int), value :: mpi_comm
      integer(c_int), intent(out) :: rank
    end function
    integer(c_int) function fstarpu_mpi_comm_size(mpi_comm, sz) bind(C)
      import
      integer(c_int), value :: mpi_comm
      integer(c_int), intent(out) :: sz
    end function
  end interface

  ! ---- A handle's owner, and the tag that it travels with. ----

  interface
    subroutine fstarpu_mpi_data_register(dh, tag, rank) bind(C)
      import
      type(c_ptr), value :: dh
      integer(c_int64_t), value :: tag
      integer(c_int), value :: rank
    end subroutine
    subroutine fstarpu_mpi_data_register_comm(dh, tag, rank, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh
      integer(c_int64_t), value :: tag
      integer(c_int), value :: rank, mpi_comm
    end subroutine
    subroutine fstarpu_mpi_data_set_rank(dh, rank) bind(C)
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: rank
    end subroutine
    subroutine fstarpu_mpi_data_set_rank_comm(dh, rank, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: rank, mpi_comm
    end subroutine
    subroutine fstarpu_mpi_data_set_tag(dh, tag) bind(C, name='starpu_mpi_data_set_tag')
      import
      type(c_ptr), value :: dh
      integer(c_int64_t), value :: tag
    end subroutine
    integer(c_int) function fstarpu_mpi_data_get_rank(dh) bind(C, name='starpu_mpi_data_get_rank')
      import
      type(c_ptr), value :: dh
    end function
    integer(c_int64_t) function fstarpu_mpi_data_get_tag(dh) bind(C, name='starpu_mpi_data_get_tag')
      import
      type(c_ptr), value :: dh
    end function
    subroutine fstarpu_mpi_data_migrate(mpi_comm, dh, rank) bind(C)
      import
      integer(c_int), value :: mpi_comm, rank
      type(c_ptr), value :: dh
    end subroutine
  end interface

  ! ---- Distributed tasks. A list is c_loc of a communicator, and then what fstarpu_task_insert takes. ----

  interface
    subroutine fstarpu_mpi_task_insert(arglist) bind(C)
      import
      type(c_ptr), intent(in), target :: arglist(*)
    end subroutine
    subroutine fstarpu_mpi_task_post_build(arglist) bind(C)
      import
      type(c_ptr), intent(in), target :: arglist(*)
    end subroutine
    subroutine fstarpu_mpi_insert_task(arglist) bind(C, name='fstarpu_mpi_task_insert')
      import
      type(c_ptr), intent(in), target :: arglist(*)
    end subroutine
    integer(c_int) function fstarpu_mpi_data_selection_get_current_policy() &
        bind(C, name='starpu_mpi_node_selection_get_current_policy')
      import
    end function

    ! The rank that runs the task gets it and submits it. Then all give the list to fstarpu_mpi_task_post_build.
    type(c_ptr) function fstarpu_mpi_task_build(arglist) bind(C)
      import
      type(c_ptr), intent(in), target :: arglist(*)
    end function
    ! A policy chooses a task's rank when its written data does not. This gives the policy's number.
    integer(c_int) function fstarpu_mpi_node_selection_register_policy(policy_func) &
        bind(C, name='starpu_mpi_node_selection_register_policy')
      import
      type(c_funptr), value :: policy_func
    end function
  end interface

  ! In StarPU these two take the number in a pointer. Here it may also be an integer.
  private :: choose_policy_in_pointer, drop_policy_in_pointer
  interface fstarpu_mpi_data_selection_set_current_policy
    integer(c_int) function sidus_choose_policy(policy) bind(C, name='starpu_mpi_node_selection_set_current_policy')
      import
      integer(c_int), value :: policy
    end function
    module procedure choose_policy_in_pointer
  end interface
  interface fstarpu_mpi_node_selection_unregister_policy
    integer(c_int) function sidus_drop_policy(policy) bind(C, name='starpu_mpi_node_selection_unregister_policy')
      import
      integer(c_int), value :: policy
    end function
    module procedure drop_policy_in_pointer
  end interface

  ! ---- Copies of other ranks' data, and reductions. ----

  interface
    subroutine fstarpu_mpi_cache_flush(mpi_comm, dh) bind(C)
      import
      integer(c_int), value :: mpi_comm
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_mpi_redux_data(mpi_comm, dh) bind(C)
      import
      integer(c_int), value :: mpi_comm
      type(c_ptr), value :: dh
    end subroutine
    ! The root calls scallback after its last transfer, and the other ranks call rcallback.
    integer(c_int) function fstarpu_mpi_scatter_detached(dhs, cnt, root, mpi_comm, scallback, sarg, rcallback, rarg) &
        bind(C)
      import
      type(c_ptr), intent(in), target :: dhs(*)
      integer(c_int), value :: cnt, root, mpi_comm
      type(c_funptr), value :: scallback, rcallback
      type(c_ptr), value :: sarg, rarg
    end function
    integer(c_int) function fstarpu_mpi_gather_detached(dhs, cnt, root, mpi_comm, scallback, sarg, rcallback, rarg) &
        bind(C)
      import
      type(c_ptr), intent(in), target :: dhs(*)
      integer(c_int), value :: cnt, root, mpi_comm
      type(c_funptr), value :: scallback, rcallback
      type(c_ptr), value :: sarg, rarg
    end function
    integer(c_int) function fstarpu_mpi_cache_is_enabled() bind(C, name='starpu_mpi_cache_is_enabled')
      import
    end function

    subroutine fstarpu_mpi_get_data_on_node(mpi_comm, dh, node) bind(C)
      import
      integer(c_int), value :: mpi_comm, node
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_mpi_get_data_on_node_detached(mpi_comm, dh, node, callback, arg) bind(C)
      import
      integer(c_int), value :: mpi_comm, node
      type(c_ptr), value :: dh, arg
      type(c_funptr), value :: callback
    end subroutine
    subroutine fstarpu_mpi_cache_flush_all_data(mpi_comm) bind(C)
      import
      integer(c_int), value :: mpi_comm
    end subroutine
    integer(c_int) function fstarpu_mpi_cache_set(enabled) bind(C, name='starpu_mpi_cache_set')
      import
      integer(c_int), value :: enabled
    end function
    subroutine fstarpu_mpi_redux_data_prio(mpi_comm, dh, prio) bind(C)
      import
      integer(c_int), value :: mpi_comm, prio
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_mpi_redux_data_tree(mpi_comm, dh, arity) bind(C)
      import
      integer(c_int), value :: mpi_comm, arity
      type(c_ptr), value :: dh
    end subroutine
    subroutine fstarpu_mpi_redux_data_prio_tree(mpi_comm, dh, prio, arity) bind(C)
      import
      integer(c_int), value :: mpi_comm, prio, arity
      type(c_ptr), value :: dh
    end subroutine
  end interface

  ! ---- Messages that block. A send is ordered like a read of its handle, and a receive like a write. ----

  interface
    integer(c_int) function fstarpu_mpi_send(dh, dst, data_tag, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: dst, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_send_prio(dh, dst, data_tag, prio, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh
      integer(c_int), value :: dst, prio, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    ! A status is one from fstarpu_mpi_status_alloc, or c_null_ptr.
    integer(c_int) function fstarpu_mpi_recv(dh, src, data_tag, mpi_comm, mpi_status) bind(C)
      import
      type(c_ptr), value :: dh, mpi_status
      integer(c_int), value :: src, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
  end interface

  ! ---- Messages with a request to wait for. An issend ends only once its receive has begun. ----

  interface
    type(c_ptr) function fstarpu_mpi_req_alloc() bind(C)
      import
    end function
    type(c_ptr) function fstarpu_mpi_status_alloc() bind(C)
      import
    end function
    integer(c_int) function fstarpu_mpi_isend(dh, mpi_req, dst, data_tag, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh, mpi_req
      integer(c_int), value :: dst, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_issend(dh, mpi_req, dst, data_tag, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh, mpi_req
      integer(c_int), value :: dst, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_isend_prio(dh, mpi_req, dst, data_tag, prio, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh, mpi_req
      integer(c_int), value :: dst, prio, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_issend_prio(dh, mpi_req, dst, data_tag, prio, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh, mpi_req
      integer(c_int), value :: dst, prio, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function

    integer(c_int) function fstarpu_mpi_irecv(dh, mpi_req, src, data_tag, mpi_comm) bind(C)
      import
      type(c_ptr), value :: dh, mpi_req
      integer(c_int), value :: src, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_wait(req, st) bind(C, name='starpu_mpi_wait')
      import
      type(c_ptr), value :: req, st
    end function
    ! flag is c_loc of an integer(c_int).
    integer(c_int) function fstarpu_mpi_test(req, flag, st) bind(C, name='starpu_mpi_test')
      import
      type(c_ptr), value :: req, flag, st
    end function
    subroutine fstarpu_mpi_req_free(req) bind(C)
      import
      type(c_ptr), value :: req
    end subroutine
    subroutine fstarpu_mpi_status_free(st) bind(C)
      import
      type(c_ptr), value :: st
    end subroutine
  end interface

  ! ---- Messages that end by themselves, and then call a callback unless it is c_null_funptr. ----
  ! The receives here and below do not block, although their names lack the i of C's.

  interface
    integer(c_int) function fstarpu_mpi_isend_detached(dh, dst, data_tag, mpi_comm, callback, arg) bind(C)
      import
      type(c_ptr), value :: dh, arg
      integer(c_int), value :: dst, mpi_comm
      integer(c_int64_t), value :: data_tag
      type(c_funptr), value :: callback
    end function
    integer(c_int) function fstarpu_mpi_issend_detached(dh, dst, data_tag, mpi_comm, callback, arg) bind(C)
      import
      type(c_ptr), value :: dh, arg
      integer(c_int), value :: dst, mpi_comm
      integer(c_int64_t), value :: data_tag
      type(c_funptr), value :: callback
    end function
    integer(c_int) function fstarpu_mpi_isend_detached_prio(dh, dst, data_tag, prio, mpi_comm, callback, arg) bind(C)
      import
      type(c_ptr), value :: dh, arg
      integer(c_int), value :: dst, prio, mpi_comm
      integer(c_int64_t), value :: data_tag
      type(c_funptr), value :: callback
    end function
    integer(c_int) function fstarpu_mpi_issend_detached_prio(dh, dst, data_tag, prio, mpi_comm, callback, arg) bind(C)
      import
      type(c_ptr), value :: dh, arg
      integer(c_int), value :: dst, prio, mpi_comm
      integer(c_int64_t), value :: data_tag
      type(c_funptr), value :: callback
    end function

    integer(c_int) function fstarpu_mpi_recv_detached(dh, src, data_tag, mpi_comm, callback, arg) &
        bind(C, name='fstarpu_mpi_irecv_detached')
      import
      type(c_ptr), value :: dh, arg
      integer(c_int), value :: src, mpi_comm
      integer(c_int64_t), value :: data_tag
      type(c_funptr), value :: callback
    end function
    integer(c_int) function fstarpu_mpi_recv_detached_sequential_consistency( &
        dh, src, data_tag, mpi_comm, callback, arg, seq_const) &
        bind(C, name='fstarpu_mpi_irecv_detached_sequential_consistency')
      import
      type(c_ptr), value :: dh, arg
      integer(c_int), value :: src, mpi_comm, seq_const
      integer(c_int64_t), value :: data_tag
      type(c_funptr), value :: callback
    end function
  end interface

  ! ---- Messages that then notify a task tag. starpu_tag is c_loc of an integer(c_long_long). ----

  interface
    integer(c_int) function fstarpu_mpi_isend_detached_unlock_tag(dh, dst, data_tag, mpi_comm, starpu_tag) bind(C)
      import
      type(c_ptr), value :: dh, starpu_tag
      integer(c_int), value :: dst, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_isend_detached_unlock_tag_prio(dh, dst, data_tag, prio, mpi_comm, starpu_tag) &
        bind(C)
      import
      type(c_ptr), value :: dh, starpu_tag
      integer(c_int), value :: dst, prio, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_recv_detached_unlock_tag(dh, src, data_tag, mpi_comm, starpu_tag) &
        bind(C, name='fstarpu_mpi_irecv_detached_unlock_tag')
      import
      type(c_ptr), value :: dh, starpu_tag
      integer(c_int), value :: src, mpi_comm
      integer(c_int64_t), value :: data_tag
    end function
    integer(c_int) function fstarpu_mpi_isend_array_detached_unlock_tag( &
        array_size, dhs, dsts, data_tags, mpi_comms, starpu_tag) bind(C)
      import
      integer(c_int), value :: array_size
      type(c_ptr), intent(in), target :: dhs(*)
      integer(c_int), intent(in) :: dsts(*), mpi_comms(*)
      integer(c_int64_t), intent(in) :: data_tags(*)
      type(c_ptr), value :: starpu_tag
    end function
    integer(c_int) function fstarpu_mpi_isend_array_detached_unlock_tag_prio( &
        array_size, dhs, dsts, data_tags, prio, mpi_comms, starpu_tag) bind(C)
      import
      integer(c_int), value :: array_size
      type(c_ptr), intent(in), target :: dhs(*)
      integer(c_int), intent(in) :: dsts(*), prio(*), mpi_comms(*)
      integer(c_int64_t), intent(in) :: data_tags(*)
      type(c_ptr), value :: starpu_tag
    end function
    integer(c_int) function fstarpu_mpi_recv_array_detached_unlock_tag( &
        array_size, dhs, srcs, data_tags, mpi_comms, starpu_tag) &
        bind(C, name='fstarpu_mpi_irecv_array_detached_unlock_tag')
      import
      integer(c_int), value :: array_size
      type(c_ptr), intent(in), target :: dhs(*)
      integer(c_int), intent(in) :: srcs(*), mpi_comms(*)
      integer(c_int64_t), intent(in) :: data_tags(*)
      type(c_ptr), value :: starpu_tag
    end function
  end interface

  ! ---- Datatypes, counts of bytes, and hints. ----

  interface
    subroutine fstarpu_mpi_comm_stats_enable() bind(C, name='starpu_mpi_comm_stats_enable')
    end subroutine
    subroutine fstarpu_mpi_comm_stats_disable() bind(C, name='starpu_mpi_comm_stats_disable')
    end subroutine
    integer(c_int) function fstarpu_mpi_get_communication_tag() bind(C, name='starpu_mpi_get_communication_tag')
      import
    end function

    ! Fills in the bytes that were sent to each rank.
    subroutine fstarpu_mpi_comm_stats_retrieve(comm_stats) bind(C, name='starpu_mpi_comm_stats_retrieve')
      import
      integer(c_size_t) :: comm_stats(*)
    end subroutine
    ! Its name in StarPU 1.3.
    subroutine fstarpu_mpi_comm_amounts_retrieve(comm_amounts) bind(C, name='starpu_mpi_comm_amounts_retrieve')
      import
      integer(c_size_t) :: comm_amounts(*)
    end subroutine
    subroutine fstarpu_mpi_set_communication_tag(tag) bind(C)
      import
      integer(c_int64_t), value :: tag
    end subroutine
    ! The two functions make and free a datatype of MPI's C interface.
    integer(c_int) function fstarpu_mpi_datatype_register(dh, alloc_func, free_func) &
        bind(C, name='starpu_mpi_datatype_register')
      import
      type(c_ptr), value :: dh
      type(c_funptr), value :: alloc_func, free_func
    end function
    integer(c_int) function fstarpu_mpi_datatype_unregister(dh) bind(C, name='starpu_mpi_datatype_unregister')
      import
      type(c_ptr), value :: dh
    end function
  end interface

contains

  ! Call it after fstarpu_init. Unless initialize_mpi is 0, it starts MPI if need be, and fstarpu_mpi_shutdown then
  ! finalises it. The communicator is the world by default.
  integer(c_int) function fstarpu_mpi_init(initialize_mpi, mpi_comm)
    integer(c_int), intent(in) :: initialize_mpi
    integer(c_int), intent(in), optional :: mpi_comm
    interface
      integer(c_int) function start_on_world(initialize_mpi) bind(C, name='fstarpu_mpi_init_world')
        import
        integer(c_int), value :: initialize_mpi
      end function
      integer(c_int) function start_on_comm(initialize_mpi, mpi_comm) bind(C, name='fstarpu_mpi_init_comm')
        import
        integer(c_int), value :: initialize_mpi, mpi_comm
      end function
    end interface

    if (present(mpi_comm)) then
      fstarpu_mpi_init = start_on_comm(initialize_mpi, mpi_comm)
    else
      fstarpu_mpi_init = start_on_world(initialize_mpi)
    end if
  end function

  integer(c_int) function choose_policy_in_pointer(policy)
    type(c_ptr), value :: policy
    choose_policy_in_pointer = sidus_choose_policy(int(p_to_ip(policy), c_int))
  end function

  integer(c_int) function drop_policy_in_pointer(policy)
    type(c_ptr), value :: policy
    drop_policy_in_pointer = sidus_drop_policy(int(p_to_ip(policy), c_int))
  end function

end module fstarpu_mpi_mod
