/* OP_DELTA in two jobs. The first convolves, head by head, and leaves each head's tokens side by
 * side in the workspace. The second takes one strip of a matrix through all tokens of a run, so the
 * strip stays in the first-level cache. Lanes run across its columns. */
#include "ops/delta.h"

#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec_math.h"

enum {
    STRIP_VECTORS = DELTA_STRIP / VEC_LANES,
    TOKENS_AHEAD = 4 /* a head's inputs are a row apart, which no hardware prefetcher follows */
};

struct job {
    const struct op *op;
    float *spare_strips; /* for each thread */
    float *tokens;
};

static size_t strip_size(const struct op *op) {
    return (size_t)op->params.delta.key_size * DELTA_STRIP;
}

/* A token's channels and gates. */
static size_t token_size(const struct op *op) {
    return round_up(delta_entry_size(&op->params.delta), VEC_LANES);
}

static size_t most_logged(const struct op *op) {
    return op->in[DELTA_LOGS].shape[1] / delta_entry_size(&op->params.delta);
}

size_t kernel_delta_workspace(const struct op *op, size_t n_threads) {
    size_t n_tokens =
        op->in[DELTA_CHANNELS].shape[0] + op->in[DELTA_RUNS].shape[0] * most_logged(op);
    return (n_threads * strip_size(op) + n_tokens * token_size(op)) * sizeof(float);
}

/* All of a run's tokens, of the head that begins at this channel. The gates follow the channels. */
static float *prepared(const struct job *job, size_t index, size_t channel) {
    const struct delta_run *run = delta_run_at(job->op, index);
    return job->tokens + (run->first_row + index * most_logged(job->op)) * token_size(job->op) +
           channel * (run->n_logged + run->n_rows);
}

static struct delta_gates *prepared_gates(const struct job *job, size_t index, size_t head) {
    return (struct delta_gates *)prepared(job, index,
                                          delta_channels(&job->op->params.delta) + 2 * head);
}

/* ---- The convolution ---- */

/* Returns the row sum of the results' squares. */
ALWAYS_INLINE float convolve(const struct op *op, const float *const *inputs, size_t n_taps,
                             size_t first, size_t n, float *y) {
    const float *taps = tensor_floats(&op->in[DELTA_TAPS], 0) + first;
    size_t stride = op->in[DELTA_TAPS].stride[0];
    enum activation activation = op->params.activation;
    vec_f32 squares = vec_zero();
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 sum = vec_zero();
        for (size_t tap = 0; tap < n_taps; tap++)
            sum = vec_fma(inputs[tap] ? vec_load_up_to(inputs[tap] + first + i, n - i) : vec_zero(),
                          vec_load_up_to(taps + tap * stride + i, n - i), sum);
        sum = vec_activate(activation, sum);
        if (n - i < VEC_LANES)
            sum = vec_select(vec_lanes_below(n - i), sum, vec_zero());
        squares = vec_fma(sum, sum, squares);
        vec_store_up_to(y + i, sum, n - i);
    }
    return vec_fold(squares);
}

static size_t n_channel_heads(const struct delta_params *p) {
    return 2 * (size_t)p->n_key_heads + p->n_value_heads;
}

static void prepare_gates(const struct job *job, size_t index, size_t head) {
    const struct delta_run *run = delta_run_at(job->op, index);
    struct delta_gates *gates = prepared_gates(job, index, head);
    for (size_t token = 0; token < run->n_logged + run->n_rows; token++)
        gates[token] = delta_gates(job->op, run, token, head);
    delta_keep_gates(job->op, run, head);
}

static void prepare_head(void *context, size_t item, size_t thread UNUSED) {
    const struct job *job = context;
    const struct op *op = job->op;
    const struct delta_params *p = &op->params.delta;
    size_t index = item / n_channel_heads(p), head = item % n_channel_heads(p);
    const struct delta_run *run = delta_run_at(op, index);
    size_t n_units = 2 * (size_t)p->n_key_heads, n_tokens = run->n_logged + run->n_rows;
    size_t n = head < n_units ? p->key_size : p->value_size, n_taps = p->n_taps;
    size_t first = head < n_units ? head * n : 2 * delta_key_channels(p) + (head - n_units) * n;
    const float *inputs[DELTA_MAX_TAPS];
    for (size_t tap = 0; tap < n_taps; tap++)
        inputs[tap] = delta_input(op, run, tap);
    float *y = prepared(job, index, first);
    for (size_t token = 0; token < n_tokens; token++, y += n) {
        if (token + TOKENS_AHEAD < n_tokens) {
            const float *later = delta_input(op, run, token + TOKENS_AHEAD + n_taps - 1) + first;
            for (size_t i = 0; i < n; i += VEC_LANES)
                __builtin_prefetch(later + i);
        }
        float squares = n_taps == 4 ? convolve(op, inputs, 4, first, n, y)
                                    : convolve(op, inputs, n_taps, first, n, y);
        if (head < n_units) {
            vec_f32 scale = vec_splat(delta_unit_scale(p, squares, head < p->n_key_heads));
            for (size_t i = 0; i < n; i += VEC_LANES)
                vec_store_up_to(y + i, vec_mul(vec_load_up_to(y + i, n - i), scale), n - i);
        }
        for (size_t tap = 0; token + 1 < n_tokens && tap < n_taps; tap++)
            inputs[tap] = tap + 1 < n_taps ? inputs[tap + 1] : delta_input(op, run, token + n_taps);
    }
    delta_keep_channels(op, run, first, n);
    if (head >= n_units)
        prepare_gates(job, index, head - n_units);
}

