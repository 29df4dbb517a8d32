// The decisions of coherence, asked one at a time. No thread runs, and the devices only note what they are
// told.

#include "data/coherence.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <list>

namespace sidus::detail {
namespace {

constexpr memory_id first_device{1};
constexpr memory_id second_device{2};
constexpr std::size_t value_bytes = 64;

struct heap_device final : device {
  heap_device() : device({}) {}
  void* allocate(std::size_t bytes) noexcept override { return std::malloc(bytes); }
  void free(void* buffer) noexcept override { std::free(buffer); }
};

struct noting_device final : device_memory {
  void request_write_back(data& /*target*/) override { ++write_backs; }
  void drop(data& /*target*/) override { ++drops; }
  [[nodiscard]] bool reaches(memory_id /*other*/) const override { return false; }
  [[nodiscard]] bool has_failed() const override { return false; }
  [[nodiscard]] processor kind() const override { return processor::cuda; }
  void expect(inflow& /*arriving*/) override {}
  void while_current(const std::function<void()>& function) override { function(); }

  int write_backs = 0;
  int drops = 0;
};

/// Stands for a program's layout, whose functions may call anything that takes the lock of a handle.
struct inquiring_layout final : data_interface {
  inquiring_layout() : data_interface(false, true) {}
  bool allocate_on_host(data& root, host_memory& /*memory*/) const override {
    inquire();
    root.host.address = &root;
    return true;
  }
  void free_on_host(data& /*root*/, void* /*buffer*/, host_memory& /*memory*/) const override { inquire(); }
  [[nodiscard]] std::unique_ptr<packed_image> image_of(data& /*target*/) const override { return nullptr; }

  void inquire() const {
    ++calls;
    for (data* each : family) {
      ASSERT_TRUE(each->lock.try_lock());
      each->lock.unlock();
    }
  }

  std::vector<data*> family;
  mutable int calls = 0;
};

/// The host has room for two values.
class Coherence : public testing::Test {
 protected:
  Coherence() {
    for (noting_device& each : devices_) values_.add_device(each);
  }
  ~Coherence() override {
    for (data& each : handles_) values_.free_buffers(each);
  }

  data& fresh(data* root = nullptr) {
    data& made = handles_.emplace_back(nullptr, label("x"), layout(1, {&value_bytes, 1}, {}), nullptr);
    if (root != nullptr) made.root = root;
    values_.adopt(made);
    for (std::unique_ptr<replica>& copy : made.replicas) (copy = std::make_unique<replica>())->of = &made;
    return made;
  }
  data& written_on(memory_id memory) {
    data& made = fresh();
    values_.claim_device(made, memory);
    return made;
  }
  coherence::eviction evict(data& target, memory_id memory, bool needed = true) {
    return values_.evict(*target.replicas[static_cast<std::size_t>(memory) - 1], memory, true, needed);
  }
  void end_write_back(data& target, std::string_view problem = {}, bool is_lost = false) {
    EXPECT_TRUE(values_.complete_write_back(target, problem, is_lost).empty());
  }

