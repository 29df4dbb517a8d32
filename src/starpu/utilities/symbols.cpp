#include "starpu/utilities/symbols.hpp"

#include <cxxabi.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

namespace sidus::detail::capi {
namespace {

struct loaded_address {
  std::uintptr_t in_memory;
  std::uintptr_t in_file = 0;
  std::string file{};
};

int find_loaded_file(dl_phdr_info* object, std::size_t /*size*/, void* argument) {
  auto& wanted = *static_cast<loaded_address*>(argument);
  wanted.in_file = wanted.in_memory - object->dlpi_addr;
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || wanted.in_file - segment.p_vaddr >= segment.p_memsz) continue;
    wanted.file = *object->dlpi_name != '\0' ? object->dlpi_name : "/proc/self/exe";
    return 1;
  }
  return 0;
}

class elf_file {
 public:
  explicit elf_file(const std::string& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  ~elf_file() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  elf_file(const elf_file&) = delete;
  elf_file& operator=(const elf_file&) = delete;

  /// Empty if they cannot all be read, or are too many to be worth it.
  template <class Item>
  [[nodiscard]] std::vector<Item> read(std::size_t offset, std::size_t bytes) const {
    constexpr std::size_t most_bytes = std::size_t{32} << 20;
    std::vector<Item> items(bytes <= most_bytes ? bytes / sizeof(Item) : 0);
    const std::size_t wanted = items.size() * sizeof(Item);
    if (wanted != 0 &&
        pread(descriptor_, items.data(), wanted, static_cast<off_t>(offset)) != static_cast<ssize_t>(wanted))
      items.clear();
    return items;
  }

 private:
  int descriptor_;
};

std::string unqualified(const char* symbol) {
  if (std::strncmp(symbol, "_Z", 2) != 0) return symbol;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), &std::free);
  std::string name = demangled ? demangled.get() : "";
  if (name.find_first_of("<{") != std::string::npos) return {};
  name.resize(std::min(name.rfind('('), name.size()));
  return name.substr(name.rfind(':') + 1);
}

}  // namespace

function_symbol symbol_of(const void* function) {
  loaded_address address{reinterpret_cast<std::uintptr_t>(function)};
  if (dl_iterate_phdr(&find_loaded_file, &address) == 0) return {};
  const elf_file file(address.file);
  const auto header = file.read<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr)));
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0) return {};
  const auto sections = file.read<ElfW(Shdr)>(header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr)));
  for (const ElfW(Shdr) & table : sections) {
    if ((table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) || table.sh_link >= sections.size())
      continue;
    auto symbols = file.read<ElfW(Sym)>(table.sh_offset, table.sh_size);
    auto names = file.read<char>(sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size);
    std::erase_if(symbols, [&](const ElfW(Sym) & each) {
      return ELF64_ST_TYPE(each.st_info) != STT_FUNC || each.st_name >= names.size();
    });
    names.push_back('\0');
    const auto found = std::ranges::find(symbols, address.in_file, &ElfW(Sym)::st_value);
    if (found == symbols.end()) continue;
    const char* name = &names[found->st_name];
    const auto is_namesake = [&](const ElfW(Sym) & each) {
      return std::strcmp(&names[each.st_name], name) == 0;
    };
    return {unqualified(name), std::ranges::count_if(symbols, is_namesake) > 1};
  }
  return {};
}

}  // namespace sidus::detail::capi
