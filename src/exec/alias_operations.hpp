#pragma once

// The subtasks that open and close an alias, and that give a waiting body its data back. subtasks.hpp says
// what an alias is.

#include "exec/graph_parts.hpp"

namespace sidus::detail {

/// Its node reads the parent's handle, and writes the alias.
struct open_alias_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    const std::span<node_access> whole = self.accesses().first(1);
    data& alias = data_of(self.accesses().back());
    failure_ptr why = failed_input;
    try {
      if (!why) parts->values.begin_on_host(whole, holder::lasting);
    } catch (...) {
      why = parts->failures.add_for(self, std::current_exception());
    }
    if (why) {
      coherence::mark_failed(alias, why);
      return true;
    }
    alias.host.address = data_of(whole.front()).host_bytes() + offset;
    alias.object_bytes.store(data_of(whole.front()).object_bytes.load());
    parts->values.claim_host(alias);
    return true;
  }

  const graph_parts* parts;
  std::size_t offset;
};

/// Its node reads or updates the parent's handle, and updates the alias, which brings that to the host.
struct close_alias_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    const std::span<node_access> whole = self.accesses().first(1);
    data& alias = data_of(self.accesses().back());
    failure_ptr why = failed_input;
    try {
      if (!why) parts->values.use_on_host(whole, holder::brief, [] {});
    } catch (...) {
      why = parts->failures.add_for(self, std::current_exception());
    }
    if (why && whole.front().writes()) coherence::mark_failed(data_of(whole.front()), why);
    const node_access held(&whole.front().target(), mode::read);
    if (alias.host.address != nullptr) parts->values.let_go({&held, 1}, holder::lasting);
    // The node outlives the alias.
    self.accesses().back() = node_access(&whole.front().target(), mode{});
    parts->handles.destroy(alias);
    return true;
  }

  const graph_parts* parts;
};

/// Its node reads or updates those of the parent's handles that subtasks have used, on the host.
struct return_data_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    *why = failed_input;
    try {
      if (!failed_input) parts->values.use_on_host(self.accesses(), holder::brief, [] {});
    } catch (...) {
      *why = parts->failures.add_for(self, std::current_exception());
    }
    return true;
  }

  const graph_parts* parts;
  failure_ptr* why;
};

}  // namespace sidus::detail
