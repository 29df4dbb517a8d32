#pragma once

// What is known about the places of one runtime: which of them are the same product, the models of tasks and
// links, and the store that keeps those across runs. Not thread-safe.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/data.hpp"
#include "driver/driver.hpp"
#include "placement/link_table.hpp"
#include "placement/model_table.hpp"
#include "placement/store.hpp"

namespace sidus::detail {

struct place_description {
  device_info about;
  footprint room;
};

class knowledge {
 public:
  explicit knowledge(const settings& wanted) : store_(wanted) {}

  /// In the order of their memories, before any model is used. Returns the place's product.
  std::size_t add_place(const place_description& added);
  [[nodiscard]] std::span<const place_description> descriptions() const { return descriptions_; }
  /// The same for identical devices, and 0 for the CPUs.
  [[nodiscard]] std::size_t product_of(memory_id memory) const {
    return products_[static_cast<std::size_t>(memory)];
  }

  // The first use of either loads the store.
  [[nodiscard]] model_table& models() { return loaded().models; }
  [[nodiscard]] link_table& links() { return loaded().links; }
  /// For every product of that kind.
  void record_energy(std::string_view name, processor kind, std::size_t bytes, double joules);

  [[nodiscard]] model_store& store() { return store_; }
  [[nodiscard]] const std::filesystem::path& store_directory() const { return store_.directory(); }
  /// Stores what has been learned. Returns why it could not, if so.
  [[nodiscard]] std::optional<std::string> save();
  /// Stores it unless `save` has, or that is left to other ranks. A trouble is only a warning.
  void save_at_end();

 private:
  struct tables {
    tables(std::vector<std::string> names, std::size_t places, const records& stored)
        : products(std::move(names)), models(products, places, stored), links(products, stored) {}
    const std::vector<std::string> products;
    model_table models;
    link_table links;
  };

  tables& loaded() { return tables_ ? *tables_ : load(); }
  tables& load();
  [[nodiscard]] records learned() const;

  std::vector<place_description> descriptions_;
  /// For each place.
  std::vector<std::size_t> products_;
  std::unique_ptr<tables> tables_;
  model_store store_;
  bool saved_ = false;
};

}  // namespace sidus::detail
