#include "ops/delta.h"

#include "ops/definitions.h"

/* A smaller decay counts as zero, which keeps slow subnormals out of the state. */
#define LEAST_LOG_DECAY (-40.0f)

static float *history(const struct op *op, int32_t slot, size_t index) {
    const struct delta_params *p = &op->params.delta;
    return delta_strip(op, slot, p->n_value_heads, 0) + index * delta_channels(p);
}

static float *log_entry(const struct op *op, const struct delta_run *run, size_t index) {
    return tensor_floats(&op->in[DELTA_LOGS], (size_t)run->slot) +
           index * delta_entry_size(&op->params.delta);
}

/* Where one of the three inputs that vary by row begins in an entry of the log. */
static size_t entry_offset(const struct delta_params *p, size_t input) {
    return input == DELTA_CHANNELS
               ? 0
               : delta_channels(p) + (input - DELTA_STRENGTHS) * p->n_value_heads;
}

static const float *token_input(const struct op *op, const struct delta_run *run, size_t input,
                                size_t token) {
    return token < run->n_logged
               ? log_entry(op, run, token) + entry_offset(&op->params.delta, input)
               : tensor_floats(&op->in[input], run->first_row + token - run->n_logged);
}

const float *delta_input(const struct op *op, const struct delta_run *run, size_t index) {
    size_t n_earlier = op->params.delta.n_taps - 1;
    if (index >= n_earlier)
        return token_input(op, run, DELTA_CHANNELS, index - n_earlier);
    return run->source == DELTA_BLANK ? NULL : history(op, run->source, index);
}

struct delta_gates delta_gates(const struct op *op, const struct delta_run *run, size_t token,
                               size_t head) {
    float rate = tensor_floats(&op->in[DELTA_RATES], 0)[head];
    float step = token_input(op, run, DELTA_STEPS, token)[head] +
                 tensor_floats(&op->in[DELTA_STEP_BIAS], 0)[head];
    float log_decay =
        (op->params.delta.has_log_rates ? -fmath_exp(rate) : rate) * fmath_softplus(step);
    return (struct delta_gates){log_decay < LEAST_LOG_DECAY ? 0.0f : fmath_exp(log_decay),
                                fmath_sigmoid(token_input(op, run, DELTA_STRENGTHS, token)[head])};
}

/* ---- Writing the slots ---- */

static void copy_or_clear(float *to, const float *from, size_t n) {
    if (from)
        memmove(to, from, n * sizeof *to);
    else
        memset(to, 0, n * sizeof *to);
}

static void keep_history(const struct op *op, const struct delta_run *run, struct delta_copy copy,
                         size_t first, size_t n) {
    for (size_t i = 0; i + 1 < op->params.delta.n_taps; i++) {
        const float *input = delta_input(op, run, copy.n_tokens + i);
        copy_or_clear(history(op, copy.slot, i) + first, input ? input + first : NULL, n);
    }
}

static void log_tentative(const struct op *op, const struct delta_run *run, size_t input,
                          size_t first, size_t n) {
    for (size_t token = run->n_final; token < run->n_logged + run->n_rows; token++)
        memcpy(log_entry(op, run, token - run->n_final) + entry_offset(&op->params.delta, input) +
                   first,
               token_input(op, run, input, token) + first, n * sizeof(float));
}

void delta_keep_channels(const struct op *op, const struct delta_run *run, size_t first, size_t n) {
    for (size_t i = 0; i < run->n_copies; i++)
        keep_history(op, run, run->copies[i], first, n);
    keep_history(op, run, (struct delta_copy){run->n_final, run->slot}, first, n);
    log_tentative(op, run, DELTA_CHANNELS, first, n);
}

void delta_keep_gates(const struct op *op, const struct delta_run *run, size_t head) {
    log_tentative(op, run, DELTA_STRENGTHS, head, 1);
    log_tentative(op, run, DELTA_STEPS, head, 1);
}

void delta_fetch_strip(const struct op *op, const struct delta_run *run, size_t head, size_t column,
                       size_t n) {
    float *own = delta_strip(op, run->slot, head, column);
    if (run->source == DELTA_BLANK)
        memset(own, 0, n * sizeof *own);
    else if (run->source != run->slot)
        memcpy(own, delta_strip(op, run->source, head, column), n * sizeof *own);
}

/* ---- The definition ---- */

