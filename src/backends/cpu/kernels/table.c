#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec.h"
#include "backends/cpu/packed.h"

const struct cpu_kernels
    KERNEL_EXPAND(cpu_kernels, KERNEL_SET) =
        {
            .isa = VEC_ISA,
            .register_lanes = VEC_REGISTER_BYTES / sizeof(float),
            .ops =
                {
                    [OP_EMBED] = {packed_embed},
                    [OP_ADD] = {kernel_add},
                    [OP_MULTIPLY] = {kernel_multiply},
                    [OP_ACTIVATE] = {kernel_activate},
                    [OP_SCALE] = {kernel_scale},
                    [OP_NORM] = {kernel_norm},
                    [OP_MATMUL] = {.run = kernel_matmul,
                                   .workspace_bytes = kernel_matmul_workspace},
                    [OP_ROPE] = {kernel_rope},
                    [OP_KV_APPEND] = {kernel_kv_append},
                    [OP_ATTENTION] = {.run = kernel_attention,
                                      .workspace_bytes = kernel_attention_workspace},
                    [OP_SAMPLE] = {kernel_sample},
                    [OP_ROUTE] = {kernel_route},
                    [OP_GROUPED_MATMUL] = {.run = kernel_grouped_matmul, kernel_grouped_workspace},
                    [OP_COMBINE] = {kernel_combine},
                    [OP_LATENT_ATTENTION] = {.run = kernel_latent_attention,
                                             kernel_latent_workspace},
                    [OP_INDEX] = {.run = kernel_index, kernel_index_workspace},
                    [OP_DELTA] = {.run = kernel_delta, kernel_delta_workspace},
                    [OP_SCAN] = {.run = kernel_scan},
                    [OP_BLOCK_SUM] = {.run = kernel_block_sum},
                    [OP_ADD_CARRY] = {.run = kernel_add_carry},
                    [OP_SEGMENT_SCAN] = {.run = kernel_segment_scan},
                    [OP_SEGMENT_DOT] = {.run = kernel_segment_dot, kernel_segment_dot_workspace},
                    [OP_TAKE] = {.run = kernel_take},
                    [OP_SELECT] = {.run = kernel_select},
                    [OP_SORT] = {.run = kernel_order, kernel_order_workspace},
                    [OP_TOP_K] = {.run = kernel_order, kernel_order_workspace},
                    [OP_HISTOGRAM] = {.run = kernel_histogram, kernel_histogram_workspace},
                    [OP_SEARCH] = {.run = kernel_search},
                    [OP_TRI_INVERSE] = {.run = kernel_tri_inverse, kernel_tri_inverse_workspace},
                    [OP_PAIRWISE] = {.run = kernel_pairwise},
                },
            .blocks = {kernel_block_dot, kernel_block_copy, kernel_scan_floats},
};
