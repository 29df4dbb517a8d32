#pragma once

// Brings values to a device before their tasks are issued: on a hint, for the backlog, and as messages
// arrive. It uses only room that nothing more urgent wants, and leaves any problem for the task to report.

#include <cstddef>
#include <string>
#include <vector>

#include "device/copier.hpp"
#include "device/flight_table.hpp"
#include "device/residency.hpp"
#include "device/task_backlog.hpp"

namespace sidus::detail {

class prefetcher {
 public:
  struct collaborators {
    memory_id memory;
    thread_state& me;
    stream_set& streams;
    residency& replicas;
    copier& copies;
    flight_table& flights;
    task_flow& flow;
    coherence& values;
    /// Not empty once the device has failed. Nothing is then fetched.
    const std::string& fault;
  };
  explicit prefetcher(const collaborators& with) : with_(with) {}

  void add_hint(node& hint) { hints_.push(hint); }
  [[nodiscard]] bool has_hints() const { return !hints_.empty(); }
  [[nodiscard]] bool can_follow_hint() const { return has_hints() && with_.flights.hints() < hint_limit; }
  /// Starts the copy that the oldest hint asks for.
  void follow_hint();

  /// Notes that the backlog or the memory has changed, so that `fetch_ahead` may find something to do.
  void look_again() { may_fetch_ = true; }
  /// Starts one upload for the first tasks of the backlog, if the link is idle. Returns whether it did.
  bool fetch_ahead(const task_backlog& backlog);

  void add_inflow(inflow& arriving) { inflows_.push_back(&arriving); }
  [[nodiscard]] bool has_inflows() const { return !inflows_.empty(); }
  /// Uploads the pieces of messages that have arrived. A new message is declined unless it `may_reserve`.
  /// Returns whether anything moved.
  bool follow_inflows(bool may_reserve);

 private:
  /// More hints in flight would delay the uploads that tasks are waiting for.
  static constexpr std::size_t hint_limit = 2;

  /// Returns the stage that the message has reached.
  [[nodiscard]] inflow::stage follow(inflow& arriving, bool may_reserve, bool& moved);

  const collaborators with_;
  node_list hints_;
  std::vector<inflow*> inflows_;
  bool may_fetch_ = false;
};

}  // namespace sidus::detail
