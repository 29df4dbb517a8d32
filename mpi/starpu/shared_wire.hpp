#pragma once

// Messages on a communicator of the program's own, since duplicating one would wait for its other ranks. They
// take tags from the top eighth of MPI's range.
//
// Ranks start and shut the layer down each in its own time, and may do so again. So the wire under the
// sessions lasts until the communicator is freed, and each session announces its number to a peer before its
// first batch. Batches of a session that this rank has yet to start are kept for it, unless this one turns
// out to wait for them.
//
// A peer may still send notices after this rank has freed the communicator, and Open MPI would hand those to
// the next one with the same number, in place of that one's own messages. So as they free it, ranks that have
// talked exchange farewells. Neither waits, but the open receive keeps MPI from giving the number away.

#include <cstdint>
#include <memory>
#include <vector>

#include "net/wire.hpp"
#include "sched/progress.hpp"

namespace sidus::detail::capi {

struct lasting_wire;

/// The lowest MPI tag that the wire takes. The caller holds `mpi_lock`.
[[nodiscard]] int first_shared_tag();

/// The caller holds `mpi_lock` for everything.
class shared_wire final : public network {
 public:
  /// `user` is closed if the communicator is freed first.
  shared_wire(MPI_Comm ranks, progress_source& user);
  ~shared_wire() override;
  shared_wire(const shared_wire&) = delete;
  shared_wire& operator=(const shared_wire&) = delete;

  std::byte* append(int peer, std::size_t bytes) override;
  void flush() override { line_.flush(); }
  bool reap() override { return line_.reap(); }
  std::optional<batch> receive() override;
  chunk send_chunk(int peer, int slot, std::span<const std::byte> bytes) override {
    return line_.send_chunk(peer, slot, bytes);
  }
  chunk receive_chunk(int peer, int slot, std::span<std::byte> bytes) override {
    return line_.receive_chunk(peer, slot, bytes);
  }
  bool has_ended(chunk started) override { return line_.has_ended(started); }

  [[nodiscard]] bool is_first_session() const;
  [[nodiscard]] bool has_kept_batches() const;
  /// This session waits for the peer: it takes what is kept from the peer's next one. For `any_source` it
  /// does so only once something is kept from every other rank.
  void follow(int peer);

 private:
  lasting_wire& state_;
  wire& line_;
  std::vector<bool> is_announced_;
  std::vector<std::byte> lent_;
};

}  // namespace sidus::detail::capi
