#include "reductions.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <string>

#include "bodies.hpp"

namespace sidus::python {
namespace {

struct fold_function final : python_state {
  wrapped<value_format> format;
  /// Takes two arrays, and updates the first.
  nb::object call;
};

class rule_in_python final : public detail::element_rule {
 public:
  rule_in_python(nb::handle format, const nb::bytes& identity, nb::handle fold,
                 std::optional<detail::arithmetic> standard, fold_order chosen)
      : element_rule(chosen), identity_(identity.c_str(), identity.size()), fold_(new fold_function) {
    fold_->format = wrapped<value_format>(format);
    fold_->call = nb::borrow(fold);
    offer_devices(std::as_bytes(std::span(identity_)), standard, 0);
  }

 private:
  void start_on_host(detail::data& copy) const override {
    for (std::size_t index = 0;; ++index) {
      const auto [first, length] = detail::run_of(copy, index);
      if (length == 0) return;
      for (std::size_t element = 0; element != length; ++element)
        identity_.copy(static_cast<char*>(first) + element * identity_.size(), identity_.size());
    }
  }

  void fold_on_host(detail::data& into, const void* from) const override {
    const detail::layout packed(identity_.size(), {into.shape.extents(), into.shape.rank()}, {});
    const detail::binding part{const_cast<void*>(from), packed.extents(), packed.strides()};
    with_lent_values(*into.owner, false, [&](lent_values& values) {
      fold_->call(values.lend(*fold_->format, into.host, detail::mode::read_write),
                  values.lend(*fold_->format, part, detail::mode::read));
    });
  }

  /// Never called, since the rule offers no body.
  void fold_by_body(processor /*kind*/, void* /*queue*/, const detail::binding& /*into*/,
                    const detail::binding& /*from*/) const override {}

  const std::string identity_;
  const retiring_pointer<fold_function> fold_;
};

/// `standard` has the function and the type of number, if devices can fold by themselves.
python_rule make_rule(nb::handle format, const nb::bytes& identity, nb::handle fold,
                      std::optional<std::pair<int, int>> standard, bool is_fixed) {
  std::optional<detail::arithmetic> known;
  if (standard) {
    known = {static_cast<detail::arithmetic::function>(standard->first),
             static_cast<detail::arithmetic::number>(standard->second)};
  }
  return {std::make_shared<rule_in_python>(format, identity, fold, known,
                                           is_fixed ? fold_order::fixed : fold_order::any)};
}

}  // namespace

void bind_reductions(nb::module_& core) {
  const nb::class_<python_rule> rule(core, "Rule");
  core.def("make_rule", &make_rule, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace sidus::python
