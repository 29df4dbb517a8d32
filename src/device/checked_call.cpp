#include "device/checked_call.hpp"

#include <fmt/core.h>

#include <thread>

#include "base/diagnostics.hpp"
#include "data/input_check.hpp"
#include "data/output_check.hpp"

namespace sidus::detail {
namespace {

void await_stream(stream& queue) {
  event mark = queue.record(false);
  try {
    while (!queue.finished(mark)) std::this_thread::yield();
  } catch (...) {
    queue.recycle(mark, false);
    throw;
  }
  queue.recycle(mark, false);
}

/// Uploads or downloads a whole replica, and waits for that.
void copy_and_wait(void (stream::*direction)(const copy_region&), const replica& copy,
                   std::span<std::byte> bytes, stream& queue) {
  try {
    (queue.*direction)({copy.copy.address, 0, bytes.data(), bytes.size(), 1, bytes.size()});
    await_stream(queue);
  } catch (...) {
    queue.drain();  // The copy must not outlive the bytes.
    throw;
  }
}

std::size_t digest_on_device(const replica& copy, stream& queue) {
  if (copy.bytes == 0) return 0;
  std::vector<std::byte> bytes(copy.bytes);
  copy_and_wait(&stream::download, copy, bytes, queue);
  return input_check::digest_of(bytes);
}

}  // namespace

std::exception_ptr call_checked(node& task, const residency& replicas, stream& queue,
                                const std::function<void()>& call_body) try {
  const input_check inputs(
      task, [&](data& target) { return digest_on_device(*replicas.replica_of(target), queue); });
  const auto copier_for = [&](auto direction) {
    return [&, direction](data& target, std::span<std::byte> bytes) {
      copy_and_wait(direction, *replicas.replica_of(target), bytes, queue);
    };
  };
  const output_check outputs(task, copier_for(&stream::upload));
  call_body();
  await_stream(queue);
  if (!task.failed) inputs.verify();
  if (!task.failed) outputs.verify(copier_for(&stream::download));
  return nullptr;
} catch (const device_fault& fault) {
  throw device_fault(
      fmt::format("{}, in task \"{}\"{}", fault.what(), task.name(), describe_site(task.where)));
} catch (...) {
  return std::current_exception();
}

void call_checked(std::span<node* const> tasks, const residency& replicas, stream& queue,
                  const std::function<void()>& call_body,
                  const std::function<void(node&, const std::exception_ptr&)>& report) {
  if (tasks.empty()) return call_body();
  bool has_called = false;
  const auto call_rest = [&] {
    has_called = true;
    call_checked(tasks.subspan(1), replicas, queue, call_body, report);
  };
  node& first = *tasks.front();
  if (first.failed) return call_rest();
  const std::exception_ptr found = call_checked(first, replicas, queue, call_rest);
  if (found) report(first, found);
  // The check could not be set up. The other tasks are still owed their body.
  if (!has_called) call_rest();
}

}  // namespace sidus::detail