  inquiring_layout layout_;
  heap_device heap_;
  host_memory host_{heap_, {2 * value_bytes, 2 * value_bytes}};
  failure_log failures_;
  coherence values_{host_, nullptr, failures_};
  std::array<noting_device, 2> devices_;
  std::list<data> handles_;
};

TEST_F(Coherence, AWriterLeavesOnlyItsOwnMemoryAndAReaderAddsOne) {
  data& x = fresh();
  values_.claim_host(x);
  coherence::add_holder(x, first_device);
  EXPECT_EQ(x.status, data::on_host | status_bit(first_device));
  EXPECT_TRUE(coherence::usable_on_host({&x, mode::read}));
  EXPECT_FALSE(coherence::usable_on_host({&x, mode::read_write}));
  values_.claim_device(x, second_device);
  EXPECT_EQ(x.status, status_bit(second_device));
  EXPECT_FALSE(coherence::usable_on_host({&x, mode::read}));
}

TEST_F(Coherence, ReadersOnTheHostShareOneWriteBackFromTheOrigin) {
  data& x = written_on(second_device);
  coherence::add_holder(x, first_device);
  EXPECT_FALSE(values_.follow_home(x).over);
  EXPECT_FALSE(values_.follow_home(x).over);
  EXPECT_EQ(devices_[0].write_backs, 0);
  EXPECT_EQ(devices_[1].write_backs, 1);
  end_write_back(x);
  EXPECT_TRUE(values_.follow_home(x).over);
  EXPECT_EQ(x.status, data::on_host | status_bit(first_device) | status_bit(second_device));
}

TEST_F(Coherence, AWriteMakesAWriteBackInFlightWorthless) {
  data& x = written_on(first_device);
  ASSERT_TRUE(values_.begin_write_back(x));
  EXPECT_FALSE(values_.begin_write_back(x));
  values_.claim_device(x, first_device);
  EXPECT_TRUE(coherence::write_back_is_stale(x));
  end_write_back(x);
  EXPECT_EQ(x.status, status_bit(first_device));
}

TEST_F(Coherence, TheOriginKeepsItsCopyUntilTheHostHasTheValue) {
  data& x = written_on(first_device);
  coherence::add_holder(x, second_device);
  EXPECT_EQ(evict(x, second_device), coherence::eviction::done);
  EXPECT_EQ(evict(x, first_device), coherence::eviction::must_write_back);
  EXPECT_EQ(evict(x, first_device), coherence::eviction::not_yet);
  end_write_back(x);
  EXPECT_EQ(evict(x, first_device), coherence::eviction::done);
  EXPECT_EQ(x.status, data::on_host);
}

TEST_F(Coherence, ACopyOnLoanIsNotEvicted) {
  data& x = written_on(first_device);
  const auto [origin, source] = coherence::borrow(x);
  ASSERT_EQ(origin, first_device);
  ASSERT_TRUE(values_.begin_write_back(x));
  end_write_back(x);
  EXPECT_EQ(evict(x, first_device), coherence::eviction::not_yet);
  --source->loans;
  EXPECT_EQ(evict(x, first_device), coherence::eviction::done);
}

TEST_F(Coherence, AStrictBudgetGivesRoomOnlyToAnEvictionThatATaskNeeds) {
  data& x = written_on(first_device);
  EXPECT_EQ(evict(x, first_device, false), coherence::eviction::not_yet);
  values_.claim_host(fresh());
  values_.claim_host(fresh());
  EXPECT_EQ(evict(x, first_device), coherence::eviction::impossible);
  EXPECT_TRUE(values_.follow_home(x).failed);
  EXPECT_EQ(x.status, status_bit(first_device));
}

TEST_F(Coherence, AValueThatTheHostRefusesStaysOnItsDeviceUnlessItIsLost) {
  data& kept = written_on(first_device);
  data& lost = written_on(first_device);
  ASSERT_TRUE(values_.begin_write_back(kept) && values_.begin_write_back(lost));
  end_write_back(kept, "no", false);
  end_write_back(lost, "no", true);
  EXPECT_EQ(kept.status, status_bit(first_device) | data::stranded);
  EXPECT_TRUE(values_.follow_home(kept).failed);
  EXPECT_FALSE(coherence::failure_of(kept));
  EXPECT_TRUE(coherence::failure_of(lost));
  values_.claim_host(lost);
  EXPECT_FALSE(coherence::failure_of(lost));
}

TEST_F(Coherence, TheHostFreesItsBufferOnlyIfADeviceHasTheValue) {
  data& x = fresh();
  values_.claim_host(x);
  values_.evict_from_host(x);
  EXPECT_EQ(host_.usage().used, value_bytes);
  coherence::add_holder(x, second_device);
  values_.evict_from_host(x);
  EXPECT_EQ(host_.usage().used, 0);
  EXPECT_EQ(coherence::borrow(x).first, second_device);
}

TEST_F(Coherence, ALayoutAllocatesAndFreesUnderNoHandlesLock) {
  data& root = fresh();
  data& child = fresh(&root);
  root.set_interface(layout_);
  layout_.family = {&root, &child};
  const std::function<void(data&)> ways_to_need_a_buffer[] = {
      [&](data& target) { values_.claim_host(target); },
      [&](data& target) { EXPECT_TRUE(values_.reserve_host(*target.root)); },
      [&](data& target) { EXPECT_FALSE(values_.follow_home(target).over); },
      [&](data& target) { EXPECT_TRUE(values_.begin_write_back(target)); },
      [&](data& target) { EXPECT_EQ(evict(target, first_device), coherence::eviction::must_write_back); }};
  for (data* target : layout_.family) {
    for (const auto& need_buffer : ways_to_need_a_buffer) {
      layout_.calls = 0;
      values_.claim_device(*target, first_device);
      need_buffer(*target);
      EXPECT_EQ(layout_.calls, 1);
      if ((target->status & data::writing_back) != 0) end_write_back(*target);
      values_.claim_device(root, first_device);
      values_.evict_from_host(root);
      child.host.address = nullptr;
      EXPECT_EQ(layout_.calls, 2);
    }
  }
}

}  // namespace
}  // namespace sidus::detail
