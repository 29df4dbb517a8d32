/* Owners, and tasks that are inserted on every rank. */
#include "ranks.h"

static void owners_and_tags_are_set_apart(void) {
  starpu_data_handle_t handle = word_at(NULL);
  starpu_mpi_data_register(handle, 1LL << 40, -1);
  CHECK(starpu_mpi_data_get_tag(handle) == 1LL << 40 && starpu_mpi_data_get_rank(handle) == -1);
  starpu_mpi_data_register(handle, -1, last_rank);
  CHECK(starpu_mpi_data_get_tag(handle) == 1LL << 40 && starpu_mpi_data_get_rank(handle) == last_rank);
  starpu_data_set_rank(handle, 0);
  CHECK(starpu_data_get_rank(handle) == 0);
  starpu_data_unregister(handle);

  handle = word_at(NULL);
  starpu_data_set_tag(handle, 6);
  starpu_mpi_data_set_rank_comm(handle, last_rank, WORLD);
  CHECK(starpu_data_get_tag(handle) == 6 && starpu_data_get_rank(handle) == last_rank);
  starpu_data_unregister(handle);
}

static void the_owner_of_the_written_data_runs_the_task(void) {
  int64_t first = 5, second = 7;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  INSERT(&visit, STARPU_R, x, STARPU_RW, y);
  CHECK(take_visits() == (rank == last_rank));
  INSERT(&mix_in, STARPU_RW, y, STARPU_R, x);
  CHECK(starpu_mpi_insert_task(WORLD, &mix_in, STARPU_RW, x, STARPU_R, y, STARPU_PRIORITY, 2, 0) == 0);
  /* A synchronous send may crash StarPU 1.3. */
  INSERT(&add, STARPU_RW, y, STARPU_R | (SINCE_1_4 ? STARPU_SSEND : 0), x, STARPU_EXECUTE_ON_NODE, -1);
  end_word(x, 41);
  end_word(y, 67);
}

static void keywords_name_the_rank_and_written_data_goes_home(void) {
  int64_t first = 5, second = 7;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  take_bytes_sent(0);
  INSERT(&sign, STARPU_W, x, STARPU_EXECUTE_ON_DATA, y);
  CHECK(take_bytes_sent(rank == 0 ? last_rank : 0) == (rank == last_rank && rank != 0 ? sizeof first : 0));
  for (int runner = 0; runner != ranks; ++runner)
    INSERT(&increment, STARPU_EXECUTE_ON_NODE, runner, STARPU_RW, x);
  INSERT(&add, STARPU_RW, y, STARPU_R, y, STARPU_EXECUTE_ON_NODE, 0);
  end_word(x, last_rank + ranks);
  end_word(y, 14);
}

static starpu_data_handle_t owned_bytes(char* home, uint32_t count, starpu_mpi_tag_t tag, int owner) {
  starpu_data_handle_t handle = NULL;
  starpu_vector_data_register(&handle, owner == rank ? 0 : -1, owner == rank ? (uintptr_t)home : 0, count, 1);
  starpu_mpi_data_register(handle, tag, owner);
  return handle;
}

static int choose_the_last(int me, int count, struct starpu_data_descr* buffers, int buffer_count) {
  CHECK(me == rank && count == ranks && buffer_count == 2 && buffers[1].mode == STARPU_R);
  return count - 1;
}

