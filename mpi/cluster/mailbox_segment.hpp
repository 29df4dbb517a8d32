#pragma once

// Mailboxes in a System V segment, which other processes on the host can attach.
//
// Such a segment has no file, takes no room in /dev/shm, and ends with its last user, even one that is
// killed. Its number may mean another segment in another container, so it starts with a random token.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <sidus/detail/export.hpp>

#include "cluster/mailbox.hpp"

namespace sidus::detail {

class SIDUS_INTERNAL mailbox_segment {
 public:
  /// What another process needs in order to attach it.
  struct card {
    /// 0 if there is no segment.
    std::uint64_t host = 0;
    std::int64_t id = 0;
    std::uint64_t count = 0;
    std::array<std::uint64_t, 2> token{};
  };

  mailbox_segment() = default;
  // Both give an empty one if the system does not allow it.
  [[nodiscard]] static mailbox_segment create(std::size_t count);
  [[nodiscard]] static mailbox_segment attach(const card& offered);

  [[nodiscard]] bool empty() const { return start_ == nullptr; }
  [[nodiscard]] card describe() const;
  [[nodiscard]] mailbox& operator[](std::size_t index) const {
    return reinterpret_cast<mailbox*>(start_.get() + 1)[index];
  }

 private:
  struct alignas(mailbox) header {
    card about;
  };
  struct detach {
    void operator()(header* start) const;
  };

  explicit mailbox_segment(int id);
  [[nodiscard]] static std::size_t bytes_for(std::size_t count) {
    return sizeof(header) + count * sizeof(mailbox);
  }

  std::unique_ptr<header, detach> start_;
};

}  // namespace sidus::detail
