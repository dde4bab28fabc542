/* The intrinsics of simt.h on a GPU. */
#pragma once

#include "ops/fmath.c"

INTRINSIC unsigned thread_index(void) {
    return threadIdx.x;
}

INTRINSIC unsigned thread_count(void) {
    return blockDim.x;
}

INTRINSIC unsigned block_x(void) {
    return blockIdx.x;
}

INTRINSIC unsigned block_y(void) {
    return blockIdx.y;
}

INTRINSIC unsigned grid_x(void) {
    return gridDim.x;
}

INTRINSIC void *shared_memory(void) {
    extern __shared__ struct words4 dynamic_shared[];
    return dynamic_shared;
}

INTRINSIC void sync_block(void) {
    __syncthreads();
}

INTRINSIC void sync_warp(void) {
    __syncwarp();
}

INTRINSIC uint32_t shuffle(uint32_t word, unsigned from) {
    return __shfl_sync(0xffffffff, word, (int)from);
}

INTRINSIC uint32_t atomic_add(uint32_t *total, uint32_t n) {
    return atomicAdd(total, n);
}

INTRINSIC void atomic_add_u64(uint64_t *total, uint64_t n) {
    atomicAdd((unsigned long long *)total, n);
}

INTRINSIC unsigned leading_zeros(uint32_t word) {
    return (unsigned)__clz((int)word);
}

INTRINSIC void prefetch(const void *global) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

INTRINSIC uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    return __byte_perm(low, high, selector);
}

/* sm_80 has no plain product of this type, so it adds -0. Subnormal operands count. */
INTRINSIC uint32_t multiply_bf16x2(uint32_t a, uint32_t b) {
    uint32_t product;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(0x80008000));
    return product;
}

INTRINSIC void mma_m16n8k32(uint32_t sums[4], const uint32_t a[4], const uint32_t b[2]) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

INTRINSIC void mma_m16n8k16(uint32_t sums[4], const uint32_t a[2], uint32_t b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.u8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(b));
}

INTRINSIC void mma_bf16(float sums[4], const uint32_t a[4], const uint32_t b[2]) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

INTRINSIC uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

INTRINSIC void copy_async(void *shared, const void *global) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(__cvta_generic_to_global(global))
                 : "memory");
}

INTRINSIC void copy_commit(void) {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

INTRINSIC void copy_wait(unsigned n_open) {
    if (n_open == 0)
        asm volatile("cp.async.wait_group 0;" ::: "memory");
    else if (n_open == 1)
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    else
        asm volatile("cp.async.wait_group 2;" ::: "memory");
}

#if __CUDA_ARCH__ >= 900
#define FROM_SM_90(...) asm volatile(__VA_ARGS__)
#else
#define FROM_SM_90(...) __trap()
#endif

INTRINSIC bool has_tma(void) {
    return __CUDA_ARCH__ >= 900;
}

/* The fence lets TMA see the barrier. */
INTRINSIC void barrier_init(uint64_t *barrier, unsigned n_arrivals) {
    FROM_SM_90("mbarrier.init.shared::cta.b64 [%0], %1;\n\t"
               "fence.proxy.async.shared::cta;" ::"r"(shared_address(barrier)),
               "r"(n_arrivals)
               : "memory");
}

INTRINSIC void barrier_arrive(uint64_t *barrier, unsigned n_bytes) {
    FROM_SM_90(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(n_bytes)
        : "memory");
}

INTRINSIC void barrier_wait(uint64_t *barrier, unsigned phase) {
    uint32_t has_ended = 0;
    while (!has_ended)
        FROM_SM_90("{\n\t.reg .pred ended;\n\t"
                   "mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;\n\t"
                   "selp.b32 %0, 1, 0, ended;\n\t}"
                   : "=r"(has_ended)
                   : "r"(shared_address(barrier)), "r"(phase % 2)
                   : "memory");
}

INTRINSIC void fence_before_bulk(void) {
    FROM_SM_90("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Before PTX 8.6 the target must be in a cluster, which a block by itself is too. On sm_120 that
 * form calls into the driver. */
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define BULK_TARGET "shared::cta"
#else
#define BULK_TARGET "shared::cluster"
#endif

INTRINSIC void copy_bulk(void *shared, const void *global, unsigned n_bytes, uint64_t *barrier) {
    FROM_SM_90("cp.async.bulk." BULK_TARGET ".global.mbarrier::complete_tx::bytes "
               "[%0], [%1], %2, [%3];" ::"r"(shared_address(shared)),
               "l"(__cvta_generic_to_global(global)), "r"(n_bytes), "r"(shared_address(barrier))
               : "memory");
}
