// Every library is built with this file, and with TLS descriptors in place of the initial-exec model.
//
// Initial-exec variables need room in each thread's static block, so a library that has one cannot be loaded
// once others have used that room up, as large Python packages do. A descriptor is a call that costs almost
// as little while there is room, and that falls back to a block from the heap.
//
// That call must keep every register. But on x86-64 before glibc 2.40 (its bug 31372), allocating a thread's
// block overwrites vector registers. So the descriptors that have fallen back get a wrapper that saves them.

#ifdef __x86_64__

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>

extern "C" {
/// The loader's function for a descriptor that has fallen back.
[[gnu::visibility("hidden"), gnu::used]] void (*tls_loaders_resolver)() = nullptr;
[[gnu::visibility("hidden")]] void tls_saving_resolver();
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker defines it.
[[gnu::visibility("hidden")]] extern const Elf64_Ehdr __ehdr_start;
}

// The vector registers that this build's code may use: the instruction that moves one, their name and number.
#if defined(__AVX512F__)
#define SIDUS_VECTORS "vmovaps, zmm, 32"
#elif defined(__AVX__)
#define SIDUS_VECTORS "vmovaps, ymm, 16"
#else
#define SIDUS_VECTORS "movaps, xmm, 16"
#endif

asm(R"(
.macro move_vectors saves, move, prefix, count
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    .if \n >= \count
    .elseif \saves
      \move %\prefix\n, 64*\n(%rsp)
    .else
      \move 64*\n(%rsp), %\prefix\n
    .endif
  .endr
.endm
.pushsection .text
.globl tls_saving_resolver
.hidden tls_saving_resolver
tls_saving_resolver:
  endbr64
  push %rbp
  mov %rsp, %rbp
  sub $2048, %rsp
  and $-64, %rsp
  move_vectors 1, )" SIDUS_VECTORS R"(
  call *tls_loaders_resolver(%rip)
  move_vectors 0, )" SIDUS_VECTORS R"(
  leave
  ret
.popsection
)");

namespace sidus::detail {
namespace {

struct tls_descriptor {
  void (*resolver)();
  /// In the static block, the variable's offset from the thread pointer, which is negative. Otherwise the
  /// address of the loader's record.
  std::intptr_t argument;
};

/// This library's relocations of one table. The loader has made its address absolute.
std::span<const Elf64_Rela> relocations(Elf64_Sxword address_tag, Elf64_Sxword bytes_tag) {
  const Elf64_Rela* first = nullptr;
  std::size_t count = 0;
  for (const Elf64_Dyn* entry = _DYNAMIC; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == address_tag) first = reinterpret_cast<const Elf64_Rela*>(entry->d_un.d_ptr);
    if (entry->d_tag == bytes_tag) count = entry->d_un.d_val / sizeof(Elf64_Rela);
  }
  return {first, count};
}

/// Changes the pages that the loader has made read-only after relocating them.
void protect_relocated_pages(std::uintptr_t base, int rights) {
  const auto page_mask = ~static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE) - 1);
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(base + __ehdr_start.e_phoff), __ehdr_start.e_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const std::uintptr_t start = (base + segment.p_vaddr) & page_mask;
    const std::uintptr_t end = (base + segment.p_vaddr + segment.p_memsz) & page_mask;
    mprotect(reinterpret_cast<void*>(start), end - start, rights);
  }
}

/// Runs before the library's other constructors.
[[gnu::constructor(101)]] void wrap_tls_descriptors() {
  const auto base = reinterpret_cast<std::uintptr_t>(&__ehdr_start);
  for (const auto table : {relocations(DT_RELA, DT_RELASZ), relocations(DT_JMPREL, DT_PLTRELSZ)}) {
    for (const Elf64_Rela& each : table) {
      if (ELF64_R_TYPE(each.r_info) != R_X86_64_TLSDESC) continue;
      auto& descriptor = *reinterpret_cast<tls_descriptor*>(base + each.r_offset);
      if (descriptor.argument <= 0 || descriptor.resolver == &tls_saving_resolver) continue;
      if (tls_loaders_resolver == nullptr) protect_relocated_pages(base, PROT_READ | PROT_WRITE);
      tls_loaders_resolver = descriptor.resolver;
      descriptor.resolver = &tls_saving_resolver;
    }
  }
  if (tls_loaders_resolver != nullptr) protect_relocated_pages(base, PROT_READ);
}

}  // namespace
}  // namespace sidus::detail

#endif