/* ---- The recurrence ---- */

/* A value for each column of a strip. */
struct columns {
    vec_f32 part[STRIP_VECTORS];
};

ALWAYS_INLINE struct columns load_columns(const float *from, size_t width) {
    struct columns x;
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        x.part[v] = v * VEC_LANES < width
                        ? vec_load_up_to(from + v * VEC_LANES, width - v * VEC_LANES)
                        : vec_zero();
    return x;
}

ALWAYS_INLINE void store_columns(float *to, struct columns x, size_t width) {
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        if (v * VEC_LANES < width)
            vec_store_up_to(to + v * VEC_LANES, x.part[v], width - v * VEC_LANES);
}

ALWAYS_INLINE void add_times(struct columns *sum, struct columns x, float factor) {
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        sum->part[v] = vec_fma(x.part[v], vec_splat(factor), sum->part[v]);
}

ALWAYS_INLINE struct columns times(struct columns x, float factor) {
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        x.part[v] = vec_mul(x.part[v], vec_splat(factor));
    return x;
}

struct token {
    const float *query, *key, *next_key, *value;
    struct delta_gates gates;
    const float *upcoming; /* a strip that this thread is likely to need next */
};

/* Updates a strip and returns the results. The same pass sums what the next key recalls. */
ALWAYS_INLINE struct columns advance(const struct token *token, size_t key_size, size_t width,
                                     const float *from, float *to, struct columns *recalled) {
    struct columns change = load_columns(token->value, width), results = {0}, next = {0};
    struct columns faded = times(*recalled, token->gates.decay);
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        change.part[v] = vec_sub(change.part[v], faded.part[v]);
    change = times(change, token->gates.strength);
    for (size_t i = 0; i < key_size; i++) {
        for (size_t j = 0; token->upcoming && j < width; j += VEC_LANES)
            __builtin_prefetch(token->upcoming + i * width + j, 1, 2);
        struct columns cells = times(load_columns(from + i * width, width), token->gates.decay);
        add_times(&cells, change, token->key[i]);
        store_columns(to + i * width, cells, width);
        add_times(&results, cells, token->query[i]);
        add_times(&next, cells, token->next_key[i]);
    }
    *recalled = next;
    return results;
}

/* Tentative tokens go on in the spare strip. */
ALWAYS_INLINE void run_strip(const struct job *job, size_t index, size_t head, size_t column,
                             size_t width, float *spare) {
    const struct op *op = job->op;
    const struct delta_params *p = &op->params.delta;
    const struct delta_run *run = delta_run_at(op, index);
    size_t size = p->key_size, n_tokens = run->n_logged + run->n_rows;
    size_t first_query = delta_key_head(p, head) * size;
    const float *queries = prepared(job, index, first_query);
    const float *keys = prepared(job, index, delta_key_channels(p) + first_query);
    const float *values = prepared(job, index, 2 * delta_key_channels(p) + head * p->value_size);
    const struct delta_gates *gates = prepared_gates(job, index, head);
    const struct delta_copy *copy = run->copies;

    delta_fetch_strip(op, run, head, column, size * width);
    float *own = delta_strip(op, run->slot, head, column), *strip = own;
    bool has_neighbour = head + 1 < p->n_value_heads || column + width < p->value_size;
    struct columns recalled = {0};
    for (size_t i = 0; i < size; i++)
        add_times(&recalled, load_columns(strip + i * width, width), keys[i]);
    for (size_t t = 0;; t++) {
        for (; copy < run->copies + run->n_copies && copy->n_tokens == t; copy++)
            memcpy(delta_strip(op, copy->slot, head, column), strip, size * width * sizeof *strip);
        if (t == n_tokens)
            break;
        struct token token = {queries + t * size, keys + t * size,
                              keys + min_size(t + 1, n_tokens - 1) * size,
                              values + t * p->value_size + column, gates[t]};
        float *next = t < run->n_final ? own : spare;
        struct columns results;
        if (t + 1 == n_tokens && has_neighbour) {
            token.upcoming = own + size * width;
            results = advance(&token, size, width, strip, next, &recalled);
        } else {
            results = advance(&token, size, width, strip, next, &recalled);
        }
        strip = next;
        if (t >= run->n_logged)
            store_columns(tensor_floats(&op->out[0], run->first_row + t - run->n_logged) +
                              head * p->value_size + column,
                          results, width);
    }
}

static void recur(void *context, size_t item, size_t thread) {
    const struct job *job = context;
    const struct delta_params *p = &job->op->params.delta;
    size_t n_strips = div_up(p->value_size, DELTA_STRIP), column = item % n_strips * DELTA_STRIP;
    size_t head = item / n_strips % p->n_value_heads, index = item / n_strips / p->n_value_heads;
    float *spare = job->spare_strips + thread * strip_size(job->op);
    if (column + DELTA_STRIP <= p->value_size)
        run_strip(job, index, head, column, DELTA_STRIP, spare);
    else
        run_strip(job, index, head, column, p->value_size - column, spare);
}

void kernel_delta(const struct op *op, struct pool *pool, void *workspace) {
    const struct delta_params *p = &op->params.delta;
    struct job job = {op, workspace, (float *)workspace + pool_size(pool) * strip_size(op)};
    size_t n_runs = op->in[DELTA_RUNS].shape[0];
    pool_run(pool, n_runs * n_channel_heads(p), prepare_head, &job);
    pool_run(pool, n_runs * p->n_value_heads * div_up(p->value_size, DELTA_STRIP), recur, &job);
}
