#include "base/wait_listener.hpp"

#include <utility>

namespace sidus::detail {
namespace {

constinit thread_local wait_listener* newest_listener = nullptr;

}  // namespace

wait_listener::wait_listener() : enclosing_(std::exchange(newest_listener, this)) {}

wait_listener::~wait_listener() { newest_listener = enclosing_; }

wait_listener* wait_listener::current() { return newest_listener; }

}  // namespace sidus::detail
