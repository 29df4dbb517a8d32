#include "interpreter.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <map>
#include <string>
#include <thread>

#include "base/call_site.hpp"
#include "base/sync.hpp"

namespace sidus::python {
namespace {

constinit std::atomic<python_state*> last_retired{nullptr};

/// What `step_aside` goes by. Relaxed throughout: it only delays threads, and the lock orders them.
struct alignas(detail::cache_line) body_traffic {
  /// Workers that are waiting for the lock.
  std::atomic<int> contenders{0};
  std::atomic<std::uint32_t> started{0};
};
constinit body_traffic traffic;
constinit thread_local bool should_step_aside = false;

/// About what it costs to wake a thread with the lock.
constexpr std::chrono::microseconds short_body{20};

/// The workers that were waiting are not in a forked child.
[[maybe_unused]] const int forgets_contenders =
    pthread_atfork(nullptr, nullptr, [] { traffic.contenders = 0; });

/// Keeps a worker's Python thread state, and with it its `threading.local` values, from body to body.
class worker_state {
 public:
  worker_state() {
    // A thread of Python's own may fold a reduction.
    if (PyGILState_GetThisThreadState() != nullptr) return;
    (void)PyGILState_Ensure();
    state_ = PyEval_SaveThread();
  }
  ~worker_state() {
    // A body that has called the C library's `exit` gets here too, and may have the lock.
    if (state_ == nullptr || Py_IsInitialized() == 0 || PyGILState_Check() != 0) return;
    PyEval_RestoreThread(state_);
    PyGILState_Release(PyGILState_UNLOCKED);
  }
  worker_state(const worker_state&) = delete;
  worker_state& operator=(const worker_state&) = delete;

 private:
  PyThreadState* state_ = nullptr;
};

/// One instruction of a Python function.
struct known_site {
  nb::object code;
  int instruction = 0;
  /// Empty inside the package.
  std::optional<std::source_location> line;
};

std::optional<std::source_location> look_up_line(PyFrameObject* frame, nb::handle code) {
  // Never destroyed, as the sites are not.
  static auto& made = *new std::map<std::pair<std::string, int>, std::source_location>;
  const nb::object file = callback("file_outside_package")(code);
  if (file.is_none()) return std::nullopt;
  const std::pair key{std::string(nb::bytes(file).c_str()), std::max(PyFrame_GetLineNumber(frame), 0)};
  const auto [found, is_new] = made.try_emplace(key);
  if (is_new) found->second = detail::make_call_site(key.first, static_cast<unsigned>(key.second));
  return found->second;
}

std::optional<std::source_location> line_of(PyFrameObject* frame) {
  constexpr std::size_t slots = 1021;
  // Never destroyed, since the interpreter ends first.
  static auto& recent = *new std::array<known_site, slots>;
  nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const int instruction = PyFrame_GetLasti(frame);
  known_site& slot =
      recent[(reinterpret_cast<std::uintptr_t>(code.ptr()) + static_cast<unsigned>(instruction)) % slots];
  if (slot.code.is(code) && slot.instruction == instruction) return slot.line;
  const std::optional<std::source_location> line = look_up_line(frame, code);
  slot.instruction = instruction;
  slot.line = line;
  std::swap(slot.code, code);
  return line;
}

}  // namespace

void retirer::operator()(python_state* ended) const noexcept {
  ended->next_retired = last_retired.load();
  while (!last_retired.compare_exchange_weak(ended->next_retired, ended)) {
  }
}

void delete_retired() {
  if (last_retired.load() == nullptr) return;
  for (python_state* next = last_retired.exchange(nullptr); next != nullptr;)
    delete std::exchange(next, next->next_retired);
}

body_lock::body_lock() {
  thread_local const worker_state kept;
  traffic.contenders.fetch_add(1, std::memory_order_relaxed);
  before_ = PyGILState_Ensure();
  traffic.contenders.fetch_sub(1, std::memory_order_relaxed);
  traffic.started.fetch_add(1, std::memory_order_relaxed);
  began_ = detail::clock::now();
}

body_lock::~body_lock() {
  should_step_aside =
      traffic.contenders.load(std::memory_order_relaxed) != 0 && detail::clock::now() - began_ < short_body;
  PyGILState_Release(before_);
}

void step_aside() {
  using std::chrono::microseconds;
  constexpr microseconds first_nap{50}, longest_nap{400}, longest_absence{10'000};
  if (!std::exchange(should_step_aside, false)) return;
  const auto end = detail::clock::now() + longest_absence;
  for (microseconds nap = first_nap; detail::clock::now() < end; nap = std::min(2 * nap, longest_nap)) {
    const std::uint32_t before = traffic.started.load(std::memory_order_relaxed);
    std::this_thread::sleep_for(nap);
    if ((traffic.started.load(std::memory_order_relaxed) - before) * short_body < nap) return;
  }
}

void engine_call::limit(std::optional<double> seconds) {
  if (seconds) deadline_ = std::chrono::steady_clock::now() + std::chrono::duration<double>(*seconds);
}

void engine_call::begin_wait() {
  unlock();
  if (policy_ != on_signal::interrupt_short_waits) return;
  if (const auto now = std::chrono::steady_clock::now(); now - checked_at_ >= period) {
    checked_at_ = now;
    check();
  }
}

void engine_call::check() {
  if (policy_ == on_signal::carry_on) return;
  lock();
  if (PyErr_CheckSignals() == 0) {
    if (!deadline_ || std::chrono::steady_clock::now() < *deadline_) return unlock();
    PyErr_SetString(PyExc_TimeoutError, "the wait has timed out, and its tasks go on");
  }
  was_interrupted_ = true;
  const std::exception_ptr raised = std::make_exception_ptr(nb::python_error());
  unlock();
  std::rethrow_exception(raised);
}

std::source_location python_line() {
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame.is_valid();) {
    auto* const inner = reinterpret_cast<PyFrameObject*>(frame.ptr());
    if (const auto line = line_of(inner)) return *line;
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(inner)));
  }
  return {};
}

nb::object callback(const char* name) {
  // No initialiser: a thread that waited for its guard would keep the interpreter's lock from the import.
  static constinit PyObject* callbacks = nullptr;
  if (callbacks == nullptr) callbacks = nb::module_::import_("sidus._callbacks").release().ptr();
  return nb::getattr(callbacks, name);
}

}  // namespace sidus::python
