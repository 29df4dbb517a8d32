/* Random programs, which must give the result of running their tasks one by one. */
#include "ranks.h"

enum { word_count = 6, step_count = 400 };

struct random_program {
  uint64_t state;
  int64_t homes[word_count];
  uint64_t expected[word_count];
  starpu_data_handle_t words[word_count];
};

static int draw_below(struct random_program* program, int limit) {
  program->state = program->state * 6364136223846793005U + 1442695040888963407U;
  return (int)(program->state >> 33) % limit;
}

static void take_step(struct random_program* program) {
  const int to = draw_below(program, word_count);
  const int from = (to + 1 + draw_below(program, word_count - 1)) % word_count;
  starpu_data_handle_t target = program->words[to], source = program->words[from];
  const int target_owner = starpu_mpi_data_get_rank(target);
  const int anyone = draw_below(program, ranks);
  const int runner = draw_below(program, 2) != 0 ? anyone : target_owner;
  switch (draw_below(program, SINCE_1_4 ? 12 : 8)) {
    case 0: starpu_mpi_cache_flush(WORLD, target); break;
    case 1: starpu_mpi_data_migrate(WORLD, target, anyone); break;
    case 2:
      starpu_mpi_get_data_on_node_detached(WORLD, target, anyone, NULL, NULL);
      CHECK(rank != anyone || (uint64_t)value_of(target) == program->expected[to]);
      break;
#if SINCE_1_4
    case 8:
    case 9:
    case 10:
      INSERT(&add, to % 2 != 0 ? STARPU_REDUX : STARPU_MPI_REDUX, target, STARPU_R, source,
             STARPU_EXECUTE_ON_NODE, runner);
      program->expected[to] += program->expected[from];
      break;
    case 11:
      CHECK(starpu_mpi_data_cpy(target, source, WORLD, 1, NULL, NULL) == 0);
      program->expected[to] = program->expected[from];
      break;
#endif
    default:
      INSERT(&mix_in, STARPU_RW, target, STARPU_R, source, STARPU_EXECUTE_ON_NODE, runner, STARPU_PRIORITY,
             anyone);
      program->expected[to] = 3 * program->expected[to] + program->expected[from];
  }
}

static void run_random_program(uint64_t seed) {
  struct random_program program = {.state = seed};
  for (int index = 0; index != word_count; ++index) {
    program.expected[index] = (uint64_t)(program.homes[index] = index + 1);
    program.words[index] = owned_word(&program.homes[index], index, index % ranks);
    make_summable(program.words[index]);
  }
  for (int step = 0; step != step_count; ++step) take_step(&program);
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  for (int index = 0; index != word_count; ++index)
    end_word(program.words[index], (int64_t)program.expected[index]);
}

void test_random_programs(void) {
  run_random_program(1);
  run_random_program(2);
#if SINCE_1_4
  CHECK(starpu_mpi_cache_set(0) == 0);
  run_random_program(3);
  CHECK(starpu_mpi_cache_set(1) == 0);
#endif
}
