#pragma once

// The messages of a recording whose ranks all run it in lanes.
//
// Both ends of a message have derived it from the same task, so it needs no name, only its number among a
// round's messages between those two ranks. On one host, that chooses its mailbox. Otherwise it gives the tag
// with which a lane hands it straight to MPI, on a communicator that nothing else uses. A message is a byte
// that says what follows, and then the value or a failure's text.

#include <array>
#include <deque>
#include <memory>
#include <optional>

#include "cluster/lane_routes.hpp"
#include "replay/replay_layer.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

class lane_messages : public std::enable_shared_from_this<lane_messages> {
 public:
  explicit lane_messages(engine& runtime) : runtime_(runtime) {}

  /// The round's next message with that peer, for a small array. Null if the tags have run out.
  [[nodiscard]] lane_message* add(data& target, exchange with);
  [[nodiscard]] std::size_t most_to_a_peer() const { return routes_.most_to_a_peer(); }

  // These come before the lanes start, and after they have ended. The peers call them too.

  void begin(MPI_Comm ranks);
  void end();

 private:
  enum class content : std::uint8_t { value, failure, cancellation };

  class message final : public lane_message {
   public:
    message(lane_messages& owner, data& target, exchange with, int number);
    [[nodiscard]] bool is_ready() override;
    void carry(const binding& buffer) override;
    void fail(const failure& why) override;

    void choose_route();
    /// Whether MPI is done with its buffer.
    [[nodiscard]] bool has_left() { return request_ == MPI_REQUEST_NULL || !with_.sending || is_ready(); }
    /// Moves its traffic to the runtime's counts. The caller holds `mpi_lock`.
    void report();

   private:
    [[nodiscard]] bool is_ready_in(mailbox_end& box);
    [[nodiscard]] bool is_ready_in_mpi();
    void send(content what, std::size_t bytes);
    void note_passed(std::size_t content_bytes);
    [[nodiscard]] int tag() const { return lane_routes::first_free_tag + number_; }

    lane_messages& owner_;
    const exchange with_;
    const int number_;
    std::optional<mailbox_end> box_;
    unsigned vain_polls_ = 0;
    MPI_Request request_ = MPI_REQUEST_NULL;
    /// The length of the last content, and the traffic since the last report.
    std::size_t length_ = 0;
    std::uint64_t unreported_messages_ = 0;
    std::uint64_t unreported_bytes_ = 0;
    std::array<std::byte, mailbox::most_bytes> bytes_{};
  };

  engine& runtime_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  lane_routes routes_;
  bool has_routes_ = false;
  std::deque<message> all_;
  /// Set from `begin` to `end`. If a wait between them is interrupted, the lanes go on, and MPI may use the
  /// buffers for as long as the process lives. So they then stay.
  std::shared_ptr<lane_messages> in_use_;
};

}  // namespace sidus::detail
