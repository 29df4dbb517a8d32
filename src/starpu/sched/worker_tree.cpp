// The functions of starpu_tree.h.

#include <algorithm>
#include <cstdlib>

#include "starpu/core/session.hpp"
#include "starpu/core/topology.hpp"

using namespace sidus::detail::capi;

namespace {

/// Leaves out the objects that have one child, which tell nothing about distance.
void copy_topology(starpu_tree& node, hwloc_obj_t object, starpu_tree* father) {
  while (object->arity == 1) object = object->children[0];
  starpu_tree_insert(&node, static_cast<int>(object->logical_index), object->depth,
                     object->type == HWLOC_OBJ_PU ? 1 : 0, static_cast<int>(object->arity), father);
  starpu_tree_prepare_children(object->arity, &node);
  for (unsigned index = 0; index != object->arity; ++index)
    copy_topology(node.nodes[index], object->children[index], &node);
}

/// The first leaf below a node, but not below `skipped`, that `accepts` takes.
template <class Accepts>
starpu_tree* find_leaf(starpu_tree& node, const starpu_tree* skipped, const Accepts& accepts) {
  if (&node == skipped) return nullptr;
  if (node.arity == 0) return node.is_pu != 0 && accepts(node) ? &node : nullptr;
  for (int index = 0; index != node.arity; ++index) {
    if (starpu_tree* found = find_leaf(node.nodes[index], skipped, accepts)) return found;
  }
  return nullptr;
}

std::span<const int> workers_on_leaf(const starpu_tree& leaf) {
  int* workers = nullptr;
  const int count = starpu_bindid_get_workerids(leaf.id, &workers);
  return {workers, static_cast<std::size_t>(count)};
}

}  // namespace

starpu_tree* starpu_workers_get_tree() {
  static starpu_tree* const root = [] {
    auto* made = new starpu_tree;
    copy_topology(*made, hwloc_get_root_obj(machine_topology()), nullptr);
    return made;
  }();
  return root;
}

starpu_tree* starpu_tree_get(starpu_tree* tree, int id) {
  return find_leaf(*tree, nullptr, [&](const starpu_tree& leaf) { return leaf.id == id; });
}

starpu_tree* starpu_tree_get_neighbour(starpu_tree* tree, starpu_tree* node, char* visited, char* present) {
  const auto has_next = [&](const starpu_tree& leaf) {
    return std::ranges::any_of(workers_on_leaf(leaf),
                               [&](int id) { return present[id] != 0 && visited[id] == 0; });
  };
  const starpu_tree* searched = nullptr;
  for (starpu_tree* above = node != nullptr ? node : tree; above != nullptr && searched != tree;
       searched = above, above = above->father) {
    if (starpu_tree* found = find_leaf(*above, searched, has_next)) return found;
  }
  return nullptr;
}

void starpu_tree_reset_visited(starpu_tree* tree, char* visited) {
  (void)find_leaf(*tree, nullptr, [&](const starpu_tree& leaf) {
    for (const int id : workers_on_leaf(leaf)) visited[id] = 0;
    return false;
  });
}

void starpu_tree_insert(starpu_tree* tree, int id, int level, int is_pu, int arity, starpu_tree* father) {
  *tree = {nullptr, father, arity, id, level, is_pu};
}

void starpu_tree_prepare_children(unsigned arity, starpu_tree* father) {
  father->arity = static_cast<int>(arity);
  father->nodes = arity != 0 ? static_cast<starpu_tree*>(std::calloc(arity, sizeof(starpu_tree))) : nullptr;
  if (arity != 0 && father->nodes == nullptr) refuse(__func__, "there is no memory");
}

void starpu_tree_free(starpu_tree* tree) {
  for (int index = 0; tree->nodes != nullptr && index != tree->arity; ++index)
    starpu_tree_free(&tree->nodes[index]);
  std::free(std::exchange(tree->nodes, nullptr));
  tree->arity = 0;
}
