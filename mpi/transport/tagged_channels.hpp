#pragma once

// Numbers the inferred messages of handles that are named by a tag, and forgets those that have ended.
//
// A tag may be given to one handle after another, and ranks need not end them at the same point. So the count
// of a channel outlives its handle, and both ends must drop it together. Now and then the sender proposes a
// list of idle channels whose handles have ended. The receiver drops those that are idle there too, with the
// same count, and says which. If the program uses one of them meanwhile, its sends wait for that answer.

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "transport/inbox.hpp"
#include "transport/reuse_notices.hpp"

namespace sidus::detail {

class tagged_channels {
 public:
  tagged_channels(outbox& records, reuse_ledger& reuses, reuse_notices& notices)
      : records_(records), reuses_(reuses), notices_(notices) {}

  /// Numbers a transfer that has been submitted. Returns false if the note is parked until the peer answers.
  [[nodiscard]] bool admit(transfer_note noted);
  void note_end(const transfer& over) { --side_of(over).at(over.route).open; }

  void note_proposal(int peer, std::span<const std::byte> list);
  /// Returns the notes that were parked for this answer.
  [[nodiscard]] std::vector<transfer_note> note_forgotten(int peer, std::uint64_t which);

  [[nodiscard]] std::size_t size() const { return sends_.size() + receives_.size(); }
  /// Adds the sends that are ready, but parked.
  void list_held(std::vector<const transfer*>& sends) const;

 private:
  struct tagged_channel {
    std::uint64_t count = 0;
    /// Transfers that have not ended.
    std::uint64_t open = 0;
    std::weak_ptr<const void> handle;
    /// While the peer is asked to forget it, its notes are parked.
    bool is_proposed = false;
    std::vector<transfer_note> parked;
  };
  using channel_map = std::unordered_map<channel, tagged_channel, channel_hash>;
  /// The channels to one peer, in the order in which they are looked at.
  struct tag_sweep {
    std::deque<channel> channels;
    std::vector<channel> proposed;
    std::size_t looks = 0;
  };

  [[nodiscard]] channel_map& side_of(const transfer& moving) { return moving.sending ? sends_ : receives_; }
  void propose_to_forget(int peer, tag_sweep& sweep);

  outbox& records_;
  reuse_ledger& reuses_;
  reuse_notices& notices_;
  channel_map sends_;
  channel_map receives_;
  std::map<int, tag_sweep> sweeps_;
};

}  // namespace sidus::detail
