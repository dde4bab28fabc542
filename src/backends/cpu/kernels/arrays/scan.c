/* Scans and block sums. A long row goes to the threads in rounds that fit their caches: they first
 * find the totals of their blocks, and once those are chained, they read the blocks again. */
#include "backends/cpu/kernels/arrays/parts.h"

enum {
    SHORTEST_PART = 32 << 10,
    SLICE_BLOCKS = 32, /* what a thread takes of one round */
    MAX_SLICES = 64,
    /* Outputs larger than this would only push the input out of the caches. */
    STREAMING_LENGTH = 6 << 20
};

enum output {
    NO_OUTPUT,
    STORED,
    STREAMED
};

/* Scans up to one block. Returns its total, in every lane. Lanes without an addend add zero, which
 * can change only the sign of a zero, and `groups` erases that in any case. */
ALWAYS_INLINE vec_i32 scan_block(enum dtype type, enum output output, const void *x, size_t first,
                                 size_t end, vec_i32 blocks, void *out) {
    vec_i32 groups = vec_i32_splat(0);
    for (size_t at = first; at < end; at += SCAN_GROUP) {
        vec_i32 t = lanes_load_wide(type, x, at, end - at);
        t = lanes_add(type, t, vec_left_totals(t, 1));
        t = lanes_add(type, t, vec_left_totals(t, 2));
        t = lanes_add(type, t, vec_left_totals(t, 4));
        t = lanes_add(type, t, vec_left_totals(t, 8));
        vec_i32 sums = lanes_add(type, blocks, lanes_add(type, groups, t));
        if (output == STREAMED && end - at >= SCAN_GROUP)
            vec_stream((int32_t *)out + at, sums);
        else if (output != NO_OUTPUT)
            lanes_store_wide(DTYPE_I32, out, at, end - at, sums);
        groups = lanes_add(type, groups, vec_last(t));
    }
    return groups;
}

/* A run of blocks. */
struct stretch {
    enum dtype type;
    const void *x;
    size_t first, end;
    void *out; /* may be NULL */
    bool is_streamed;
    struct wide *totals; /* of each block; may be NULL */
};

ALWAYS_INLINE void scan_typed(enum dtype type, const struct stretch *stretch, struct wide *carry) {
    const struct stretch s = *stretch;
    vec_i32 blocks = lanes_splat(type, *carry);
    for (size_t at = s.first, block = 0; at < s.end; at += SCAN_BLOCK, block++) {
        size_t end = min_size(s.end, at + SCAN_BLOCK);
        vec_i32 total = !s.out ? scan_block(type, NO_OUTPUT, s.x, at, end, blocks, NULL)
                               : scan_block(type, s.is_streamed ? STREAMED : STORED, s.x, at, end,
                                            blocks, s.out);
        blocks = lanes_add(type, blocks, total);
        if (s.totals)
            s.totals[block] = lanes_first(type, total);
    }
    if (s.is_streamed)
        vec_end_streaming();
    *carry = lanes_first(type, blocks);
}

/* Returns the last output. */
static struct wide scan_stretch(const struct stretch *stretch, struct wide carry) {
    FOR_ANY_TYPE(stretch->type, scan_typed, stretch, &carry)
    return carry;
}

void kernel_scan_floats(const float *x, size_t n, float *sums) {
    scan_stretch(&(struct stretch){DTYPE_F32, x, 0, n, sums}, (struct wide){0});
}

/* A round writes the slices whose totals the last one found, and finds those of the next slices. */
struct rounds {
    struct stretch row;
    size_t n_slices;
    size_t to_write, to_total; /* where those slices begin */
    struct wide carries[MAX_SLICES];
    struct wide totals[MAX_SLICES][SLICE_BLOCKS];
};

static struct stretch find_slice(const struct rounds *rounds, size_t round_first, size_t slice) {
    struct stretch part = rounds->row;
    part.first = min_size(part.end, round_first + slice * SLICE_BLOCKS * SCAN_BLOCK);
    part.end = min_size(part.end, part.first + SLICE_BLOCKS * SCAN_BLOCK);
    return part;
}

