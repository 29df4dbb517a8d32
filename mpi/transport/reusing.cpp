// The transport's part in reads of a copy. reuse_ledger.hpp has the protocol.
//
// Where the peer's notice has not come by the time that a read is submitted, a transfer waits for it. On the
// owner that is a send, which carries nothing unless the copy was evicted. On the reader it is a check, which
// is posted like a receive: if a message meets it, the reader has skipped a write. The value then replaces
// the copy once the earlier readers have ended. Until the next write that both ranks submit, later checks
// find that the owner means another copy, and so also wait for the earlier readers, one of which has had it
// replaced.

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "transport/records.hpp"
#include "transport/transport.hpp"

namespace sidus::detail {
namespace {

/// Notices that have no value to ride with are gathered for this long after the last ones left.
constexpr std::chrono::microseconds notice_interval{10};

/// Replaces a stale copy by the message that it is given, and then ends the check that found it.
struct renewal : transfer {
  void ended(const std::exception_ptr& /*thrown*/) const { runtime->complete(*check); }
  engine* runtime;
  node* check;
};

}  // namespace

void report_swap(engine& runtime, const data& target, int owner) {
  (void)runtime.failures().add(
      located(target.where,
              fmt::format("rank {} writes \"{}\" before a read that this rank submits before a write; the "
                          "ranks submit their tasks in different orders, or this one has skipped a write",
                          owner, target.name)));
}

std::shared_ptr<reuse> transport::declare(const channel& route, reuse& read) {
  std::shared_ptr<reuse> listed = reuses_.declare(route, read);
  if (read.told != copy_state::unknown) leave_note({}, 0);
  return listed;
}

void transport::send_notices(bool at_once) {
  if (!reuses_.has_notices()) return;
  const clock::time_point now = clock::now();
  // Without a background, nobody may poll again for long.
  if (!at_once && options_.background && now - sent_notices_at_ < notice_interval) return;
  sent_notices_at_ = now;
  for (const auto& [peer, notices] : reuses_.take_notices()) {
    for (std::span<const reuse_notice> rest = notices; !rest.empty() && !winding_down_;) {
      const std::size_t count = std::min(rest.size(), record_limits::list_bytes / sizeof(reuse_notice));
      add_list(peer, record::kind::reuses, std::as_bytes(rest.first(count)));
      rest = rest.subspan(count);
    }
  }
}

void transport::note_notices(int peer, std::span<const std::byte> list) {
  for (const reuse_notice& notice : entries_of<reuse_notice>(list)) {
    if (notice.state < copy_state::current || notice.state > copy_state::evicted)
      throw error(fmt::format("it gives a copy the state {}", static_cast<std::uint64_t>(notice.state)));
    for (const std::shared_ptr<reuse>& read : reuses_.hear(peer, notice)) {
      if (read->waiting != nullptr) resolve_reuse(*std::exchange(read->waiting, nullptr));
    }
  }
}

void transport::resolve_reuse(transfer& ready) {
  reuse& read = *ready.reuses->read;
  if (ready.matched) return;
  if (read.expects_notice && read.heard == copy_state::unknown) {
    read.waiting = &ready;
  } else if (!ready.sending) {
    matcher_.unmatched_receives().erase({ready.route, ready.number});
    ready.reuses->has_found_stale = read.heard != copy_state::current;
    end(ready, nullptr);
  } else if (read.heard != copy_state::evicted) {
    end(ready, nullptr);
  } else {
    *ready.reuses->imbalance += ready.reuses->correction;
    if (!announce(ready)) coming_home_.push_back(&ready);
  }
}

void transport::note_stale_copy(transfer& check) {
  *check.reuses->imbalance += check.reuses->correction;
  check.reuses->has_found_stale = true;
  if (check.reuses->evidence->add(swap_evidence::found_stale))
    report_swap(runtime_, *check.target, check.route.peer);
  reuses_.withdraw(check.route, check.reuses->read);
  end(check, nullptr);
}

void transport::renew_copy(transfer& check) {
  std::vector<task> earlier;
  for (const task_ref each : check.reuses->earlier.all()) earlier.push_back(task_of(runtime_, each));
  const label name("receive", check.self->where);
  if (!check.matched) {
    runtime_.join(earlier, name.where,
                  [runtime = &runtime_, waiting = check.self](const std::exception_ptr& /*thrown*/) {
                    runtime->complete(*waiting);
                  });
    return;
  }
  // The check holds its place in the handle's order. It has its message, and so needs no channel.
  const use what{check.target, loosened(mode::write)};
  renewal fresh{{.target = check.target,
                 .route = {0, check.route.peer, static_cast<std::uint64_t>(space_kind::counted)},
                 .matched = std::move(check.matched)},
                &runtime_,
                check.self};
  const linked_node linked = runtime_.link_operation(std::move(fresh), name, {&what, 1}, earlier);
  renewal& receive = operation_of<renewal>(linked.self);
  receive.matched->receive = &receive;
  submit(receive);
  runtime_.launch(linked);
}

void transport::end_reuse(transfer& over, const failure_ptr& why) {
  over.reuses->read->waiting = nullptr;
  // The task is still behind the check, so nobody else holds it.
  if (why && over.reuses->reader.block != nullptr) runtime_.skip(*over.reuses->reader.block, why);
}

}  // namespace sidus::detail
