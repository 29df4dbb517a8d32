/* Sets of numbers below STARPU_NMAXWORKERS. A zero-filled one is empty. */
#include <starpu.h>

#ifndef SIDUS_STARPU_BITMAP_H
#define SIDUS_STARPU_BITMAP_H

SIDUS_BEGIN_C_API

struct starpu_bitmap {
  uint64_t bits[(STARPU_NMAXWORKERS + 63) / 64];
};
/* clang-format off */
#define STARPU_BITMAP_INITIALIZER {{0}}
/* clang-format on */

struct starpu_bitmap* starpu_bitmap_create(void);
void starpu_bitmap_init(struct starpu_bitmap* set);
void starpu_bitmap_destroy(struct starpu_bitmap* set);

void starpu_bitmap_set(struct starpu_bitmap* set, int member);
void starpu_bitmap_unset(struct starpu_bitmap* set, int member);
void starpu_bitmap_unset_all(struct starpu_bitmap* set);
int starpu_bitmap_get(const struct starpu_bitmap* set, int member);
int starpu_bitmap_cardinal(const struct starpu_bitmap* set);

/* `set` becomes the members of both `first` and `second`. */
void starpu_bitmap_unset_and(struct starpu_bitmap* set, const struct starpu_bitmap* first,
                             const struct starpu_bitmap* second);
void starpu_bitmap_or(struct starpu_bitmap* set, const struct starpu_bitmap* other);
int starpu_bitmap_and_get(const struct starpu_bitmap* first, const struct starpu_bitmap* second, int member);

/* These three give -1 when there is none. */
int starpu_bitmap_first(const struct starpu_bitmap* set);
int starpu_bitmap_last(const struct starpu_bitmap* set);
int starpu_bitmap_next(const struct starpu_bitmap* set, int member);
int starpu_bitmap_has_next(const struct starpu_bitmap* set, int member);

SIDUS_END_C_API

#endif
