// Any bytes are either refused with `bad_trace`, or give a run that every output can be made from. Each magic
// word starts another file, so `cat DIRECTORY/*.sidus` makes a seed of several ranks.

#include <sstream>

#include "tools/trace/outputs.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sidus::detail;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    std::vector<traces::description> files;
    for (std::size_t begin = 0, end = 0; begin != size; begin = end) {
      end = std::min(input.find(trace_format::magic, begin + 1), size);
      files.push_back(traces::describe({"input", {data + begin, end - begin}}));
    }
    for (std::vector<traces::description>& ranks : traces::group_into_runs(std::move(files))) {
      const traces::traced_run run = traces::read_run(std::move(ranks));
      const traces::analysis found = traces::analyse(run);
      std::ostringstream out;
      traces::write_page(run, found, out);
      traces::write_graph(run, found, {}, out);
      traces::write_graph(run, found, {.everything = true, .as_json = true}, out);
      traces::write_perfetto(run, found, true, out);
    }
  } catch (const traces::bad_trace&) {
    return 0;
  }
  return 0;
}
