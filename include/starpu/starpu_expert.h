/* Programs include this for starpu_wake_all_blocked_workers. Its hooks are absent. */
#include <starpu.h>
