#include "transport/inbox.hpp"

#include <mutex>

#include "runtime/engine.hpp"

namespace sidus::detail {

void transfer_inbox::submit(transfer& fresh) {
  fresh.carrier = this;
  if (fresh.sending && runtime_.workers().device_count() != 0)
    fresh.target->streamed.store(true, std::memory_order_relaxed);
  leave_note({&fresh, false}, 1);
}

void transfer_inbox::make_ready(transfer& started) {
  engine& runtime = runtime_;  // Once the note is there, the cluster may finish and close at any moment.
  leave_note({&started, true}, 0);
  runtime.polled().posted(runtime.threads().mine());
}

void transfer_inbox::leave_note(transfer_note added, int opened) {
  const std::lock_guard held(lock_);
  if (opened != 0) open_ += opened;
  notes_.push_back(added);
  has_notes_.store(true, std::memory_order_relaxed);
  activate_under_lock();
}

void transfer_inbox::tell(int peer, const peer_notice& notice) {
  const std::lock_guard held(lock_);
  untold_[peer].push_back(notice);
  has_notes_.store(true, std::memory_order_relaxed);
  activate_under_lock();
}

void transfer_inbox::activate(int opened) {
  const std::lock_guard held(lock_);
  if (opened != 0) open_ += opened;
  activate_under_lock();
}

void transfer_inbox::activate_under_lock() {
  if (active_.load(std::memory_order_relaxed)) return;
  active_.store(true);
  if (has_background_) runtime_.polled().work_begins();
}

void transfer_inbox::take(std::vector<transfer_note>& notes, notice_lists& notices) {
  const std::lock_guard held(lock_);
  has_notes_.store(false, std::memory_order_relaxed);
  notes.swap(notes_);
  if (!untold_.empty()) notices.swap(untold_);
}

void transfer_inbox::put_back(std::span<const transfer_note> notes) {
  if (notes.empty()) return;
  const std::lock_guard held(lock_);
  notes_.insert(notes_.begin(), notes.begin(), notes.end());
  has_notes_.store(true, std::memory_order_relaxed);
}

void transfer_inbox::rest_if_idle(const reuse_ledger& reuses) {
  if (open_.load() != 0) return;
  const std::lock_guard held(lock_);
  if (open_.load() != 0 || reuses.has_notices() || !untold_.empty() ||
      !active_.load(std::memory_order_relaxed))
    return;
  if (has_background_) runtime_.polled().work_ends();
  active_.store(false);
}

}  // namespace sidus::detail
