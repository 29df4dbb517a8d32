#pragma once

// The messages of a recording whose ranks all run it in lanes.
//
// Both ends of a message have derived it from the same task, so it needs no name: its tag is its number among
// a round's messages between those two ranks. A lane hands it straight to MPI, on a communicator that nothing
// else uses. It is a byte that says what follows, and then the value or a failure's text.

#include <deque>
#include <map>
#include <vector>

#include "distribution/exchange.hpp"
#include "net/mpi_lifetime.hpp"
#include "replay/replay_layer.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

class lane_messages {
 public:
  explicit lane_messages(engine& runtime) : runtime_(runtime) {}

  /// The round's next message with that peer, for a small array. Null if the tags have run out.
  [[nodiscard]] lane_message* add(data& target, exchange with);
  /// How many a round sends to one peer, at most.
  [[nodiscard]] std::size_t most_to_a_peer() const;

  /// Comes before the lanes start.
  void use(MPI_Comm ranks) { ranks_ = ranks; }
  /// Once they have ended: whether MPI is done with every send.
  [[nodiscard]] bool have_left();

 private:
  enum class content : std::uint8_t { value, failure, cancellation };

  class message final : public lane_message {
   public:
    message(lane_messages& owner, data& target, exchange with, int tag);
    [[nodiscard]] bool is_ready() override;
    void carry(const binding& buffer) override;
    void fail(const failure& why) override;

    [[nodiscard]] bool is_sending() const { return with_.sending; }

   private:
    void send(content what, std::size_t bytes);

    lane_messages& owner_;
    const exchange with_;
    const int tag_;
    std::vector<std::byte> bytes_;
    MPI_Request request_ = MPI_REQUEST_NULL;
    int received_bytes_ = 0;
  };

  engine& runtime_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  std::deque<message> all_;
  /// By peer, and whether they are sends.
  std::map<std::pair<int, bool>, int> counts_;
};

}  // namespace sidus::detail