static void run_slice(void *context, size_t slice, size_t thread UNUSED) {
    struct rounds *rounds = context;
    struct stretch part = find_slice(rounds, rounds->to_write, slice);
    if (part.out)
        scan_stretch(&part, rounds->carries[slice]);
    part = find_slice(rounds, rounds->to_total, slice);
    scan_stretch(
        &(struct stretch){part.type, part.x, part.first, part.end, .totals = rounds->totals[slice]},
        (struct wide){0});
}

static struct wide scan_in_rounds(struct pool *pool, struct stretch row, struct wide carry) {
    struct rounds rounds;
    rounds.row = row;
    rounds.n_slices = min_size(MAX_SLICES, pool_size(pool));
    rounds.to_write = row.end;
    rounds.to_total = row.first;
    memset(rounds.carries, 0, sizeof rounds.carries);
    while (rounds.to_total < row.end || (row.out && rounds.to_write < row.end)) {
        pool_run(pool, rounds.n_slices, run_slice, &rounds);
        for (size_t slice = 0; slice < rounds.n_slices; slice++) {
            struct stretch part = find_slice(&rounds, rounds.to_total, slice);
            rounds.carries[slice] = carry;
            for (size_t block = 0; part.first + block * SCAN_BLOCK < part.end; block++)
                carry = wide_add(carry, rounds.totals[slice][block]);
        }
        rounds.to_write = rounds.to_total;
        rounds.to_total += rounds.n_slices * SLICE_BLOCKS * SCAN_BLOCK;
    }
    return carry;
}

/* A row of a scan, or a block of a block sum. With a pool, all threads work on it. */
static void run_row(const struct op *op, size_t index, struct pool *pool) {
    const struct tensor *x = &op->in[ARRAY_X], *out = &op->out[ARRAY_OUT];
    bool is_scan = op->kind == OP_SCAN;
    size_t n = array_length(x);
    size_t length = is_scan ? op->params.array.row_length : op->params.array.block_length;
    size_t first = min_size(n, index * length);
    struct stretch row = {x->type, x->data, first, min_size(n, first + length),
                          is_scan ? out->data : NULL};
    row.is_streamed =
        is_scan && n >= STREAMING_LENGTH && length >= SHORTEST_PART && out->data != x->data &&
        (uintptr_t)element_at(out->type, out->data, first) % VEC_STREAM_ALIGNMENT == 0;
    struct wide start = wide_from(x->type, op->params.array.start);
    struct wide last = pool ? scan_in_rounds(pool, row, start) : scan_stretch(&row, start);
    if (!is_scan)
        wide_store(out->type, out->data, index, last);
}

static void run_rows(void *context, size_t part, size_t thread UNUSED) {
    const struct parts_job *job = context;
    for (size_t row = part_first(&job->parts, part); row < part_end(&job->parts, part); row++)
        run_row(job->op, row, NULL);
}

static void spread_rows(const struct op *op, struct pool *pool, size_t n_rows, size_t length) {
    /* Reading twice pays with a third thread, or where memory sets the pace. */
    size_t shortest = pool_size(pool) > 2 ? 4 * SHORTEST_PART : STREAMING_LENGTH;
    if (n_rows < pool_size(pool) && length >= shortest) {
        for (size_t row = 0; row < n_rows; row++)
            run_row(op, row, pool);
        return;
    }
    struct parts_job job = {op, parts_of(pool, n_rows, div_up(SHORTEST_PART, length), 8)};
    pool_run(pool, job.parts.count, run_rows, &job);
}

void kernel_scan(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    size_t length = op->params.array.row_length;
    spread_rows(op, pool, div_up(array_length(&op->in[ARRAY_X]), length), length);
}

void kernel_block_sum(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    spread_rows(op, pool, array_length(&op->out[ARRAY_OUT]), op->params.array.block_length);
}
