#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec.h"
#include "backends/cpu/packed.h"

const struct cpu_kernels KERNEL(cpu_kernels) = {
    .isa = VEC_ISA,
    .ops =
        {
            [OP_EMBED] = {packed_embed},
            [OP_ADD] = {kernel_add},
            [OP_MULTIPLY] = {kernel_multiply},
            [OP_ACTIVATE] = {kernel_activate},
            [OP_NORM] = {kernel_norm},
            [OP_MATMUL] = {.run = kernel_matmul, .workspace_bytes = kernel_matmul_workspace},
            [OP_ROPE] = {kernel_rope},
            [OP_KV_APPEND] = {kernel_kv_append},
            [OP_ATTENTION] = {.run = kernel_attention,
                              .workspace_bytes = kernel_attention_workspace},
            [OP_SAMPLE] = {kernel_sample},
        },
};
