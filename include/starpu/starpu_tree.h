/* Trees of the machine's topology. A leaf is a hardware thread, and its id is its bind id. */
#include <starpu.h>

#ifndef SIDUS_STARPU_TREE_H
#define SIDUS_STARPU_TREE_H

SIDUS_BEGIN_C_API

struct starpu_tree {
  struct starpu_tree* nodes;
  struct starpu_tree* father;
  int arity;
  int id;
  int level;
  int is_pu;
};

/* This machine's, which the caller must not free. */
struct starpu_tree* starpu_workers_get_tree(void);

/* The leaf with this id, or NULL. */
struct starpu_tree* starpu_tree_get(struct starpu_tree* tree, int id);
/* The leaf nearest to `node` that has a worker which is present and not visited, or NULL. Without a node, the
 * first such leaf. Both arrays are indexed by worker. */
struct starpu_tree* starpu_tree_get_neighbour(struct starpu_tree* tree, struct starpu_tree* node,
                                              char* visited, char* present);
/* Clears the marks of the workers on the tree's leaves. */
void starpu_tree_reset_visited(struct starpu_tree* tree, char* visited);

/* To build one: fill in a node, allocate its children, and fill those in likewise. */
void starpu_tree_insert(struct starpu_tree* tree, int id, int level, int is_pu, int arity,
                        struct starpu_tree* father);
void starpu_tree_prepare_children(unsigned arity, struct starpu_tree* father);
/* Frees all but the root itself. */
void starpu_tree_free(struct starpu_tree* tree);

SIDUS_END_C_API

#endif
