#include "backends/cpu/kernels/vec.h"
#include "opapi/kernels/names.h"

const struct heavy_kernels KERNEL(heavy_kernels) = {
    .isa = VEC_ISA,
    .read = heavy_read,
    .write = heavy_write,
    .round_to_half = heavy_round_to_half,
    .pack_rows = heavy_pack_rows,
    .multiply = heavy_multiply,
    .multiply_strip = heavy_multiply_strip,
    .attend_scratch_bytes = heavy_attend_scratch_bytes,
    .attend = heavy_attend,
};
