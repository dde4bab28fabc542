/* names: what the files of this folder call in each other. As in the CPU back end, KERNEL_SET ends
 * every name, so that the compilations can be linked together. */
#pragma once

#include "backends/cpu/kernels/names.h"
#include "opapi/heavy/kernels.h"

#define heavy_read KERNEL(heavy_read)
#define heavy_write KERNEL(heavy_write)
#define heavy_round_to_half KERNEL(heavy_round_to_half)
#define heavy_pack_rows KERNEL(heavy_pack_rows)
#define heavy_multiply KERNEL(heavy_multiply)
#define heavy_multiply_strip KERNEL(heavy_multiply_strip)
#define heavy_attend_scratch_bytes KERNEL(heavy_attend_scratch_bytes)
#define heavy_attend KERNEL(heavy_attend)

void heavy_read(const struct grid *from, int64_t index, int64_t stride, size_t n, float *to);
void heavy_write(const struct grid *to, int64_t index, int64_t stride, size_t n, const float *from);
void heavy_round_to_half(float *values, size_t n);

void heavy_pack_rows(const struct product *product, const struct grid *x, float *packed);
void heavy_multiply(const struct product *product, const float *packed, size_t first_column,
                    float *scratch);
void heavy_multiply_strip(const struct product *product, const float *packed, size_t first_column,
                          size_t n_columns, float *scratch);

size_t heavy_attend_scratch_bytes(const struct attention *attention);
bool heavy_attend(const struct attention *attention, const struct attention_tile *tile,
                  void *scratch, int32_t *bad_block);
