/* kernels: what one compilation of kernels/ exports. That folder is compiled once for each
 * instruction set, over that set's vector header. Its kernels take weights as packed.h lays them.
 */
#pragma once

#include "base/pool.h"
#include "ops/block.h"
#include "ops/op.h"

typedef void cpu_run_fn(const struct op *op, struct pool *pool, void *workspace);
typedef size_t cpu_workspace_fn(const struct op *op, size_t n_threads);

/* Either `range`, which stands in for the definition and gets the same items and scratch, or `run`,
 * which spreads the work itself. With neither, the definition is used. */
struct cpu_kernel {
    op_range_fn *range;
    cpu_run_fn *run;
    cpu_workspace_fn *workspace_bytes; /* of `run`; NULL: none */
};

struct cpu_kernels {
    const char *isa;
    size_t register_lanes; /* of f32 */
    struct cpu_kernel ops[OP_KIND_COUNT];
    struct block_routines blocks;
};

extern const struct cpu_kernels cpu_kernels_avx2, cpu_kernels_avx_vnni, cpu_kernels_avx512,
    cpu_kernels_avx512_vnni, cpu_kernels_avx512_bf16, cpu_kernels_neon, cpu_kernels_neon_dotprod;
