// The built-in disk operations, which are all the same. What they allocate lies in one file without a name.
// An opened file is kept by its path, so that any number can be open.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <system_error>
#include <utility>

#include "base/diagnostics.hpp"
#include "base/process.hpp"
#include "driver/driver.hpp"
#include "starpu/data/disks.hpp"

namespace sidus::detail::capi {
namespace {

struct disk_directory {
  std::filesystem::path path;
  std::unique_ptr<disk> unnamed;
  std::mutex lock{};
  std::uint64_t end = 0;
  /// Offsets, by size.
  std::multimap<std::size_t, std::uint64_t> gaps{};
};

struct disk_object {
  /// Empty if it lies in the unnamed file.
  std::filesystem::path path{};
  bool was_empty = false;
  std::uint64_t offset = 0;
  std::size_t room = 0;
  /// Beyond this, it reads as zeros. Under the directory's lock.
  std::size_t written = 0;
};

disk_directory& directory_at(void* base) { return *static_cast<disk_directory*>(base); }

/// The operations' convention for what a call throws.
template <class Call>
int status_of_transfer(Call call) noexcept {
  try {
    call();
    return 0;
  } catch (const std::system_error& problem) {
    errno = problem.code().value();
    return -errno;
  }
}

[[noreturn]] void fail_transfer(int code) { throw std::system_error(code, std::generic_category()); }

/// `transfer` says whether it moved all that it should.
template <class Transfer>
void with_file(const disk_object& object, const char* how, off_t offset, Transfer transfer) {
  FILE* file = std::fopen(object.path.c_str(), how);
  if (file == nullptr) fail_transfer(errno);
  errno = ENODATA;
  const bool is_whole = fseeko(file, offset, SEEK_SET) == 0 && transfer(file);
  if (std::fclose(file) != 0 || !is_whole) fail_transfer(errno);
}

void* plug_directory(void* parameter, starpu_ssize_t /*size*/) {
  const std::string path = parameter != nullptr ? static_cast<const char*>(parameter) : "";
  try {
    std::filesystem::create_directories(path);
    return new disk_directory{std::filesystem::absolute(path), open_disk(path)};
  } catch (const std::system_error& problem) {
    warn(fmt::format("starpu_disk_register: cannot make a file in \"{}\": {}", path,
                     problem.code().message()));
    return nullptr;
  }
}

void* allocate_in_directory(void* base, size_t size) {
  constexpr std::size_t block = 4096;
  disk_directory& directory = directory_at(base);
  const std::size_t room = (size + block - 1) / block * block;
  const std::lock_guard held(directory.lock);
  const auto gap = directory.gaps.extract(room);
  return new disk_object{.offset = gap ? gap.mapped() : std::exchange(directory.end, directory.end + room),
                         .room = room};
}

void release_object(void* base, void* released, size_t /*size*/) {
  const std::unique_ptr<disk_object> object(static_cast<disk_object*>(released));
  if (!object || object->room == 0) return;
  disk_directory& directory = directory_at(base);
  directory.unnamed->forget(object->offset, object->room);
  const std::lock_guard held(directory.lock);
  directory.gaps.emplace(object->room, object->offset);
}

void* open_in_directory(void* base, void* position, size_t /*size*/) {
  if (position == nullptr) return nullptr;
  std::filesystem::path path = directory_at(base).path.string() + "/" + static_cast<const char*>(position);
  std::error_code problem;
  const bool is_empty = std::filesystem::file_size(path, problem) == 0;
  return problem ? nullptr : new disk_object{std::move(path), is_empty};
}

int read_object(void* base, void* from, void* buffer, off_t offset, size_t size) {
  const disk_object& object = *static_cast<disk_object*>(from);
  return status_of_transfer([&] {
    if (!object.path.empty())
      return with_file(object, "rbe", offset,
                       [&](FILE* file) { return std::fread(buffer, 1, size, file) == size; });
    const auto start = static_cast<std::size_t>(offset);
    if (start > object.room || size > object.room - start) fail_transfer(ERANGE);
    std::unique_lock held(directory_at(base).lock);
    const std::size_t present = std::clamp(object.written, start, start + size) - start;
    held.unlock();
    const std::span bytes(static_cast<std::byte*>(buffer), size);
    directory_at(base).unnamed->read(object.offset + start, bytes.first(present));
    std::ranges::fill(bytes.subspan(present), std::byte{});
  });
}

int write_object(void* base, void* to, const void* buffer, off_t offset, size_t size) {
  disk_object& object = *static_cast<disk_object*>(to);
  return status_of_transfer([&] {
    if (!object.path.empty()) {
      if (!is_allowed_file_size(static_cast<std::uint64_t>(offset) + size)) fail_transfer(EFBIG);
      return with_file(object, "r+be", offset,
                       [&](FILE* file) { return std::fwrite(buffer, 1, size, file) == size; });
    }
    const auto start = static_cast<std::size_t>(offset);
    if (start > object.room || size > object.room - start) fail_transfer(ERANGE);
    directory_at(base).unnamed->write(object.offset + start, {static_cast<const std::byte*>(buffer), size});
    const std::lock_guard held(directory_at(base).lock);
    object.written = std::max(object.written, start + size);
  });
}

int read_whole_object(void* base, void* from, void** buffer, size_t* size, unsigned node) {
  const disk_object& object = *static_cast<disk_object*>(from);
  const auto measure = [&] {
    *size = object.path.empty() ? object.written : std::filesystem::file_size(object.path);
  };
  if (const int status = status_of_transfer(measure); status != 0) return status;
  *buffer = reinterpret_cast<void*>(starpu_malloc_on_node_flags(node, *size, 0));
  if (*buffer != nullptr || *size == 0) return read_object(base, from, *buffer, 0, *size);
  errno = ENOMEM;
  return -ENOMEM;
}

int write_whole_object(void* base, void* to, void* buffer, size_t size) {
  disk_object& object = *static_cast<disk_object*>(to);
  if (const int status = write_object(base, to, buffer, 0, size); status != 0) return status;
  object.written = size;
  return object.path.empty() ? 0
                             : status_of_transfer([&] { std::filesystem::resize_file(object.path, size); });
}

constexpr starpu_disk_ops directory_operations() noexcept {
  starpu_disk_ops made{};
  made.plug = plug_directory;
  made.unplug = [](void* base) { delete static_cast<disk_directory*>(base); };
  made.alloc = allocate_in_directory;
  made.free = made.close = release_object;
  made.open = open_in_directory;
  made.read = read_object;
  made.write = write_object;
  made.full_read = read_whole_object;
  made.full_write = write_whole_object;
  return made;
}

}  // namespace

bool is_empty_file(const plugged_disk& disk, const void* object) {
  return disk.ops.open == open_in_directory && disk.ops.alloc == allocate_in_directory &&
         static_cast<const disk_object*>(object)->was_empty;
}

}  // namespace sidus::detail::capi

constinit starpu_disk_ops starpu_disk_unistd_ops = sidus::detail::capi::directory_operations();
constinit starpu_disk_ops starpu_disk_unistd_o_direct_ops = sidus::detail::capi::directory_operations();
constinit starpu_disk_ops starpu_disk_stdio_ops = sidus::detail::capi::directory_operations();