static void make_unit(const struct delta_params *p, bool is_query, float *x) {
    float squares[SUM_LANES] = {0};
    for (size_t i = 0; i < p->key_size; i++)
        squares[i % SUM_LANES] = fmaf(x[i], x[i], squares[i % SUM_LANES]);
    float scale = delta_unit_scale(p, fmath_fold(squares), is_query);
    for (size_t i = 0; i < p->key_size; i++)
        x[i] *= scale;
}

static void convolve(const struct op *op, const struct delta_run *run, size_t token, float *y) {
    const struct delta_params *p = &op->params.delta;
    size_t n = delta_channels(p);
    memset(y, 0, n * sizeof *y);
    for (size_t tap = 0; tap < p->n_taps; tap++) {
        const float *x = delta_input(op, run, token + tap);
        for (size_t i = 0; i < n; i++)
            y[i] = fmaf(x ? x[i] : 0.0f, tensor_floats(&op->in[DELTA_TAPS], tap)[i], y[i]);
    }
    for (size_t i = 0; i < n; i++)
        y[i] = fmath_activate(op->params.activation, y[i]);
    for (size_t head = 0; head < 2 * (size_t)p->n_key_heads; head++)
        make_unit(p, head < p->n_key_heads, y + head * p->key_size);
}

/* `y` has the head's results. */
static void update(const struct delta_params *p, const float *channels, size_t head,
                   struct delta_gates gates, float *matrix, float *y) {
    const float *query = channels + delta_key_head(p, head) * p->key_size;
    const float *key = query + delta_key_channels(p);
    const float *value = channels + 2 * delta_key_channels(p) + head * p->value_size;
    for (size_t j = 0; j < p->value_size; j++) {
        size_t strip = j - j % DELTA_STRIP, width = min_size(DELTA_STRIP, p->value_size - strip);
        float *column = matrix + strip * p->key_size + j % DELTA_STRIP, recalled = 0.0f;
        for (size_t i = 0; i < p->key_size; i++)
            recalled = fmaf(column[i * width], key[i], recalled);
        float change = (value[j] - gates.decay * recalled) * gates.strength;
        y[j] = 0.0f;
        for (size_t i = 0; i < p->key_size; i++) {
            column[i * width] = fmaf(key[i], change, gates.decay * column[i * width]);
            y[j] = fmaf(column[i * width], query[i], y[j]);
        }
    }
}

static void define_run(const struct op *op, const struct delta_run *run, float *scratch) {
    const struct delta_params *p = &op->params.delta;
    size_t n_cells = delta_value_channels(p) * p->key_size, n_bytes = n_cells * sizeof(float);
    float *matrices = scratch, *channels = matrices + n_cells;
    float *unwanted = channels + delta_channels(p);
    copy_or_clear(matrices, run->source == DELTA_BLANK ? NULL : delta_strip(op, run->source, 0, 0),
                  n_cells);
    for (size_t token = 0;; token++) {
        for (size_t i = 0; i < run->n_copies; i++)
            if (run->copies[i].n_tokens == token)
                memcpy(delta_strip(op, run->copies[i].slot, 0, 0), matrices, n_bytes);
        if (token == run->n_final)
            memcpy(delta_strip(op, run->slot, 0, 0), matrices, n_bytes);
        if (token == run->n_logged + run->n_rows)
            break;
        convolve(op, run, token, channels);
        float *y = token < run->n_logged
                       ? unwanted
                       : tensor_floats(&op->out[0], run->first_row + token - run->n_logged);
        for (size_t head = 0; head < p->n_value_heads; head++)
            update(p, channels, head, delta_gates(op, run, token, head),
                   matrices + head * p->value_size * p->key_size, y + head * p->value_size);
    }
    delta_keep_channels(op, run, 0, delta_channels(p));
    for (size_t head = 0; head < p->n_value_heads; head++)
        delta_keep_gates(op, run, head);
}

void define_delta(const struct op *op, size_t first, size_t end, void *scratch) {
    for (size_t i = first; i < end; i++)
        define_run(op, delta_run_at(op, i), scratch);
}

size_t delta_item_count(const struct op *op) {
    return op->in[DELTA_RUNS].shape[0];
}

size_t delta_scratch_bytes(const struct op *op) {
    const struct delta_params *p = &op->params.delta;
    return (delta_value_channels(p) * (p->key_size + 1) + delta_channels(p)) * sizeof(float);
}
