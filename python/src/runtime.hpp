#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "context.hpp"

namespace sidus::python {

/// A runtime that Python's objects may outlive. The interpreter's lock guards it.
class python_runtime final : public context {
 public:
  /// The keys are the fields of `settings`.
  explicit python_runtime(const nb::dict& wanted);
  ~python_runtime() override = default;
  python_runtime(const python_runtime&) = delete;
  python_runtime& operator=(const python_runtime&) = delete;

  /// Waits for the tasks, and stops the workers. Throws a failure that no wait has reported.
  void close();
  [[nodiscard]] bool is_open() const { return stage_ == stage::open && !engine_->threads().is_inherited(); }

  /// Only during a `context_call`.
  [[nodiscard]] runtime& typed() const { return *runtime_; }
  [[nodiscard]] detail::engine& engine() const { return *engine_; }
  [[nodiscard]] wrapped<python_runtime> wrapper() { return {nb::find(*this), *this}; }

  /// `address` and `strides` describe the format's memory, if that is an array.
  [[nodiscard]] python_handle create(context& maker, std::string_view name, nb::handle format,
                                     const std::vector<std::size_t>& extents, std::uintptr_t address,
                                     const std::vector<std::size_t>& strides);

  /// Ends the state of a `runtime_object` now, or at the first moment at which that is safe.
  void dispose(std::shared_ptr<void> state, bool is_distributed) noexcept;
  /// Ends a handle without waiting, and keeps the object whose memory it borrows until the engine is done.
  void release_borrower(detail::data_pointer target, nb::object memory);
  /// Ends whatever was left for later, if this thread may.
  void tidy_up();

  python_runtime& local() override { return *this; }
  [[nodiscard]] bool is_distributed() const override { return false; }
  void require_open(std::source_location where) override;
  task submit(const detail::submission& wanted) override;
  detail::access_guard acquire(detail::use& wanted, std::optional<int> only_on,
                               std::source_location where) override;
  detail::partition_parts partition(detail::data* parent, std::span<const detail::cut> cuts,
                                    std::source_location where) override;
  void copy(detail::use to, detail::use from, std::source_location where) override;
  void discard(detail::use target, std::source_location where) override;
  void wait(std::source_location where) override;
  recording record(const std::function<void()>& submit_round, std::source_location where) override;
  void replay(const recording& round, std::size_t rounds, std::source_location where) override;

  /// Lets go of the memory of the borrowers that have ended.
  void forget_ended_borrowers();

  /// Has the recordings that are being made keep a handle alive.
  void keep_for_recording(const wrapped<runtime_object>& named) {
    for (nb::set& each : recorded_owners) each.add(named.object());
  }
  /// One for each of those recordings.
  std::vector<nb::set> recorded_owners;

 private:
  enum class stage : std::uint8_t { open, closing, closed };

  [[nodiscard]] bool may_end(bool is_distributed) const;
  void end_postponed();

  std::unique_ptr<runtime> runtime_;
  std::shared_ptr<detail::engine> engine_;
  stage stage_ = stage::open;
  /// In the order in which they are to end.
  std::vector<std::shared_ptr<void>> postponed_;
  /// The end of each handle that borrows, and what has its memory.
  std::vector<std::pair<task, nb::object>> ending_borrowers_;
  std::size_t borrowers_at_last_look_ = 0;
};

void bind_runtime(nb::module_& core);

}  // namespace sidus::python
