#pragma once

#include "data/data.hpp"

namespace sidus::detail {

/// The hook through which eviction reaches a device's streams. Only the device's thread calls it.
class replica_traffic {
 public:
  /// Whether all the work that uses the replica is known to be over.
  [[nodiscard]] virtual bool is_idle(const replica& copy) const = 0;
  /// Takes on a write-back that coherence has begun, and returns at once.
  virtual void write_back(replica& copy) = 0;

 protected:
  ~replica_traffic() = default;
};

}  // namespace sidus::detail
