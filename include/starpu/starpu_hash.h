/* CRC-32C, most significant bit first, continuing from `crc`. Footprints are built with it. */
#include <starpu.h>

#ifndef SIDUS_STARPU_HASH_H
#define SIDUS_STARPU_HASH_H

SIDUS_BEGIN_C_API

uint32_t starpu_hash_crc32c_be_n(const void* input, size_t bytes, uint32_t crc);
uint32_t starpu_hash_crc32c_be(uint32_t input, uint32_t crc);
uint32_t starpu_hash_crc32c_be_ptr(void* input, uint32_t crc);
uint32_t starpu_hash_crc32c_string(const char* text, uint32_t crc);

SIDUS_END_C_API

#endif