static void a_policy_chooses_when_the_written_data_does_not(void) {
  char bytes[3][30] = {{0}};
  starpu_data_handle_t low = owned_bytes(bytes[0], 20, 1, 0), high = owned_bytes(bytes[1], 20, 2, last_rank),
                       large = owned_bytes(bytes[2], 30, 3, last_rank);
  CHECK(starpu_mpi_node_selection_get_current_policy() == STARPU_MPI_NODE_SELECTION_MOST_R_DATA);
  INSERT(&visit, STARPU_R, low, STARPU_R, large);
  CHECK(take_visits() == (rank == last_rank));
  INSERT(&visit, STARPU_R, high, STARPU_R, low);
  CHECK(take_visits() == (rank == 0));
  INSERT(&visit, STARPU_RW, low, STARPU_W, large);
  CHECK(take_visits() == (rank == 0));
  INSERT(&visit, STARPU_RW, low, STARPU_RW, large);
  CHECK(take_visits() == (rank == last_rank));

  const int policy = starpu_mpi_node_selection_register_policy(choose_the_last);
  INSERT(&visit, STARPU_R, high, STARPU_R, low, STARPU_NODE_SELECTION_POLICY, policy);
  CHECK(take_visits() == (rank == last_rank));
  CHECK(starpu_mpi_node_selection_set_current_policy(policy) == 0);
  CHECK(starpu_mpi_node_selection_get_current_policy() == policy);
  INSERT(&visit, STARPU_R, high, STARPU_R, low, STARPU_NODE_SELECTION_POLICY,
         STARPU_MPI_NODE_SELECTION_CURRENT_POLICY);
  CHECK(take_visits() == (rank == last_rank));
  CHECK(starpu_mpi_node_selection_set_current_policy(STARPU_MPI_NODE_SELECTION_MOST_R_DATA) == 0);
  CHECK(starpu_mpi_node_selection_unregister_policy(policy) == 0);
  starpu_data_unregister(low);
  starpu_data_unregister(high);
  starpu_data_unregister(large);
}

static void ranks_without_a_part_may_pass_null(void) {
  int64_t first = 5, second = 7;
  const int has_part = rank == 0 || rank == last_rank;
  starpu_data_handle_t x = has_part ? owned_word(&first, 1, 0) : NULL;
  starpu_data_handle_t y = has_part ? owned_word(&second, 2, last_rank) : NULL;
  CHECK(starpu_mpi_task_insert(WORLD, &mix_in, STARPU_RW, y, STARPU_R, x, 0) == (has_part ? 0 : -EINVAL));
  /* StarPU 1.3 crashes on this one's NULL. */
  if (has_part || SINCE_1_4) INSERT(&mix_in, STARPU_EXECUTE_ON_NODE, 0, STARPU_RW, x, STARPU_R, y);
  if (!has_part) return;
  end_word(x, 41);
  end_word(y, 26);
}

static void data_of_every_rank_replicates_its_tasks(void) {
  int64_t first = 5, second = 7, own = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  starpu_data_handle_t everyones = owned_word(&own, -1, STARPU_MPI_PER_NODE);
  INSERT(&sign, STARPU_W, everyones);
  INSERT(&add, STARPU_RW, y, STARPU_R, everyones);
  starpu_mpi_get_data_on_all_nodes_detached(WORLD, x);
  starpu_mpi_data_set_rank(x, STARPU_MPI_PER_NODE);
  INSERT(&add, STARPU_RW, everyones, STARPU_R, x);
  /* After a write, StarPU 1.3 invalidates the copies that were received. */
  if (SINCE_1_4) INSERT(&increment, STARPU_RW, x);
  end_word(x, SINCE_1_4 ? 6 : 5);
  end_word(y, 7 + last_rank);
  end_word(everyones, rank + 5);
}

enum { many_buffers = STARPU_NMAXBUFS + 3 };

static void run_weighted_sum(void** buffers, void* argument) {
  int weight = 0;
  starpu_codelet_unpack_args(argument, &weight);
  for (int index = 1; index != many_buffers; ++index) WORD(0) += weight * WORD(index);
}

static void values_callbacks_and_many_buffers_pass_through(void) {
  static struct starpu_codelet weighted_sum = {.cpu_funcs = {run_weighted_sum},
                                               .nbuffers = STARPU_VARIABLE_NBUFFERS};
  int64_t words[many_buffers];
  struct starpu_data_descr buffers[many_buffers];
  for (int index = 0; index != many_buffers; ++index) {
    words[index] = index;
    buffers[index].handle = owned_word(&words[index], index, index % ranks);
    buffers[index].mode = index == 0 ? STARPU_RW : STARPU_R;
  }
  int weight = 2, calls = 0;
  INSERT(&weighted_sum, STARPU_DATA_MODE_ARRAY, buffers, many_buffers, STARPU_VALUE, &weight, sizeof weight,
         STARPU_CALLBACK_WITH_ARG_NFREE, count_call, &calls, STARPU_NAME, "sum");
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0 && was_called(&calls, rank == 0));
  for (int index = 0; index != many_buffers; ++index)
    end_word(buffers[index].handle, index == 0 ? many_buffers * (many_buffers - 1) : index);
}

