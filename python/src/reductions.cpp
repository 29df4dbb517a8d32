#include "reductions.hpp"

#include <string>

#include "bodies.hpp"

namespace sidus::python {
namespace {

struct fold_function final : python_state {
  wrapped<value_format> format;
  /// Takes two arrays, and updates the first.
  nb::object call;
};

class rule_in_python final : public detail::reduction_rule {
 public:
  rule_in_python(nb::handle format, const nb::bytes& identity, nb::handle fold, fold_order chosen)
      : reduction_rule(chosen), identity_(identity.c_str(), identity.size()), fold_(new fold_function) {
    fold_->format = wrapped<value_format>(format);
    fold_->call = nb::borrow(fold);
  }

  void start(detail::stream* /*line*/, detail::data& copy, const detail::binding& /*at*/) const override {
    for (std::size_t index = 0;; ++index) {
      const auto [first, length] = detail::run_of(copy, index);
      if (length == 0) return;
      for (std::size_t element = 0; element != length; ++element)
        identity_.copy(static_cast<char*>(first) + element * identity_.size(), identity_.size());
    }
  }

  void fold(detail::stream* /*line*/, detail::data& into, detail::data& /*from*/,
            const detail::binding* const* at) const override {
    with_lent_values(*into.owner, false, [&](lent_values& values) {
      fold_->call(values.lend(*fold_->format, *at[0], detail::mode::read_write),
                  values.lend(*fold_->format, *at[1], detail::mode::read));
    });
  }

 private:
  const std::string identity_;
  const retiring_pointer<fold_function> fold_;
};

python_rule make_rule(nb::handle format, const nb::bytes& identity, nb::handle fold, bool is_fixed) {
  return {std::make_shared<rule_in_python>(format, identity, fold,
                                           is_fixed ? fold_order::fixed : fold_order::any)};
}

}  // namespace

void bind_reductions(nb::module_& core) {
  const nb::class_<python_rule> rule(core, "Rule");
  core.def("make_rule", &make_rule);
}

}  // namespace sidus::python
