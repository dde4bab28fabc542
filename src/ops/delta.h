/* delta: the operands of OP_DELTA, which is Gated DeltaNet's convolution and recurrence.
 *
 * It is the one operator whose rows are not independent. They come in runs, each of consecutive
 * positions of one sequence, and a run takes its sequence's state from token to token. A token's
 * arithmetic is the same wherever runs begin and end, so prefill and decode give the same bits.
 *
 * A row has channels: the queries, then the keys, then the values, each head by head. For a token:
 *
 * 1. Each channel is an FMA chain from zero over its taps, the oldest input first, and activated.
 * 2. A key is divided by its length, and a query also by the root of its size (delta_unit_scale).
 * 3. Each value head has a matrix S of [key size][value size]. For each column j, with sums as
 *    ascending FMA chains from zero:
 *        change = (value[j] - decay * sum(S[i][j] * key[i])) * strength
 *        S[i][j] = fma(key[i], change, decay * S[i][j])
 *        result[j] = sum(S[i][j] * query[i])
 *
 * A state lies in a slot. It is the heads' matrices, each in strips of DELTA_STRIP columns that are
 * contiguous, and then the inputs of the last tokens that the convolution still needs.
 *
 * The last rows of a run may be tentative, as drafts are. They get their results but leave the
 * state as it was, and their inputs go to the slot's log. The next run begins with those of them
 * that have stood. So taking a row back costs nothing, and no state is ever copied for it. */
#pragma once

#include "ops/op.h"

enum {
    DELTA_CHANNELS,
    DELTA_STRENGTHS, /* [rows][value heads]: logits */
    DELTA_STEPS,     /* [rows][value heads]: before their bias and softplus */
    DELTA_TAPS,      /* [taps][channels] */
    DELTA_RATES,     /* [1][value heads]: negative, unless they are logarithms */
    DELTA_STEP_BIAS, /* [1][value heads] */
    DELTA_RUNS,      /* a struct delta_run in each row; together they have all rows */
    DELTA_STATES,    /* [slots][delta_state_size] */
    DELTA_LOGS       /* [slots][most tentative rows * delta_entry_size] */
};

enum {
    DELTA_STRIP = 32,
    DELTA_MAX_COPIES = 12,
    DELTA_BLANK = -1 /* in place of a slot: the state before the first token, which is zeros */
};

/* Its tokens are the first `n_logged` of the log, and then its rows. No slot that it writes may be
 * used by another run. */
struct delta_run {
    uint32_t first_row, n_rows, n_logged;
    uint32_t n_final; /* tokens that are not tentative, among them all the logged */
    int32_t source;   /* the state before its tokens; with logged ones it is `slot` */
    int32_t slot;     /* gets the state after the final ones */
    uint32_t n_copies;
    struct delta_copy {
        uint32_t n_tokens; /* ascending, and at most `n_final` */
        int32_t slot;      /* gets the state after so many */
    } copies[DELTA_MAX_COPIES];
};

static inline size_t delta_key_channels(const struct delta_params *p) {
    return (size_t)p->n_key_heads * p->key_size;
}

static inline size_t delta_value_channels(const struct delta_params *p) {
    return (size_t)p->n_value_heads * p->value_size;
}

static inline size_t delta_channels(const struct delta_params *p) {
    return 2 * delta_key_channels(p) + delta_value_channels(p);
}

/* These two are in floats. An entry of a log is a row's channels, strengths and steps. */
static inline size_t delta_state_size(const struct delta_params *p) {
    return delta_value_channels(p) * p->key_size + (p->n_taps - 1) * delta_channels(p);
}

static inline size_t delta_entry_size(const struct delta_params *p) {
    return delta_channels(p) + 2 * (size_t)p->n_value_heads;
}

/* The head whose queries and keys a value head takes. */
static inline size_t delta_key_head(const struct delta_params *p, size_t head) {
    return p->is_tiled ? head % p->n_key_heads : head / (p->n_value_heads / p->n_key_heads);
}

/* What a query or a key is multiplied by, given the row sum of its squares. */
static inline float delta_unit_scale(const struct delta_params *p, float squares, bool is_query) {
    float inverse = 1.0f / sqrtf(squares + 1e-6f);
    return is_query ? inverse / sqrtf((float)p->key_size) : inverse;
}

static inline const struct delta_run *delta_run_at(const struct op *op, size_t index) {
    return (const struct delta_run *)op->in[DELTA_RUNS].data + index;
}

/* The strip of a head's matrix that begins at `column`. */
static inline float *delta_strip(const struct op *op, int32_t slot, size_t head, size_t column) {
    const struct delta_params *p = &op->params.delta;
    return tensor_floats(&op->in[DELTA_STATES], (size_t)slot) +
           (head * p->value_size + column) * p->key_size;
}

/* The channels that a run's convolution sees, numbered from the oldest that its state has. So token
 * t takes t and the following ones. NULL stands for zeros. */
const float *delta_input(const struct op *op, const struct delta_run *run, size_t index);

struct delta_gates {
    float decay, strength;
};

struct delta_gates delta_gates(const struct op *op, const struct delta_run *run, size_t token,
                               size_t head);

/* These write the slots and the log, and so come after the last use of the two above: the first for
 * some channels, the second for the gates of a value head. */
void delta_keep_channels(const struct op *op, const struct delta_run *run, size_t first, size_t n);
void delta_keep_gates(const struct op *op, const struct delta_run *run, size_t head);

/* Brings a strip of so many floats from the run's source to its slot. */
void delta_fetch_strip(const struct op *op, const struct delta_run *run, size_t head, size_t column,
                       size_t n);
