/* Adds carries to scanned rows. One serial pass over the rows' last elements gives each part its
 * first carry, so a part can begin anywhere, even if the output replaces the input. */
#include "backends/cpu/kernels/arrays/parts.h"

struct place {
    size_t at;
    struct wide earlier_blocks, carry;
};

struct carry_job {
    const struct op *op;
    struct parts parts;
    struct place starts[MAX_PARTS];
};

ALWAYS_INLINE void add_to_run(enum dtype type, const void *x, size_t first, size_t end,
                              struct wide carry, void *out) {
    for (size_t i = first; i < end; i += VEC_LANES)
        lanes_store_wide(
            type, out, i, end - i,
            lanes_add(type, lanes_load_wide(type, x, i, end - i), lanes_splat(type, carry)));
}

/* Moves on to `end`. `out` may be NULL. */
static void advance(const struct op *op, struct place *place, size_t end, void *out) {
    const struct tensor *x = &op->in[ARRAY_X];
    size_t block_length = op->params.array.block_length, row_length = op->params.array.row_length;
    size_t block = place->at / block_length, block_first = block * block_length;
    size_t row_end = place->at - (place->at - block_first) % row_length;
    while (place->at < end) {
        size_t block_end = block_first + block_length;
        row_end = min_size(row_end + row_length, block_end);
        size_t stop = min_size(row_end, end);
        struct wide last = wide_load(x->type, x->data, stop - 1);
        if (out && x->type == DTYPE_F32)
            add_to_run(DTYPE_F32, x->data, place->at, stop, place->carry, out);
        else if (out)
            add_to_run(DTYPE_I32, x->data, place->at, stop, place->carry, out);
        place->at = stop;
        if (stop == block_end) {
            struct wide sum = wide_load(x->type, op->in[CARRY_SUMS].data, block++);
            place->carry = place->earlier_blocks = wide_add(place->earlier_blocks, sum);
            block_first = block_end;
        } else if (stop == row_end) {
            place->carry = wide_add(last, place->carry);
        }
    }
}

static void run_part(void *context, size_t part, size_t thread UNUSED) {
    const struct carry_job *job = context;
    struct place place = job->starts[part];
    advance(job->op, &place, part_end(&job->parts, part), job->op->out[ARRAY_OUT].data);
}

void kernel_add_carry(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    struct carry_job job;
    job.op = op;
    job.parts = parts_of(pool, array_length(&op->in[ARRAY_X]), 64 << 10, 2);
    struct place place = {0};
    for (size_t part = 0; part < job.parts.count; part++) {
        advance(op, &place, part_first(&job.parts, part), NULL);
        job.starts[part] = place;
    }
    pool_run(pool, job.parts.count, run_part, &job);
}
