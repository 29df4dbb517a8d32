#include "placement/knowledge.hpp"

#include <algorithm>

#include "base/diagnostics.hpp"
#include "placement/products.hpp"

namespace sidus::detail {

std::size_t knowledge::add_place(const place_description& added) {
  const device_info& about = added.about;
  std::size_t product = 0;
  for (std::size_t index = 0; index != products_.size(); ++index) {
    const device_info& other = descriptions_[index].about;
    if (other.kind == about.kind && other.product == about.product &&
        (!about.product.empty() || other.name == about.name)) {
      product = products_[index];
      break;
    }
    product = std::max(product, products_[index] + 1);
  }
  descriptions_.push_back(added);
  return products_.emplace_back(product);
}

knowledge::tables& knowledge::load() {
  std::vector<std::string> products;
  for (std::size_t index = 0; index != products_.size(); ++index) {
    if (products_[index] == products.size()) products.push_back(product_name(descriptions_[index].about));
  }
  tables_ = std::make_unique<tables>(std::move(products), products_.size(), store_.load());
  return *tables_;
}

records knowledge::learned() const {
  records figures;
  if (tables_) {
    tables_->models.report(figures);
    tables_->links.report(figures);
  }
  return figures;
}

std::optional<std::string> knowledge::save() {
  saved_ = true;
  return store_.save(learned());
}

void knowledge::save_at_end() {
  if (saved_ || !store_.switched_on()) return;
  try {
    const records figures = learned();
    if (figures.empty() || !store_.has_turn_to_write()) return;
    if (const std::optional<std::string> trouble = store_.save(figures)) store_.warn_once(*trouble);
  } catch (const std::exception&) {
    store_.warn_once("models cannot be stored: " + text_of(std::current_exception()));
  }
}

void knowledge::record_energy(std::string_view name, processor kind, std::size_t bytes, double joules) {
  for (std::size_t index = 0, next_product = 0; index != products_.size(); ++index) {
    if (products_[index] != next_product) continue;
    if (descriptions_[index].about.kind == kind) {
      models().record_energy(name.substr(0, longest_name), next_product, bytes, joules);
    }
    ++next_product;
  }
}

}  // namespace sidus::detail
