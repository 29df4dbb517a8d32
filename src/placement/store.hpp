#pragma once

// The directory that keeps models across runs.
//
// It takes no lock, and no file in it ever changes. A reader merges all the files, and the newest figure for
// each key wins. A writer reads them too, adds its own figures, renames the result into place under a name of
// its own, and only then removes the files that it read. So whatever is removed lives on in another file, and
// writers that race leave several files, which the next one merges.
//
// The directory is often on a file server, so a job of many ranks leaves it to a few. Rank 0 reads it for a
// cluster, and the writers are the first rank with each kind of hardware and a random sample of the others.

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <sidus/settings.hpp>

#include "placement/records.hpp"

namespace sidus::detail {

/// The stamp for a figure that replaces one with `earlier`, whatever another host's clock said.
[[nodiscard]] SIDUS_INTERNAL stamp stamp_after(stamp earlier);

/// Warns of the first trouble that it meets, and of no more. For one thread at a time.
class SIDUS_INTERNAL model_store {
 public:
  /// Beyond these, the oldest records go. A file that is full of the longest records stays within its limit.
  static constexpr std::size_t most_times = 4096, most_energies = 2048, most_links = 1024;
  static constexpr std::size_t file_limit_bytes = std::size_t{16} << 20;
  /// About this many ranks of a job use the directory, however many it has.
  static constexpr int most_ranks = 4;
  /// Without a cluster to bring them what is stored, this many read it, and the rest learn afresh.
  static constexpr int most_lone_readers = 64;

  /// Touches no file.
  explicit model_store(const settings& wanted);

  /// Empty if there is none.
  [[nodiscard]] const std::filesystem::path& directory() const { return directory_; }
  [[nodiscard]] bool switched_on() const { return switched_on_; }

  /// False if this rank should put off `load`, since a cluster is likely to bring it what is stored.
  [[nodiscard]] static bool has_turn_to_read();
  /// Whether this rank should store what it has learned without being asked. It may be drawn by lot.
  [[nodiscard]] bool has_turn_to_write() const;
  void take_turn_to_write() { writes_ = true; }
  /// What is stored. A rank that has the same directory and `receive`s this does not read it.
  [[nodiscard]] std::string text_for_other_ranks();
  void receive(const std::string& text);

  [[nodiscard]] records load();
  /// Returns why it could not, if so, and leaves that to the caller to report.
  [[nodiscard]] std::optional<std::string> save(const records& learned);
  /// The same for any change to what is stored. Files that Sidus did not name keep what they hold.
  [[nodiscard]] std::optional<std::string> rewrite(const std::function<void(records&)>& change);
  void warn_once(const std::string& trouble);

 private:
  struct contents {
    records merged;
    /// The files that `merged` makes needless, and the damaged ones.
    std::vector<std::filesystem::path> spent;
  };

  [[nodiscard]] records read_stored();
  [[nodiscard]] contents read_all(bool to_replace);
  /// Returns false if the file has gone.
  bool read_file(const std::filesystem::path& file, contents& into, std::size_t& bytes_read);

  bool switched_on_;
  std::filesystem::path directory_;
  bool warned_ = false;
  bool writes_ = false;
  std::optional<records> received_;
};

}  // namespace sidus::detail
