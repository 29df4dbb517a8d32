#pragma once

#include <map>
#include <mutex>
#include <string>

#include <sidus/detail/submission.hpp>

#include "data/borrowed_memory.hpp"

namespace sidus::detail {

/// What the checking mode knows of the program's handles. An engine has one only in that mode. Thread-safe.
class checker {
 public:
  /// Throws `error` if the handle borrows memory that another has. Outside this mode, C handles may.
  void note_borrowing(data& fresh) { borrowed_.add(fresh); }
  /// For every handle, even the engine's own, since it may have the address of one that has ended.
  void note_creation(const data& fresh);
  void note_end(const data& ending);
  /// Throws `error` for a handle that has ended, unless another has its address by now.
  void require_alive(const data* target, const label& user);

 private:
  borrowed_memory borrowed_;
  std::mutex lock_;
  std::map<const data*, std::string> ended_;
};

}  // namespace sidus::detail
