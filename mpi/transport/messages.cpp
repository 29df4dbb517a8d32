#include "transport/messages.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"
#include "transport/inbox.hpp"

namespace sidus::detail {

std::string describe_tag(const channel& route) {
  return has_tag(route) ? fmt::format(" with tag {}", route.tag) : std::string();
}

bool transfer::streams() {
  if (!sending || image || target->slow_path || carrier->rides_in_record(*target)) return false;
  return on_device = (target->status.load() & (data::on_host | data::failed)) == 0;
}

bool transfer::start(node& started, const failure_ptr& input_failure) {
  self = &started;
  failed_input = input_failure;
  carrier->make_ready(*this);
  return false;
}

std::string transfer::describe() const {
  return fmt::format(
      "the {} of \"{}\" {} {}{}", sending ? "send" : "receive", target->name, sending ? "to" : "from",
      route.peer == any_source ? "any rank" : fmt::format("rank {}", route.peer), describe_tag(route));
}

void transfer::blame(stall_report& report, std::string_view reason) const {
  report.cause(ref_to(*self), fmt::format("{}{} {}", describe(), describe_site(self->where), reason));
}

bool flow::collect_chunks() {
  const std::size_t before = done;
  while (done != posted && line->end_oldest()) done += std::min(chunk_bytes, bytes - done);
  return done != before;
}

std::string flow::describe_stop() const {
  return fmt::format("has stopped after {} of {} bytes; rank {} is not polling", done, bytes, peer);
}

}  // namespace sidus::detail
