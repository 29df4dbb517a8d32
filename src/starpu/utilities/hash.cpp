#include <starpu.h>

#include <array>

namespace {

constexpr std::array<uint32_t, 256> castagnoli_table = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t remainder = byte << 24;
    for (int bit = 0; bit < 8; ++bit) remainder = (remainder << 1) ^ ((remainder >> 31) * 0x1EDC6F41U);
    table[byte] = remainder;
  }
  return table;
}();

}  // namespace

uint32_t starpu_hash_crc32c_be_n(const void* input, size_t bytes, uint32_t crc) {
  const auto* data = static_cast<const unsigned char*>(input);
  for (size_t i = 0; i < bytes; ++i) crc = (crc << 8) ^ castagnoli_table[(crc >> 24) ^ data[i]];
  return crc;
}

uint32_t starpu_hash_crc32c_be(uint32_t input, uint32_t crc) {
  return starpu_hash_crc32c_be_n(&input, sizeof input, crc);
}
uint32_t starpu_hash_crc32c_be_ptr(void* input, uint32_t crc) {
  return starpu_hash_crc32c_be_n(&input, sizeof input, crc);
}
uint32_t starpu_hash_crc32c_string(const char* text, uint32_t crc) {
  return starpu_hash_crc32c_be_n(text, strlen(text), crc);
}
