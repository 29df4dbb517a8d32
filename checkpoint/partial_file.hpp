#pragma once

// A file that ranks write together under the name FILE.partial, and that takes the name FILE only once all of
// it is on the disk. Everything here throws `error` with the system's reason.
//
// The rank that creates it holds a lock on it, so that two jobs cannot write one file. Until the end, a
// random mark follows the file's last byte, by which the other ranks know that they have opened the same
// file.

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace sidus::detail::checkpoint {

class partial_file {
 public:
  /// What the other ranks need in order to join.
  struct identity {
    std::uint64_t file_bytes = 0;
    std::uint64_t mark = 0;
  };

  /// `target` is an absolute path. Nothing is opened yet.
  explicit partial_file(std::filesystem::path target) : target_(std::move(target)) {}
  ~partial_file() { abandon(); }
  partial_file(const partial_file&) = delete;
  partial_file& operator=(const partial_file&) = delete;

  /// On one rank. It replaces what a job that was killed has left.
  [[nodiscard]] identity create(std::uint64_t file_bytes);
  /// On the others, once that rank has flushed.
  void join(identity wanted);

  /// These three may be called by several threads at once. The first changes `pieces`.
  void write(std::span<iovec> pieces, std::uint64_t offset) const;
  void write(std::span<const std::byte> bytes, std::uint64_t offset) const;
  /// Starts to bring a range to the disk, and returns without waiting for that.
  void start_flush(std::uint64_t offset, std::uint64_t bytes) const;
  void flush() const;

  /// On the rank that created it, once the others have flushed: gives the file its name.
  void commit();
  /// Closes the file. On the rank that created it, this also removes it.
  void abandon() noexcept;

 private:
  void resolve_names();

  std::filesystem::path target_;
  std::filesystem::path partial_;
  int descriptor_ = -1;
  bool is_creator_ = false;
  std::uint64_t file_bytes_ = 0;
};

}  // namespace sidus::detail::checkpoint
