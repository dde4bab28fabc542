/* names: what the files of this folder call in each other. The build defines KERNEL_SET for each
 * compilation, and it ends every name here, so that the compilations can be linked together. */
#pragma once

#include "backends/cpu/kernels.h"

#define KERNEL_JOIN(name, set) name##_##set
#define KERNEL_EXPAND(name, set) KERNEL_JOIN(name, set)
#define KERNEL(name) KERNEL_EXPAND(name, KERNEL_SET)

#define kernel_add KERNEL(kernel_add)
#define kernel_multiply KERNEL(kernel_multiply)
#define kernel_activate KERNEL(kernel_activate)
#define kernel_norm KERNEL(kernel_norm)
#define kernel_rope KERNEL(kernel_rope)
#define kernel_kv_append KERNEL(kernel_kv_append)
#define kernel_sample KERNEL(kernel_sample)
#define kernel_matmul KERNEL(kernel_matmul)
#define kernel_matmul_workspace KERNEL(kernel_matmul_workspace)
#define kernel_attention KERNEL(kernel_attention)
#define kernel_attention_workspace KERNEL(kernel_attention_workspace)
#define tile_kernels KERNEL(tile_kernels)
#define attend_tile KERNEL(attend_tile)

op_range_fn kernel_add, kernel_multiply, kernel_activate, kernel_norm, kernel_rope,
    kernel_kv_append, kernel_sample;

void kernel_matmul(const struct op *op, struct pool *pool, void *workspace);
size_t kernel_matmul_workspace(const struct op *op, size_t n_threads);

void kernel_attention(const struct op *op, struct pool *pool, void *workspace);
size_t kernel_attention_workspace(const struct op *op, size_t n_threads);
