/* names: what the files of this folder call in each other. The build defines KERNEL_SET for each
 * compilation, and it ends every name here, so that the compilations can be linked together.
 * A set may take its matmul from MATMUL_SET, or all else from COMMON_SET. */
#pragma once

#include "backends/cpu/kernels.h"
#include "ops/arrays/arrays.h"

#ifndef COMMON_SET
#define COMMON_SET KERNEL_SET
#endif
#ifndef MATMUL_SET
#define MATMUL_SET KERNEL_SET
#endif

#define KERNEL_JOIN(name, set) name##_##set
#define KERNEL_EXPAND(name, set) KERNEL_JOIN(name, set)
#define KERNEL(name) KERNEL_EXPAND(name, COMMON_SET)
#define MATMUL_KERNEL(name) KERNEL_EXPAND(name, MATMUL_SET)

#define kernel_add KERNEL(kernel_add)
#define kernel_multiply KERNEL(kernel_multiply)
#define kernel_activate KERNEL(kernel_activate)
#define kernel_scale KERNEL(kernel_scale)
#define kernel_norm KERNEL(kernel_norm)
#define kernel_rope KERNEL(kernel_rope)
#define kernel_kv_append KERNEL(kernel_kv_append)
#define kernel_route KERNEL(kernel_route)
#define kernel_combine KERNEL(kernel_combine)
#define kernel_latent_attention KERNEL(kernel_latent_attention)
#define kernel_latent_workspace KERNEL(kernel_latent_workspace)
#define kernel_index KERNEL(kernel_index)
#define kernel_index_workspace KERNEL(kernel_index_workspace)
#define kernel_delta KERNEL(kernel_delta)
#define kernel_delta_workspace KERNEL(kernel_delta_workspace)
#define kernel_grouped_matmul MATMUL_KERNEL(kernel_grouped_matmul)
#define kernel_grouped_workspace MATMUL_KERNEL(kernel_grouped_workspace)
#define matmul_strip MATMUL_KERNEL(matmul_strip)
#define kernel_sample KERNEL(kernel_sample)
#define kernel_matmul MATMUL_KERNEL(kernel_matmul)
#define kernel_matmul_workspace MATMUL_KERNEL(kernel_matmul_workspace)
#define kernel_attention KERNEL(kernel_attention)
#define kernel_attention_workspace KERNEL(kernel_attention_workspace)
#define kernel_scan KERNEL(kernel_scan)
#define kernel_block_sum KERNEL(kernel_block_sum)
#define kernel_add_carry KERNEL(kernel_add_carry)
#define kernel_segment_scan KERNEL(kernel_segment_scan)
#define kernel_segment_dot KERNEL(kernel_segment_dot)
#define kernel_take KERNEL(kernel_take)
#define kernel_select KERNEL(kernel_select)
#define kernel_order KERNEL(kernel_order)
#define kernel_histogram KERNEL(kernel_histogram)
#define kernel_search KERNEL(kernel_search)
#define kernel_tri_inverse KERNEL(kernel_tri_inverse)
#define kernel_pairwise KERNEL(kernel_pairwise)
#define kernel_segment_dot_workspace KERNEL(kernel_segment_dot_workspace)
#define kernel_order_workspace KERNEL(kernel_order_workspace)
#define kernel_histogram_workspace KERNEL(kernel_histogram_workspace)
#define kernel_tri_inverse_workspace KERNEL(kernel_tri_inverse_workspace)
#define kernel_scan_floats KERNEL(kernel_scan_floats)
#define kernel_block_dot KERNEL(kernel_block_dot)
#define kernel_block_copy KERNEL(kernel_block_copy)
#define kernel_order_row KERNEL(kernel_order_row)
#define radix_counter_bytes KERNEL(radix_counter_bytes)
#define radix_sort_records KERNEL(radix_sort_records)
#define radix_sort_row KERNEL(radix_sort_row)
#define radix_sort_by_counting KERNEL(radix_sort_by_counting)
#define radix_emit KERNEL(radix_emit)
#define tile_kernels MATMUL_KERNEL(tile_kernels)
#define attend_tile KERNEL(attend_tile)

op_range_fn kernel_add, kernel_multiply, kernel_activate, kernel_scale, kernel_norm, kernel_rope,
    kernel_kv_append, kernel_sample, kernel_route, kernel_combine;

cpu_run_fn kernel_matmul, kernel_attention, kernel_scan, kernel_block_sum, kernel_add_carry,
    kernel_segment_scan, kernel_segment_dot, kernel_take, kernel_select, kernel_order,
    kernel_histogram, kernel_search, kernel_tri_inverse, kernel_pairwise, kernel_grouped_matmul,
    kernel_latent_attention, kernel_index, kernel_delta;
cpu_workspace_fn kernel_matmul_workspace, kernel_attention_workspace, kernel_segment_dot_workspace,
    kernel_order_workspace, kernel_histogram_workspace, kernel_tri_inverse_workspace,
    kernel_grouped_workspace, kernel_latent_workspace, kernel_index_workspace,
    kernel_delta_workspace;

/* These work on the calling thread alone. */
block_dot_fn kernel_block_dot;
block_copy_fn kernel_block_copy;
scan_floats_fn kernel_scan_floats;
order_fn kernel_order_row;
