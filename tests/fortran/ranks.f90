! fstarpu_mpi_mod, on any number of ranks.
! usage: ranks world | own-mpi | before-mpi | no-communicator    (the last two are mistakes)
module rank_kernels
  use fstarpu_mpi_mod
  use support
  implicit none

  interface
    integer(c_int) function start_own_mpi() bind(C)
      import
    end function
    subroutine stop_own_mpi() bind(C)
    end subroutine
    integer(c_int) function reversed_world() bind(C)
      import
    end function
    integer(c_int) function source_in(status) bind(C)
      import
      type(c_ptr), value :: status
    end function
  end interface
contains
  ! Appends its rank in the world, plus 1, to each of its two buffers.
  recursive subroutine sign_both(buffers, cl_arg) bind(C)
    type(c_ptr), value :: buffers, cl_arg
    integer(c_int), pointer :: number
    integer :: i

    do i = 0, 1
      number => integer_at(fstarpu_variable_get_ptr(buffers, i))
      number = 10 * number + fstarpu_mpi_world_rank() + 1
    end do
  end subroutine

  integer(c_int) function choose_last(me, ranks, descrs, length) bind(C)
    integer(c_int), value :: me, ranks, length
    type(c_ptr), value :: descrs
    choose_last = ranks - 1
  end function
end module

program ranks_test
  use rank_kernels
  implicit none
  integer(c_int), target :: world, reversed
  integer(c_int) :: rank, ranks, last, next, previous
  integer(c_int64_t) :: free_tag = 2_c_int64_t**33
  type(c_ptr) :: sum_into, sign, zero, fold, contribute, contribute_by_rank

  call start_on_cpus()
  if (first_argument() == 'before-mpi') call succeeds(fstarpu_mpi_barrier(0), 'barrier')
  if (first_argument() == 'own-mpi') then
    call succeeds(fstarpu_mpi_init(0, start_own_mpi()), 'fstarpu_mpi_init')
  else
    call succeeds(fstarpu_mpi_init(1), 'fstarpu_mpi_init')
  end if
  world = fstarpu_mpi_world_comm()
  reversed = reversed_world()
  rank = fstarpu_mpi_world_rank()
  ranks = fstarpu_mpi_world_size()
  last = ranks - 1
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  sum_into = codelet_of(c_funloc(add), [FSTARPU_RW, FSTARPU_R])
  sign = codelet_of(c_funloc(sign_both), [FSTARPU_RW, FSTARPU_RW])
  zero = codelet_of(c_funloc(set_to_zero), [FSTARPU_W])
  fold = codelet_of(c_funloc(add), [FSTARPU_RW .ior. FSTARPU_COMMUTE, FSTARPU_R])
  contribute = codelet_of(c_funloc(add), [FSTARPU_REDUX, FSTARPU_R])
  contribute_by_rank = codelet_of(c_funloc(add), [FSTARPU_RW .ior. FSTARPU_COMMUTE, FSTARPU_R])
  if (first_argument() == 'no-communicator') call fstarpu_mpi_task_insert([c_null_ptr, zero, c_null_ptr])

  call requests_end_when_messages_arrive()
  call detached_messages_call_back()
  call messages_notify_tags()
  call a_task_runs_on_the_rank_that_is_chosen()
  call a_task_is_built_where_it_runs()
  call a_copy_is_sent_once_until_it_is_flushed()
  call data_moves_between_owners()
  call contributions_reach_the_owner()
  call ranks_follow_their_communicator()

  call succeeds(fstarpu_mpi_shutdown(), 'fstarpu_mpi_shutdown')
  call fstarpu_shutdown()
  if (first_argument() == 'own-mpi') call stop_own_mpi()

