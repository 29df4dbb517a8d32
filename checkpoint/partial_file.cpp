#include "partial_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <random>
#include <system_error>
#include <utility>

#include <sidus/error.hpp>

namespace sidus::detail::checkpoint {
namespace {

[[noreturn]] void refuse(std::string_view action, const std::filesystem::path& path, int reason = errno) {
  throw error(
      fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(reason)));
}

/// Makes a change of name in the folder outlast a loss of power.
void flush_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // A folder need not be readable, and some file systems cannot flush one.
  if (descriptor < 0) return;
  const int reason = fsync(descriptor) != 0 ? errno : 0;
  close(descriptor);
  if (reason != 0 && reason != EINVAL) refuse("flush", folder, reason);
}

}  // namespace

void partial_file::resolve_names() {
  // A symbolic link stays one, and the file that it names is replaced, or made.
  constexpr int most_links = 40;
  std::error_code unreadable;
  for (int links = 0; std::filesystem::is_symlink(target_, unreadable); ++links) {
    if (links == most_links) refuse("follow", target_, ELOOP);
    target_ = target_.parent_path() / std::filesystem::read_symlink(target_);
  }
  partial_ = target_.string() + ".partial";
}

partial_file::identity partial_file::create(std::uint64_t file_bytes) {
  resolve_names();
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) throw error("it exists, and is not a regular file");
  while (!is_creator_) {
    abandon();
    descriptor_ = open(partial_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE);
    if (descriptor_ < 0) refuse("create", partial_);
    // Other failures mean that the file system has no locks.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      throw error("another job or cluster is saving to it");
    struct stat opened {};
    struct stat named {};
    if (fstat(descriptor_, &opened) != 0) refuse("examine", partial_);
    if (!S_ISREG(opened.st_mode)) refuse("create", partial_, EEXIST);
    // The lock's last holder may have renamed the file meanwhile.
    if (stat(partial_.c_str(), &named) != 0 || named.st_ino != opened.st_ino) continue;
    is_creator_ = opened.st_size == 0;
    // Ranks of the job that left it may still be writing, so it is not reused.
    if (!is_creator_ && unlink(partial_.c_str()) != 0) refuse("remove", partial_);
  }
  // Some file systems have no permissions to keep. The owner's are needed to write.
  if (replaces) (void)fchmod(descriptor_, (old.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
  file_bytes_ = file_bytes;
  std::random_device source;
  const std::uint64_t mark = std::uniform_int_distribution<std::uint64_t>(1)(source);
  write(std::as_bytes(std::span(&mark, 1)), file_bytes);
  return {file_bytes, mark};
}

void partial_file::join(identity wanted) {
  resolve_names();
  descriptor_ = open(partial_.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor_ < 0 && errno != ENOENT) refuse("open", partial_);
  std::uint64_t mark = 0;
  if (descriptor_ < 0 || pread(descriptor_, &mark, sizeof mark, static_cast<off_t>(wanted.file_bytes)) < 0 ||
      mark != wanted.mark) {
    throw error(
        fmt::format("{} is not the file that rank 0 has made; all ranks must name one file, on a file "
                    "system that they share",
                    partial_.string()));
  }
}

void partial_file::write(std::span<iovec> pieces, std::uint64_t offset) const {
  while (!pieces.empty()) {
    const auto count = static_cast<int>(std::min<std::size_t>(pieces.size(), IOV_MAX));
    const ssize_t result = pwritev(descriptor_, pieces.data(), count, static_cast<off_t>(offset));
    if (result < 0 && errno == EINTR) continue;
    if (result <= 0) refuse("write", partial_, result < 0 ? errno : ENOSPC);
    auto written = static_cast<std::size_t>(result);
    offset += written;
    for (; !pieces.empty() && written >= pieces[0].iov_len; pieces = pieces.subspan(1))
      written -= pieces[0].iov_len;
    if (written != 0)
      pieces[0] = {static_cast<std::byte*>(pieces[0].iov_base) + written, pieces[0].iov_len - written};
  }
}

void partial_file::write(std::span<const std::byte> bytes, std::uint64_t offset) const {
  iovec whole{const_cast<std::byte*>(bytes.data()), bytes.size()};
  write(std::span(&whole, 1), offset);
}

void partial_file::start_flush(std::uint64_t offset, std::uint64_t bytes) const {
  // It is only a hint, and `flush` reports what goes wrong.
  (void)sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                        SYNC_FILE_RANGE_WRITE);
}

void partial_file::flush() const {
  if (fsync(descriptor_) != 0) refuse("write", partial_);
}

void partial_file::commit() {
  if (ftruncate(descriptor_, static_cast<off_t>(file_bytes_)) != 0) refuse("write", partial_);
  flush();
  if (rename(partial_.c_str(), target_.c_str()) != 0) refuse("rename", partial_);
  is_creator_ = false;
  abandon();
  flush_folder(target_.parent_path());
}

void partial_file::abandon() noexcept {
  if (std::exchange(is_creator_, false)) unlink(partial_.c_str());
  if (descriptor_ < 0) return;
  flock(descriptor_, LOCK_UN);  // A forked child may share the lock.
  close(std::exchange(descriptor_, -1));
}

}  // namespace sidus::detail::checkpoint
