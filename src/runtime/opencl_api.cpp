// The part of <sidus/opencl.hpp> that needs no OpenCL.

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include <sidus/opencl.hpp>

namespace sidus {

opencl_program::opencl_program(detail::opencl_source source)
    : source_(std::make_shared<const detail::opencl_source>(std::move(source))) {}

opencl_program opencl_program::from_string(std::string source, std::string options) {
  return opencl_program({"the OpenCL source", std::move(source), std::move(options)});
}

opencl_program opencl_program::from_file(const std::string& path, std::string options) {
  const auto close = [](std::FILE* opened) { std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  std::string text;
  for (char block[4096]; file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0;) {
    text.append(block, std::fread(block, 1, sizeof block, file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw error(fmt::format("cannot read the OpenCL source \"{}\": {}", path,
                            std::generic_category().message(errno)));
  }
  return opencl_program({fmt::format("\"{}\"", path), std::move(text), std::move(options)});
}

}  // namespace sidus