static void scratch_needs_no_owner(void) {
  int64_t first = 5;
  starpu_data_handle_t x = owned_word(&first, 1, last_rank), scratch = word_at(NULL);
  INSERT(&visit, STARPU_RW, x, STARPU_SCRATCH, scratch);
  CHECK(take_visits() == (rank == last_rank));
  starpu_data_unregister(scratch);
  end_word(x, 5);
}

static void a_task_is_built_and_submitted_in_steps(void) {
  int64_t first = 5, second = 7;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  struct starpu_task* task =
      starpu_mpi_task_build(WORLD, &mix_in, STARPU_RW, y, STARPU_R, x, STARPU_EXECUTE_ON_NODE, 0, 0);
  CHECK((task != NULL) == (rank == 0));
  CHECK(task == NULL || starpu_task_submit(task) == 0);
  CHECK(starpu_mpi_task_post_build(WORLD, &mix_in, STARPU_RW, y, STARPU_R, x, STARPU_EXECUTE_ON_NODE, 0, 0) ==
        0);
  end_word(x, 5);
  end_word(y, 26);
}

static int hook_calls;

static void note_submission(struct starpu_task* task) {
  CHECK(task->cl == &increment);
  ++hook_calls;
}

static void a_hook_sees_the_tasks_of_this_rank(void) {
  int64_t first = 5;
  starpu_data_handle_t x = owned_word(&first, 1, last_rank);
  CHECK(starpu_mpi_pre_submit_hook_register(note_submission) == 0);
  INSERT(&increment, STARPU_RW, x);
  CHECK(starpu_mpi_pre_submit_hook_unregister() == 0);
  INSERT(&increment, STARPU_RW, x);
  CHECK(hook_calls == (rank == last_rank));
  end_word(x, 7);
}

#if SINCE_1_4
static void build_from_list(struct starpu_codelet* codelet, ...) {
  va_list list;
  va_start(list, codelet);
  struct starpu_task* task = starpu_mpi_task_build_v(WORLD, codelet, list);
  CHECK(task == NULL || starpu_task_submit(task) == 0);
  CHECK(starpu_mpi_task_post_build_v(WORLD, codelet, list) == 0);
  va_end(list);
}

static void a_task_made_by_hand_exchanges_its_data(void) {
  int64_t first = 5, second = 7;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  for (int round = 0; round != 2; ++round) {
    struct starpu_task* task = starpu_task_create();
    task->cl = &mix_in;
    task->handles[0] = y, task->handles[1] = x;
    task->priority = 3;
    struct starpu_data_descr buffers[2];
    struct starpu_mpi_task_exchange_params params;
    CHECK(starpu_mpi_task_exchange_data_before_execution(WORLD, task, buffers, &params) == 0);
    CHECK(params.do_execute == (rank == last_rank) && params.xrank == last_rank && params.priority == 3);
    if (params.do_execute) {
      CHECK(starpu_task_submit(task) == 0);
    } else {
      task->destroy = 0;
      starpu_task_destroy(task);
    }
    CHECK(starpu_mpi_task_exchange_data_after_execution(WORLD, buffers, 2, params) == 0);
    build_from_list(&add, STARPU_RW, x, STARPU_NONE, NULL, STARPU_R, y, 0);
  }
  end_word(x, 140);
  end_word(y, 109);
}
#endif

void test_tasks(void) {
  owners_and_tags_are_set_apart();
  the_owner_of_the_written_data_runs_the_task();
  keywords_name_the_rank_and_written_data_goes_home();
  a_policy_chooses_when_the_written_data_does_not();
  ranks_without_a_part_may_pass_null();
  data_of_every_rank_replicates_its_tasks();
  values_callbacks_and_many_buffers_pass_through();
  scratch_needs_no_owner();
  a_task_is_built_and_submitted_in_steps();
  a_hook_sees_the_tasks_of_this_rank();
#if SINCE_1_4
  a_task_made_by_hand_exchanges_its_data();
#endif
}
