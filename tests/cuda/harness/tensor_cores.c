/* `mma`, with each element where the PTX manual's "Matrix Fragments" sections put it. Their names
 * are kept, and nothing is shared with the kernels' layout.h. */
#include "backends/cuda/kernels/simt.h"
#include "cuda/harness/harness.h"

enum {
    M = 16,
    N = 8
};

static unsigned c_row(unsigned lane, unsigned i) {
    return (lane >> 2) + (i < 2 ? 0 : 8);
}

static unsigned c_column(unsigned lane, unsigned i) {
    return lane % 4 * 2 + (i & 1);
}

/* With k = 16, a lane has only the first half of its elements. */
ALWAYS_INLINE void multiply_integers(struct lane_operands lanes[WARP], unsigned k) {
    int16_t a[M][32], b[N][32];
    for (unsigned lane = 0; lane < WARP; lane++) {
        unsigned group_id = lane >> 2, thread_in_group = lane % 4;
        for (unsigned i = 0; i < k / 2; i++) {
            unsigned row = i < 4 || (i >= 8 && i < 12) ? group_id : group_id + 8;
            a[row][thread_in_group * 4 + (i & 3) + (i < 8 ? 0 : 16)] =
                ((const uint8_t *)lanes[lane].a)[i];
        }
        for (unsigned i = 0; i < k / 4; i++)
            b[group_id][thread_in_group * 4 + (i & 3) + (i < 4 ? 0 : 16)] =
                (int16_t)((const int8_t *)lanes[lane].b)[i];
    }
    for (unsigned lane = 0; lane < WARP; lane++) {
        for (unsigned i = 0; i < 4; i++) {
            int32_t sum = 0;
            for (unsigned j = 0; j < k; j++)
                sum += a[c_row(lane, i)][j] * b[c_column(lane, i)][j];
            lanes[lane].sums[i] += (uint32_t)sum;
        }
    }
}

static void multiply_k32(struct lane_operands lanes[WARP]) {
    multiply_integers(lanes, 32);
}

static void multiply_k16(struct lane_operands lanes[WARP]) {
    multiply_integers(lanes, 16);
}

static double bf16_element(const uint32_t *registers, unsigned i) {
    return bf16_to_f32((uint16_t)(registers[i / 2] >> 16 * (i % 2)));
}

/* The manual leaves order and rounding open. This truncates, as chips have been measured to do, so
 * that no test can rely on the CPU's bits. */
static void multiply_bf16(struct lane_operands lanes[WARP]) {
    double a[M][16], b[N][16];
    for (unsigned lane = 0; lane < WARP; lane++) {
        unsigned group_id = lane >> 2, thread_in_group = lane % 4;
        for (unsigned i = 0; i < 8; i++) {
            unsigned row = i < 2 || (i >= 4 && i < 6) ? group_id : group_id + 8;
            a[row][thread_in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] =
                bf16_element(lanes[lane].a, i);
        }
        for (unsigned i = 0; i < 4; i++)
            b[group_id][thread_in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)] =
                bf16_element(lanes[lane].b, i);
    }
    for (unsigned lane = 0; lane < WARP; lane++) {
        for (unsigned i = 0; i < 4; i++) {
            double sum = f32_from_bits(lanes[lane].sums[i]);
            for (unsigned j = 0; j < 16; j++)
                sum += a[c_row(lane, i)][j] * b[c_column(lane, i)][j];
            float nearest = (float)sum;
            lanes[lane].sums[i] = f32_bits(nearest) - (fabsf(nearest) > fabs(sum));
        }
    }
}

static void multiply(warp_fn *operation, void *sums, const uint32_t *a, const uint32_t *b,
                     size_t n_b) {
    struct lane_operands *own = own_operands();
    memcpy(own->sums, sums, sizeof own->sums);
    memcpy(own->a, a, 2 * n_b * sizeof *a);
    memcpy(own->b, b, n_b * sizeof *b);
    join_warp(operation);
    memcpy(sums, own->sums, sizeof own->sums);
}

void mma_m16n8k32(uint32_t sums[4], const uint32_t a[4], const uint32_t b[2]) {
    multiply(multiply_k32, sums, a, b, 2);
}

void mma_m16n8k16(uint32_t sums[4], const uint32_t a[2], uint32_t b) {
    multiply(multiply_k16, sums, a, &b, 1);
}

void mma_bf16(float sums[4], const uint32_t a[4], const uint32_t b[2]) {
    multiply(multiply_bf16, sums, a, b, 2);
}

uint32_t multiply_bf16x2(uint32_t a, uint32_t b) {
    uint32_t product = 0;
    for (unsigned i = 0; i < 2; i++)
        product |= (uint32_t)bf16_from_f32((float)(bf16_element(&a, i) * bf16_element(&b, i)))
                   << 16 * i;
    return product;
}
