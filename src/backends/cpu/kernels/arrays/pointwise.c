/* Gathers, and sums and differences of pairs. */
#include "backends/cpu/kernels/arrays/parts.h"

#include <stdatomic.h>

enum {
    TAKE_RUN = 1024 /* stays in the first cache from its check to its arithmetic */
};

enum arithmetic {
    ADD,
    SUBTRACT,
    MULTIPLY
};

ALWAYS_INLINE void combine_typed(enum dtype type, enum arithmetic arithmetic, const void *a,
                                 const void *b, size_t first, size_t end, void *out) {
    for (size_t i = first; i < end; i += VEC_LANES) {
        vec_i32 left = lanes_load_wide(type, a, i, end - i);
        vec_i32 right = lanes_load_wide(type, b, i, end - i);
        lanes_store_wide(type, out, i, end - i,
                         arithmetic == ADD        ? lanes_add(type, left, right)
                         : arithmetic == SUBTRACT ? lanes_subtract(type, left, right)
                                                  : lanes_multiply(type, left, right));
    }
}

static void combine(const struct tensor *a, enum arithmetic arithmetic, const void *b, size_t first,
                    size_t end, void *out) {
    FOR_KEY_TYPE(a->type, combine_typed, arithmetic, a->data, b, first, end, out)
}

static void run_pairs(void *context, size_t part, size_t thread UNUSED) {
    const struct parts_job *job = context;
    const struct op *op = job->op;
    combine(&op->in[ARRAY_X], array_has(op, ARRAY_SUBTRACTS) ? SUBTRACT : ADD,
            op->in[PAIR_SECOND].data, part_first(&job->parts, part), part_end(&job->parts, part),
            op->out[ARRAY_OUT].data);
}

void kernel_pairwise(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    struct parts_job job = {op, parts_of(pool, array_length(&op->in[ARRAY_X]), 64 << 10, 4)};
    pool_run(pool, job.parts.count, run_pairs, &job);
}

struct take_job {
    const struct op *op;
    struct parts parts;
    atomic_bool has_bad_index;
};

ALWAYS_INLINE void fetch(enum dtype type, const struct op *op, size_t first, size_t end) {
    const void *x = op->in[ARRAY_X].data;
    const uint32_t *indices = op->in[TAKE_INDICES].data;
    void *out = op->out[ARRAY_OUT].data;
    if (!array_has(op, ARRAY_ONE_BASED)) {
        for (size_t j = first; j < end; j++)
            element_set_bits(type, out, j, element_bits(type, x, indices[j]));
        return;
    }
    for (size_t j = first; j < end; j++)
        element_set_bits(type, out, j, indices[j] ? element_bits(type, x, indices[j] - 1) : 0);
}

static void run_takes(void *context, size_t part, size_t thread UNUSED) {
    struct take_job *job = context;
    const struct op *op = job->op;
    void *out = op->out[ARRAY_OUT].data;
    size_t bound = array_length(&op->in[ARRAY_X]) + array_has(op, ARRAY_ONE_BASED);
    size_t part_stop = part_end(&job->parts, part);
    for (size_t first = part_first(&job->parts, part); first < part_stop; first += TAKE_RUN) {
        size_t end = min_size(part_stop, first + TAKE_RUN);
        if (!lanes_are_below(op->in[TAKE_INDICES].data, first, end, bound)) {
            atomic_store(&job->has_bad_index, true);
            return;
        }
        if (element_bytes(op->in[ARRAY_X].type) == 2)
            fetch(DTYPE_I16, op, first, end);
        else
            fetch(DTYPE_I32, op, first, end);
        if (tensor_exists(&op->in[TAKE_OPERANDS]))
            combine(&op->in[TAKE_OPERANDS], array_has(op, ARRAY_SUBTRACTS) ? SUBTRACT : MULTIPLY,
                    out, first, end, out);
    }
}

void kernel_take(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    struct take_job job = {op, parts_of(pool, array_length(&op->in[TAKE_INDICES]), 16 << 10, 4)};
    pool_run(pool, job.parts.count, run_takes, &job);
    array_report(op, atomic_load(&job.has_bad_index));
}
