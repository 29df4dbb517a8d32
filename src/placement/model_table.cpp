#include "placement/model_table.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/data.hpp"
#include "placement/store.hpp"

namespace sidus::detail {
namespace {

/// Stands for the hash of a name.
constexpr std::uint64_t no_name = 0;
constexpr int energy_memory_samples = 8;

std::uint64_t hash_of(std::string_view name) { return std::hash<std::string_view>{}(name); }

std::uint64_t key_of(std::uint64_t name_hash, const size_list& sizes) {
  std::uint64_t key = name_hash;
  for (const std::uint64_t bytes : sizes.each()) key = (key ^ bytes) * 0x9E3779B97F4A7C15U + (key >> 29) + 1;
  return key;
}

/// The middle of the size's class. There are eight classes in an octave.
std::uint64_t size_class(std::uint64_t bytes) {
  if (bytes < 16) return bytes;
  const auto dropped = static_cast<unsigned>(std::bit_width(bytes)) - 4;
  return (bytes >> dropped << 1 | 1) << (dropped - 1);
}

/// The mean of the figures for this very size, or else a prediction from the others.
std::optional<double> figure_at(const std::vector<sized_figure>& known, std::uint64_t bytes) {
  double sum = 0;
  int count = 0;
  for (const sized_figure& each : known) {
    if (each.bytes != static_cast<double>(bytes)) continue;
    sum += each.value;
    ++count;
  }
  if (count != 0) return sum / count;
  const std::optional<double> predicted = regress(known, static_cast<double>(bytes));
  return predicted ? std::optional(std::min(*predicted, largest_figure)) : std::nullopt;
}

std::vector<sized_figure> times_of(const task_family& family, std::size_t product) {
  std::vector<sized_figure> known;
  for (const task_model* model : family.models) {
    const estimate& time = model->on[product].time_ns;
    if (time.known()) known.push_back({static_cast<double>(model->sizes.total()), time.value()});
  }
  return known;
}

std::optional<double> joules_of(const task_family& family, std::size_t product, std::uint64_t bytes) {
  std::vector<sized_figure> known;
  for (const auto& [size, figure] : family.energies[product])
    known.push_back({static_cast<double>(size), figure.joules});
  return figure_at(known, bytes);
}

}  // namespace

void size_list::add(std::uint64_t bytes) {
  bytes = std::min(bytes, ~total_);
  if (count_ != most_sizes) ++count_;
  sizes_[count_ - 1] += bytes;
  total_ += bytes;
}

model_table::model_table(std::span<const std::string> products, std::size_t places, const records& stored)
    : products_(products), places_(places), nameless_(blank_family()) {
  const auto index_of = [&](const std::string& product) {
    return static_cast<std::size_t>(std::ranges::find(products, product) - products.begin());
  };
  const auto family_of = [&](const std::string& name) -> task_family& {
    return families_.try_emplace(name, blank_family()).first->second;
  };
  for (const auto& [key, record] : stored.times) {
    const auto& [name, product, each_size] = key;
    if (index_of(product) == products.size()) continue;
    size_list sizes;
    for (const std::uint64_t bytes : each_size) sizes.add(bytes);
    task_model::figures& figures =
        model_in(family_of(name), key_of(hash_of(name), sizes), sizes).on[index_of(product)];
    figures.time_ns.assume(record.ns);
    figures.credit_ns = record.credit_ns;
    figures.updated = record.updated;
  }
  for (const auto& [key, record] : stored.energies) {
    const auto& [name, product, bytes] = key;
    if (index_of(product) == products.size()) continue;
    family_of(name).energies[index_of(product)][bytes] = {record.joules, 0, record.updated};
  }
  stored_names_ = families_.size();
  stored_models_ = models_.size();
}

task_family model_table::blank_family() const {
  task_family blank;
  blank.energies.resize(products_.size());
  blank.runs.resize(places_);
  return blank;
}

task_family* model_table::family_named(std::string_view name) {
  if (const auto found = families_.find(name); found != families_.end()) return &found->second;
  if (families_.size() >= stored_names_ + most_names) return nullptr;
  return &families_.emplace(name, blank_family()).first->second;
}

task_model& model_table::model_in(task_family& family, std::uint64_t key, const size_list& sizes) {
  task_model& model = models_[key];
  if (model.family == nullptr) {
    model.family = &family;
    model.sizes = sizes;
    model.on.resize(products_.size());
    family.models.push_back(&model);
  }
  return model;
}

task_model& model_table::model_of(node& task) {
  size_list sizes;
  for (const node_access access : task.accesses()) {
    if (!access.repeats()) sizes.add(data_of(access).bytes());
  }
  return model_of(task.name(), sizes);
}

task_model& model_table::model_of(std::string_view name, const size_list& sizes) {
  const std::uint64_t name_hash = hash_of(name);
  const std::uint64_t key = key_of(name_hash, sizes);
  if (const auto found = models_.find(key); found != models_.end()) return found->second;

  const bool has_room = models_.size() < stored_models_ + most_models;
  task_family* family = family_named(name);
  if (family != nullptr && has_room && family->models.size() < most_exact_sizes) {
    return model_in(*family, key, sizes);
  }
  size_list rounded;
  rounded.add(size_class(sizes.total()));
  const std::uint64_t class_key = key_of(name_hash, rounded);
  if (family != nullptr && (has_room || models_.contains(class_key))) {
    return model_in(*family, class_key, rounded);
  }
  return model_in(nameless_, key_of(no_name, rounded), rounded);
}

void model_table::predict(task_model& model) {
  const task_family& family = *model.family;
  for (std::size_t product = 0; product != model.on.size(); ++product) {
    task_model::figures& figures = model.on[product];
    figures.joules = joules_of(family, product, model.sizes.total());
    if (figures.time_ns.known()) continue;
    const auto predicted = regress(times_of(family, product), static_cast<double>(model.sizes.total()));
    figures.predicted_ns = std::min(predicted.value_or(0), largest_figure);
  }
  model.revision = family.revision;
}

bool model_table::learn(task_model& model, std::size_t product, double took_ns, bool first_run) {
  estimate& time = model.on[product].time_ns;
  const double before = time.value();
  const bool believed = first_run ? time.learn_bound(took_ns) : time.learn(took_ns);
  if (time.value() > 2 * before || before > 2 * time.value()) ++model.family->revision;
  return believed;
}

void model_table::record_energy(std::string_view name, std::size_t product, std::uint64_t bytes,
                                double joules) {
  task_family* family = family_named(name);
  if (family == nullptr) return;
  auto& energies = family->energies[product];
  if (energies.size() >= most_exact_sizes && !energies.contains(bytes)) bytes = size_class(bytes);
  if (!energies.contains(bytes)) {
    if (new_energies_ == most_energies) return;
    ++new_energies_;
  }
  task_family::energy& figure = energies[bytes];
  figure.samples = std::min(figure.samples + 1, energy_memory_samples);
  figure.joules = figure.samples == 1 ? joules : figure.joules + (joules - figure.joules) / figure.samples;
  if (std::abs(figure.joules - figure.announced) <= figure.joules / 64) return;
  figure.announced = figure.joules;
  ++family->revision;
}

std::optional<double> model_table::time_ns(std::string_view name, std::size_t product,
                                           std::uint64_t bytes) const {
  const auto found = families_.find(name);
  return found != families_.end() ? figure_at(times_of(found->second, product), bytes) : std::nullopt;
}

std::optional<double> model_table::joules(std::string_view name, std::size_t product,
                                          std::uint64_t bytes) const {
  const auto found = families_.find(name);
  return found != families_.end() ? joules_of(found->second, product, bytes) : std::nullopt;
}

void model_table::report(records& learned) const {
  for (const auto& [name, family] : families_) {
    for (std::size_t product = 0; product != products_.size(); ++product) {
      for (const task_model* model : family.models) {
        const task_model::figures& figures = model->on[product];
        const bool timed = figures.time_ns.samples() != 0;
        if (!model->used || (!timed && figures.credit_ns < 1)) continue;
        // Credit alone keeps the old stamp, so that it does not displace what another job has measured.
        const std::span<const std::uint64_t> sizes = model->sizes.each();
        learned.times[{name, products_[product], {sizes.begin(), sizes.end()}}] = {
            timed ? stamp_after(figures.updated) : figures.updated,
            std::min(figures.time_ns.value(), largest_figure), std::min(figures.credit_ns, largest_figure)};
      }
      for (const auto& [bytes, figure] : family.energies[product]) {
        if (figure.samples == 0) continue;
        learned.energies[{name, products_[product], bytes}] = {stamp_after(figure.updated), figure.joules};
      }
    }
  }
}

}  // namespace sidus::detail
