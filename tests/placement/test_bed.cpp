#include "placement/test_bed.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <stdexcept>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

constexpr detail::task_type no_body{};

settings storing_only_if_asked(settings wanted) {
  wanted.store_models = wanted.model_directory.has_value();
  return wanted;
}

}  // namespace

scratch_directory::scratch_directory() {
  std::string name = std::filesystem::temp_directory_path() / "sidus-models-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("no temporary directory");
  path = name;
}

scratch_directory::~scratch_directory() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

detail::device_info gpu(const char* product) {
  return {.kind = processor::cuda, .name = product, .product = product};
}

test_bed::test_bed(int cpu_workers, const std::vector<detail::device_info>& devices, settings wanted)
    : allowed_workers(cpu_workers),
      places(
          storing_only_if_asked(std::move(wanted)),
          [this](node& /*task*/) {
            return detail::placement::options{allowed & ((1U << places.descriptions().size()) - 1),
                                              allowed_workers};
          },
          [this] { return detail::clock::time_point(now); }),
      owner_(storing_only_if_asked(cpus(1))) {
  places.add_place({.name = "CPU", .on_host = true, .product = "core"}, cpu_workers, {});
  for (const detail::device_info& each : devices) places.add_place(each, 1, {});
  places.start();
}

test_bed::~test_bed() {
  places.stop();
  for (const handle<std::byte>& each : values_) detail::door::inside(each)->status = 0;
}

detail::data& test_bed::value(std::size_t bytes, memory_id holder) {
  detail::data& made = *detail::door::inside(values_.emplace_back(owner_.vector<std::byte>("v", bytes)));
  made.status = detail::status_bit(holder);
  return made;
}

node& test_bed::task(std::string_view name, const std::vector<detail::use>& uses, int priority) {
  const std::size_t bytes = node::closure_offset(uses.size(), no_body) + name.size();
  node& made = *::new (blocks_.emplace_back(bytes / sizeof(line) + 1).data()) node;
  made.type = &no_body;
  made.priority = priority;
  made.access_count = static_cast<std::uint32_t>(uses.size());
  made.name_length = static_cast<std::uint8_t>(name.size());
  for (detail::node_access* next = made.accesses().data(); const detail::use& each : uses) {
    ::new (next++) detail::node_access(each.target, each.how);
  }
  std::ranges::copy(name, made.name_bytes());
  return made;
}

void test_bed::move_values(node& task) {
  for (const detail::node_access access : task.accesses()) {
    auto& status = detail::data_of(access).status;
    status = (access.writes() ? 0 : status.load()) | detail::status_bit(task.place);
  }
}

memory_id test_bed::run(node& task, nanoseconds on_cpu, nanoseconds on_device) {
  if (!places.place(task)) throw std::logic_error("a task was held");
  move_values(task);
  const nanoseconds took = task.place == host ? on_cpu : on_device;
  now += took;
  if (!places.finished(task, task.timed ? took : -1ns).empty()) throw std::logic_error("a task was released");
  return task.place;
}

int test_bed::repeat(int count, std::string_view name, nanoseconds on_cpu, nanoseconds on_device,
                     const std::vector<detail::use>& uses) {
  node& again = task(name, uses);
  int on_cpus = 0;
  for (int i = 0; i != count; ++i) on_cpus += run(again, on_cpu, on_device) == host ? 1 : 0;
  return on_cpus;
}

void test_bed::teach(std::string_view name, nanoseconds on_cpu, nanoseconds on_device,
                     const std::vector<detail::use>& uses) {
  for (const std::uint32_t where : {cpus_only, device_only}) {
    allowed = where;
    repeat(8, name, on_cpu, on_device, uses);
  }
  allowed = anywhere;
}

}  // namespace sidus::test
