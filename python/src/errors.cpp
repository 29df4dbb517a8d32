// Exceptions, in both directions.

#include <stdexcept>
#include <string_view>

#include <sidus/error.hpp>

#include "interpreter.hpp"

namespace sidus::python {
namespace {

struct kept_exception final : python_state {
  nb::object value;
};

/// Its text has the traceback, and is all that other ranks get.
class body_exception final : public std::runtime_error {
 public:
  body_exception(const char* text, nb::handle value)
      : std::runtime_error(text), kept_(retiring_pointer<kept_exception>(new kept_exception)) {
    kept_->value = nb::borrow(value);
  }
  [[nodiscard]] nb::object value() const { return kept_->value; }

 private:
  std::shared_ptr<kept_exception> kept_;
};

/// What a `TaskError` was made from. A body that lets it escape fails for the same reason.
struct failure_origin {
  std::exception_ptr thrown;
};

nb::object python_cause(const task_error& failed) {
  try {
    if (failed.cause()) std::rethrow_exception(failed.cause());
  } catch (const body_exception& raised) {
    return raised.value();
  } catch (...) {
  }
  return nb::none();
}

nb::object make_error(const char* type, const error& thrown) {
  // A long label is cut wherever its limit falls.
  const std::string_view text = thrown.what();
  return callback(type)(nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  nb::object made;
  try {
    std::rethrow_exception(thrown);
  } catch (const task_error& failed) {
    made = make_error(failed.cancelled() ? "CancelledError" : "TaskError", failed);
    made.attr("_origin") = nb::cast(failure_origin{thrown});
    if (const nb::object cause = python_cause(failed); !cause.is_none()) made.attr("__cause__") = cause;
  } catch (const no_worker_error& refused) {
    made = make_error("NoWorkerError", refused);
  } catch (const error& refused) {
    made = make_error("Error", refused);
  }
  PyErr_SetObject(made.type().ptr(), made.ptr());
}

}  // namespace

std::exception_ptr as_failure(const nb::python_error& raised) {
  const nb::object origin = nb::getattr(raised.value(), "_origin", nb::none());
  if (nb::isinstance<failure_origin>(origin)) return nb::cast<const failure_origin&>(origin).thrown;
  try {
    const nb::bytes text(callback("describe_exception")(raised.value()));
    return std::make_exception_ptr(body_exception(text.c_str(), raised.value()));
  } catch (const nb::python_error&) {
    return std::make_exception_ptr(body_exception(Py_TYPE(raised.value().ptr())->tp_name, raised.value()));
  }
}

void bind_errors(nb::module_& core) {
  const nb::class_<failure_origin> origin(core, "FailureOrigin");
  nb::register_exception_translator(&translate);
}

}  // namespace sidus::python