contains

  subroutine requests_end_when_messages_arrive()
    integer(c_int), target :: sent, received, has_ended
    type(c_ptr) :: out, in, sending, receiving, status
    integer(c_int64_t) :: tag
    integer :: way

    out = handle_of(c_loc(sent))
    in = handle_of(c_loc(received))
    sending = fstarpu_mpi_req_alloc()
    receiving = fstarpu_mpi_req_alloc()
    status = fstarpu_mpi_status_alloc()
    do way = 1, 6
      tag = new_tag()
      call fstarpu_data_acquire(out, FSTARPU_W)
      sent = 100 * way + rank
      call fstarpu_data_release(out)
      if (way /= 1) call succeeds(fstarpu_mpi_irecv(in, receiving, previous, tag, world), 'irecv')
      select case (way)
      case (1)
        call succeeds(fstarpu_mpi_isend(out, sending, next, tag, world), 'isend')
      case (2)
        call succeeds(fstarpu_mpi_isend_prio(out, sending, next, tag, 5, world), 'isend_prio')
      case (3)
        call succeeds(fstarpu_mpi_issend(out, sending, next, tag, world), 'issend')
      case (4)
        call succeeds(fstarpu_mpi_issend_prio(out, sending, next, tag, 5, world), 'issend_prio')
      case (5)
        call succeeds(fstarpu_mpi_send(out, next, tag, world), 'send')
      case (6)
        call succeeds(fstarpu_mpi_send_prio(out, next, tag, 5, world), 'send_prio')
      end select
      if (way == 1) then
        call succeeds(fstarpu_mpi_recv(in, previous, tag, world, status), 'recv')
      else
        call succeeds(fstarpu_mpi_wait(receiving, status), 'wait')
      end if
      has_ended = merge(0, 1, way <= 4)
      do while (has_ended == 0)
        call succeeds(fstarpu_mpi_test(sending, c_loc(has_ended), c_null_ptr), 'test')
      end do
      call check(source_in(status) == previous, 'the status names the sender')
      call check(value_of(in) == 100 * way + previous, 'the message arrived')
    end do
    call fstarpu_mpi_req_free(sending)
    call fstarpu_mpi_req_free(receiving)
    call fstarpu_mpi_status_free(status)
    call unregister([out, in])
  end subroutine

  subroutine detached_messages_call_back()
    integer(c_int), target :: sent, received(4), calls(8)
    type(c_ptr) :: out, in(4)
    type(c_funptr) :: counted
    integer(c_int64_t) :: tags(4)
    integer :: i

    sent = rank + 1
    received = 0
    calls = 0
    counted = c_funloc(count_call)
    out = handle_of(c_loc(sent))
    do i = 1, 4
      tags(i) = new_tag()
      in(i) = handle_of(c_loc(received(i)))
    end do
    do i = 1, 3
      call succeeds(fstarpu_mpi_recv_detached(in(i), previous, tags(i), world, counted, c_loc(calls(i))), 'recv')
    end do
    call succeeds(fstarpu_mpi_recv_detached_sequential_consistency(in(4), previous, tags(4), world, counted, &
                                                                   c_loc(calls(4)), 1), 'recv')
    call succeeds(fstarpu_mpi_isend_detached(out, next, tags(1), world, counted, c_loc(calls(5))), 'isend')
    call succeeds(fstarpu_mpi_isend_detached_prio(out, next, tags(2), 5, world, counted, c_loc(calls(6))), 'isend')
    call succeeds(fstarpu_mpi_issend_detached(out, next, tags(3), world, counted, c_loc(calls(7))), 'issend')
    call succeeds(fstarpu_mpi_issend_detached_prio(out, next, tags(4), 5, world, counted, c_loc(calls(8))), 'issend')
    call succeeds(fstarpu_mpi_wait_for_all(world), 'wait_for_all')
    call unregister([out, in])
    call check(all(received == previous + 1), 'the messages arrived')
    call check(all(calls == 1), 'each called back once')
  end subroutine

  subroutine messages_notify_tags()
    integer(c_long_long), target :: done(7)
    integer(c_int), target :: sent(6), received(6)
    type(c_ptr) :: out(6), in(6)
    integer(c_int64_t) :: tags(6)
    integer :: i

    done = [(2_c_long_long**40 + i, i = 1, 7)]
    sent = [(10 * i + rank, i = 1, 6)]
    received = 0
    do i = 1, 6
      tags(i) = new_tag()
      out(i) = handle_of(c_loc(sent(i)))
      in(i) = handle_of(c_loc(received(i)))
    end do
    call succeeds(fstarpu_mpi_recv_detached_unlock_tag(in(1), previous, tags(1), world, c_loc(done(1))), 'recv')
    call succeeds(fstarpu_mpi_recv_detached_unlock_tag(in(2), previous, tags(2), world, c_loc(done(2))), 'recv')
    call succeeds(fstarpu_mpi_recv_array_detached_unlock_tag(4, in(3:), [(previous, i = 1, 4)], tags(3:), &
                                                             [(world, i = 1, 4)], c_loc(done(3))), 'recv_array')
    call succeeds(fstarpu_mpi_isend_detached_unlock_tag(out(1), next, tags(1), world, c_loc(done(4))), 'isend')
    call succeeds(fstarpu_mpi_isend_detached_unlock_tag_prio(out(2), next, tags(2), 5, world, c_loc(done(5))), 'isend')
    call succeeds(fstarpu_mpi_isend_array_detached_unlock_tag(2, out(3:4), [next, next], tags(3:4), [world, world], &
                                                              c_loc(done(6))), 'isend_array')
    call succeeds(fstarpu_mpi_isend_array_detached_unlock_tag_prio(2, out(5:6), [next, next], tags(5:6), [5, 6], &
                                                                   [world, world], c_loc(done(7))), 'isend_array')
    call succeeds(fstarpu_tag_wait_array(7, done), 'tag_wait_array')
    call check(all(received == [(10 * i + previous, i = 1, 6)]), 'the messages came before their tags')
    call unregister([out, in])
  end subroutine

  subroutine a_task_runs_on_the_rank_that_is_chosen()
    integer(c_int), target :: numbers(2), middle, policy
    integer(c_int) :: usual
    type(c_ptr) :: first, second

    numbers = 0
    middle = ranks / 2
    first = owned(c_loc(numbers(1)), 0)
    second = owned(c_loc(numbers(2)), last)
    policy = fstarpu_mpi_node_selection_register_policy(c_funloc(choose_last))
    call fstarpu_mpi_task_insert([c_loc(world), sign, FSTARPU_RW, first, FSTARPU_RW, second, &
                                  FSTARPU_EXECUTE_ON_NODE, c_loc(middle), c_null_ptr])
    call fstarpu_mpi_insert_task([c_loc(world), sign, FSTARPU_RW, first, FSTARPU_RW, second, &
                                  FSTARPU_EXECUTE_ON_DATA, first, c_null_ptr])
    call fstarpu_mpi_task_insert([c_loc(world), sign, FSTARPU_RW, first, FSTARPU_RW, second, &
                                  FSTARPU_NODE_SELECTION_POLICY, c_loc(policy), c_null_ptr])
    usual = fstarpu_mpi_data_selection_get_current_policy()
    call succeeds(fstarpu_mpi_data_selection_set_current_policy(fstarpu_int_to_cptr(policy)), 'set_current_policy')
    call fstarpu_mpi_task_insert([c_loc(world), sign, FSTARPU_RW, first, FSTARPU_RW, second, c_null_ptr])
    call succeeds(fstarpu_mpi_data_selection_set_current_policy(usual), 'set_current_policy')
    call succeeds(fstarpu_mpi_node_selection_unregister_policy(fstarpu_int_to_cptr(policy)), 'unregister_policy')
    call unregister([first, second])
    if (rank == 0) call check(numbers(1) == 1000 * (middle + 1) + 100 + 11 * ranks, 'the first has each signature')
    if (rank == last) call check(numbers(2) == 1000 * (middle + 1) + 100 + 11 * ranks, 'and so has the second')
  end subroutine

  subroutine a_task_is_built_where_it_runs()
    integer(c_int), target :: total, term
    type(c_ptr) :: totals, terms, task, list(7)

    total = 1
    term = merge(20, 0, rank == 0)
    totals = owned(c_loc(total), last)
    terms = owned(c_loc(term), 0)
    list = [c_loc(world), sum_into, FSTARPU_RW, totals, FSTARPU_R, terms, c_null_ptr]
    task = fstarpu_mpi_task_build(list)
    call check(c_associated(task) .eqv. rank == last, 'only the owner of the total gets the task')
    if (c_associated(task)) call succeeds(fstarpu_task_submit(task), 'task_submit')
    call fstarpu_mpi_task_post_build(list)
    call unregister([totals, terms])
    if (rank == last) call check(total == 21, 'the task had its input')
  end subroutine

  subroutine a_copy_is_sent_once_until_it_is_flushed()
    integer(c_int), target :: total, term
    integer(c_size_t) :: before(0:last), after(0:last)
    type(c_ptr) :: totals, terms
    integer :: i

    total = 0
    term = merge(3, 0, rank == 0)
    totals = owned(c_loc(total), last)
    terms = owned(c_loc(term), 0)
    call check(fstarpu_mpi_cache_is_enabled() == 1, 'the cache is on')
    call fstarpu_mpi_comm_stats_enable()
    call fstarpu_mpi_comm_stats_retrieve(before)
    do i = 1, 8
      if (i == 3) call fstarpu_mpi_cache_flush(world, terms)
      if (i == 5) call fstarpu_mpi_cache_flush_all_data(world)
      if (i == 7) call succeeds(fstarpu_mpi_cache_set(0), 'cache_set')
      call fstarpu_mpi_task_insert([c_loc(world), sum_into, FSTARPU_RW, totals, FSTARPU_R, terms, c_null_ptr])
    end do
    call succeeds(fstarpu_mpi_wait_for_all(world), 'wait_for_all')
    call succeeds(fstarpu_mpi_cache_set(1), 'cache_set')
    call fstarpu_mpi_comm_stats_retrieve(after)
    call fstarpu_mpi_comm_stats_disable()
    call unregister([totals, terms])
    if (rank == last) call check(total == 24, 'each task had the term')
    if (rank == 0 .and. ranks > 1) call check(after(last) - before(last) == 5 * 4, 'the term was sent five times')
  end subroutine

  subroutine data_moves_between_owners()
    integer(c_int), target :: parts(0:last), calls(2)
    type(c_ptr) :: handles(0:last)
    integer(c_int64_t) :: tag
    integer :: i

    parts = merge([(10 + i, i = 0, last)], 0, rank == 0)
    calls = 0
    do i = 0, last
      tag = new_tag()
      handles(i) = handle_of(c_loc(parts(i)))
      call fstarpu_mpi_data_set_rank(handles(i), i)
      call fstarpu_mpi_data_set_tag(handles(i), tag)
      call check(fstarpu_mpi_data_get_rank(handles(i)) == i, 'the owner is noted')
      call check(fstarpu_mpi_data_get_tag(handles(i)) == tag, 'the tag is noted')
    end do
    call succeeds(fstarpu_mpi_scatter_detached(handles, ranks, 0, world, c_funloc(count_call), c_loc(calls(1)), &
                                               c_funloc(count_call), c_loc(calls(2))), 'scatter')
    call succeeds(fstarpu_mpi_wait_for_all(world), 'wait_for_all')
    call check(value_of(handles(rank)) == 10 + rank, 'each owner has its part')
    if (ranks > 1) call check(all(calls == merge([1, 0], [0, 1], rank == 0)), 'the root has its own callback')

    call succeeds(fstarpu_mpi_gather_detached(handles, ranks, last, world, c_null_funptr, c_null_ptr, &
                                              c_null_funptr, c_null_ptr), 'gather')
    if (rank == last) call check(all([(value_of(handles(i)), i = 0, last)] == [(10 + i, i = 0, last)]), 'gathered')

    call fstarpu_data_acquire(handles(rank), FSTARPU_RW)
    parts(rank) = 20 + rank
    call fstarpu_data_release(handles(rank))
    calls = 0
    call fstarpu_mpi_get_data_on_node(world, handles(last), 0)
    call fstarpu_mpi_get_data_on_node_detached(world, handles(0), last, c_funloc(count_call), c_loc(calls(1)))
    call succeeds(fstarpu_mpi_wait_for_all(world), 'wait_for_all')
    if (rank == 0) call check(value_of(handles(last)) == 20 + last, 'a value was fetched')
    if (rank == last) call check(value_of(handles(0)) == 20, 'a value was fetched without waiting')
    call check(calls(1) == merge(1, 0, rank == last .and. ranks > 1), 'only its receiver called back')

    call fstarpu_mpi_data_migrate(world, handles(ranks / 2), 0)
    call check(fstarpu_mpi_data_get_rank(handles(ranks / 2)) == 0, 'the handle has a new owner')
    if (rank == 0) call check(value_of(handles(ranks / 2)) == 20 + ranks / 2, 'which has its value')
    call unregister(handles)
  end subroutine

  subroutine contributions_reach_the_owner()
    integer(c_int), target :: total, terms(0:last)
    type(c_ptr) :: totals, handles(0:last)
    integer :: way, i

    terms = rank + 1
    do i = 0, last
      handles(i) = owned(c_loc(terms(i)), i)
    end do
    do way = 1, 4
      total = merge(100, 0, rank == 0)
      totals = owned(c_loc(total), 0)
      call fstarpu_data_set_reduction_methods(totals, fold, zero)
      do i = 0, last
        call fstarpu_mpi_task_insert([c_loc(world), merge(contribute, contribute_by_rank, way <= 2), &
                                      merge(FSTARPU_REDUX, FSTARPU_MPI_REDUX, way <= 2), totals, &
                                      FSTARPU_R, handles(i), FSTARPU_EXECUTE_ON_DATA, handles(i), c_null_ptr])
      end do
      if (way == 1) call fstarpu_mpi_redux_data(world, totals)
      if (way == 2) call fstarpu_mpi_redux_data_prio(world, totals, 5)
      if (way == 3) call fstarpu_mpi_redux_data_tree(world, totals, 2)
      if (way == 4) call fstarpu_mpi_redux_data_prio_tree(world, totals, 5, 2)
      call unregister([totals])
      if (rank == 0) call check(total == 100 + ranks * (ranks + 1) / 2, 'each rank contributed once')
    end do
    call unregister(handles)
  end subroutine

  subroutine ranks_follow_their_communicator()
    integer(c_int), target :: numbers(2)
    integer(c_int) :: found
    type(c_ptr) :: first, second

    call succeeds(fstarpu_mpi_comm_rank(reversed, found), 'comm_rank')
    call check(found == last - rank, 'the rank in a communicator')
    call succeeds(fstarpu_mpi_comm_size(reversed, found), 'comm_size')
    call check(found == ranks, 'its size')
    call succeeds(fstarpu_mpi_barrier(reversed), 'barrier')

    numbers = 0
    first = handle_of(c_loc(numbers(1)))
    second = handle_of(c_loc(numbers(2)))
    call fstarpu_mpi_data_register_comm(first, new_tag(), 0, reversed)
    call fstarpu_mpi_data_set_rank_comm(second, last, reversed)
    call fstarpu_mpi_data_set_tag(second, new_tag())
    call fstarpu_mpi_task_insert([c_loc(reversed), sign, FSTARPU_RW, first, FSTARPU_RW, second, &
                                  FSTARPU_EXECUTE_ON_DATA, first, c_null_ptr])
    call unregister([first, second])
    if (rank == 0) call check(numbers(2) == ranks, 'its first rank is the last of the world')

    call fstarpu_mpi_set_communication_tag(7_c_int64_t)
    call check(fstarpu_mpi_get_communication_tag() == 7, 'the communication tag is noted')
  end subroutine

  ! Tags are beyond 32 bits, and the same on every rank.
  integer(c_int64_t) function new_tag()
    free_tag = free_tag + 1
    new_tag = free_tag
  end function

  type(c_ptr) function owned(address, owner) result(handle)
    type(c_ptr), value :: address
    integer(c_int), intent(in) :: owner

    handle = handle_of(address)
    call fstarpu_mpi_data_register(handle, new_tag(), owner)
  end function

  subroutine unregister(handles)
    type(c_ptr), intent(in) :: handles(:)
    integer :: i

    do i = 1, size(handles)
      call fstarpu_data_unregister(handles(i))
    end do
  end subroutine
end program
