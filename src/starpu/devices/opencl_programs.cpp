// Finding, building and keeping OpenCL programs.

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/process.hpp"
#include "starpu/core/session.hpp"

namespace sidus::detail::capi {
namespace {

struct program_file {
  std::filesystem::path path;
  std::string text;
};

std::optional<program_file> read_program_file(const std::filesystem::path& path) {
  std::error_code ignored;
  std::ifstream input(path, std::ios::binary);
  if (!input || !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  return program_file{path, {std::istreambuf_iterator<char>(input), {}}};
}

program_file find_program_source(const char* file) {
  if (auto found = read_program_file(file)) return std::move(*found);
  const char* directory = getenv("STARPU_OPENCL_PROGRAM_DIR");
  if (directory == nullptr)
    throw error(fmt::format("cannot read \"{}\", and STARPU_OPENCL_PROGRAM_DIR is not set", file));
  if (auto found = read_program_file(fmt::format("{}/{}", directory, file))) return std::move(*found);
  throw error(
      fmt::format("cannot read \"{}\", here or in STARPU_OPENCL_PROGRAM_DIR, \"{}\"", file, directory));
}

/// Lets a source include the files beside it.
std::string options_for(const program_file& source, const char* options) {
  const std::string directory = source.path.has_parent_path() ? source.path.parent_path().string() : ".";
  const char* quote = directory.find(' ') != std::string::npos ? "\"" : "";
  return fmt::format("{} -I {}{}{}", options != nullptr ? options : "", quote, directory, quote);
}

void require_opencl_success(cl_int status, const char* call) {
  if (status != CL_SUCCESS) throw error(fmt::format("{}: {}", call, starpu_opencl_error_string(status)));
}

/// Runs one of OpenCL's queries for a string: `query(capacity, buffer, &size)`.
template <class Query>
std::string opencl_text(Query query) {
  std::size_t size = 0;
  if (query(0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  query(size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

struct opencl_target {
  int devid = 0;
  cl_device_id device = nullptr;
  cl_context context = nullptr;
};

std::vector<opencl_target> opencl_targets() {
  if (running == nullptr) throw error("call starpu_init first");
  std::vector<opencl_target> targets;
  for (const worker_entry& entry : running->workers) {
    if (entry.type != STARPU_OPENCL_WORKER) continue;
    if (entry.devid >= STARPU_MAXOPENCLDEVS)
      throw error(
          fmt::format("a program has room for {} devices; lower STARPU_NOPENCL", STARPU_MAXOPENCLDEVS));
    opencl_target& target = targets.emplace_back(opencl_target{entry.devid});
    starpu_opencl_get_device(entry.devid, &target.device);
    starpu_opencl_get_context(entry.devid, &target.context);
  }
  return targets;
}

void build_for(const opencl_target& target, cl_program program, const char* options) {
  const cl_int status = clBuildProgram(program, 1, &target.device, options, nullptr, nullptr);
  if (status == CL_SUCCESS) return;
  const std::string log = opencl_text([&](auto... rest) {
    return clGetProgramBuildInfo(program, target.device, CL_PROGRAM_BUILD_LOG, rest...);
  });
  throw error(fmt::format("the program does not build for OpenCL device {}: {}\n{}", target.devid,
                          starpu_opencl_error_string(status), log));
}

void build_source(const char* source, starpu_opencl_program& program, const char* options) {
  for (const opencl_target& target : opencl_targets()) {
    cl_int status = CL_SUCCESS;
    program.programs[target.devid] = clCreateProgramWithSource(target.context, 1, &source, nullptr, &status);
    require_opencl_success(status, "clCreateProgramWithSource");
    build_for(target, program.programs[target.devid], options);
  }
}

/// The file holds the driver's own binary, so the directory is named after the device and the driver's
/// version.
std::filesystem::path binary_path(const opencl_target& target, const char* file) {
  const char* home = getenv("STARPU_HOME");
  if (home == nullptr) home = getenv("HOME");
  if (home == nullptr) throw error("compiled programs have no place: set STARPU_HOME");
  std::uint32_t identity = 0;
  for (const cl_device_info property : {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION}) {
    const std::string text =
        opencl_text([&](auto... rest) { return clGetDeviceInfo(target.device, property, rest...); });
    identity = starpu_hash_crc32c_string(text.c_str(), identity);
  }
  return std::filesystem::path(home) / ".starpu/opencl" / fmt::format("{:08x}", identity) /
         std::filesystem::path(file).filename();
}

void store_binary(cl_program program, const std::filesystem::path& path) {
  std::size_t size = 0;
  require_opencl_success(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
                         "clGetProgramInfo");
  std::string binary(size, '\0');
  char* bytes = binary.data();
  require_opencl_success(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr),
                         "clGetProgramInfo");

  if (!is_allowed_file_size(size))
    throw error(fmt::format("cannot write \"{}\": it would be larger than ulimit -f allows", path.string()));
  // Other ranks may be reading or writing the same file.
  std::filesystem::create_directories(path.parent_path());
  std::string draft = path.string() + ".XXXXXX";
  if (const int reserved = mkstemp(draft.data()); reserved >= 0) close(reserved);
  std::ofstream output(draft, std::ios::binary);
  output << binary;
  output.close();
  if (!output) throw error(fmt::format("cannot write \"{}\"", draft));
  std::filesystem::rename(draft, path);
}

void load_binary(const opencl_target& target, const char* file, cl_program& program) {
  const std::filesystem::path path = binary_path(target, file);
  const std::optional<program_file> binary = read_program_file(path);
  if (!binary) throw error(fmt::format("cannot read \"{}\"; compile \"{}\" first", path.string(), file));
  const std::size_t size = binary->text.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary->text.data());
  cl_int status = CL_SUCCESS;
  program = clCreateProgramWithBinary(target.context, 1, &target.device, &size, &bytes, nullptr, &status);
  require_opencl_success(status, path.c_str());
  build_for(target, program, nullptr);
}

/// Calls `fill` on an emptied program. If it throws, says why and leaves the program empty.
template <class Fill>
int fill_program(starpu_opencl_program& program, Fill fill, const char* function = __builtin_FUNCTION()) {
  program = {};
  try {
    fill();
    return EXIT_SUCCESS;
  } catch (const std::exception& problem) {
    warn(fmt::format("{}: {}", function, problem.what()));
    starpu_opencl_unload_opencl(&program);
    return EXIT_FAILURE;
  }
}

/// Keeps a program's binaries, and unloads it.
int store_program(starpu_opencl_program built, const char* file,
                  const char* function = __builtin_FUNCTION()) {
  starpu_opencl_program unused;
  const int status = fill_program(
      unused,
      [&] {
        for (const opencl_target& target : opencl_targets())
          store_binary(built.programs[target.devid], binary_path(target, file));
      },
      function);
  starpu_opencl_unload_opencl(&built);
  return status;
}

}  // namespace
}  // namespace sidus::detail::capi

namespace capi = sidus::detail::capi;

int starpu_opencl_load_opencl_from_string(const char* source, starpu_opencl_program* program,
                                          const char* options) {
  return capi::fill_program(*program, [&] { capi::build_source(source, *program, options); });
}

int starpu_opencl_load_opencl_from_file(const char* file, starpu_opencl_program* program,
                                        const char* options) {
  return capi::fill_program(*program, [&] {
    if (capi::opencl_targets().empty()) return;
    const capi::program_file source = capi::find_program_source(file);
    capi::build_source(source.text.c_str(), *program, capi::options_for(source, options).c_str());
  });
}

int starpu_opencl_load_binary_opencl(const char* file, starpu_opencl_program* program) {
  return capi::fill_program(*program, [&] {
    for (const auto& target : capi::opencl_targets())
      capi::load_binary(target, file, program->programs[target.devid]);
  });
}

int starpu_opencl_unload_opencl(starpu_opencl_program* program) {
  for (cl_program built : program->programs) {
    if (built != nullptr) clReleaseProgram(built);
  }
  *program = {};
  return EXIT_SUCCESS;
}

int starpu_opencl_compile_opencl_from_string(const char* source, const char* file, const char* options) {
  starpu_opencl_program built;
  const int status = starpu_opencl_load_opencl_from_string(source, &built, options);
  return status == EXIT_SUCCESS ? capi::store_program(built, file) : status;
}

int starpu_opencl_compile_opencl_from_file(const char* file, const char* options) {
  starpu_opencl_program built;
  const int status = starpu_opencl_load_opencl_from_file(file, &built, options);
  return status == EXIT_SUCCESS ? capi::store_program(built, file) : status;
}

void starpu_opencl_load_program_source(const char* file, char* found_file, char* found_directory,
                                       char* source) {
  const capi::program_file found = capi::guarded([&] { return capi::find_program_source(file); });
  const auto give = [](const std::string& text, char* buffer) {
    memcpy(buffer, text.c_str(), text.size() + 1);
  };
  give(found.path.string(), found_file);
  give(std::filesystem::path(found.path).remove_filename().string(), found_directory);
  give(found.text, source);
}

void starpu_opencl_load_program_source_malloc(const char* file, char** found_file, char** found_directory,
                                              char** source) {
  const capi::program_file found = capi::guarded([&] { return capi::find_program_source(file); });
  *found_file = strdup(found.path.c_str());
  *found_directory = strdup(std::filesystem::path(found.path).remove_filename().c_str());
  *source = strdup(found.text.c_str());
}
