/* experts: the operands of the operators that route rows, and of those that mix the parts of a row.
 *
 * OP_ROUTE turns a router's logits into the `n_parts` experts of each row and their weights. The
 * experts come by descending score, ties to the lower number; softmax ranks by the logits. A bias
 * counts for the choice and not for the weights. If there are groups, only experts of those with
 * the best sums of their two best scores can be chosen. The weights end times `scale`.
 *
 * OP_GROUPED_MATMUL is a matmul whose weights and biases are stacks. It has one branch, or two if
 * gated, and no residual. MATMUL_SLOTS, I32 [rows][k], names a matrix for each of a row's k pairs;
 * without it, pair j takes matrix j. A row of x has one input for all its pairs, or k inputs. The
 * result has the pairs' outputs side by side, and each has the bits of a plain matmul. The rows of
 * x and of the result are contiguous.
 *
 * OP_COMBINE sees a row of x as `n_parts` parts, and a row of weights as some lists of as many. For
 * each list it gives the weighted sum, as an ascending FMA chain from zero, and then adds the
 * shared row if there is one.
 *
 * OP_HYPER_WEIGHTS gives the weights for OP_COMBINE with which a residual of `n_parts` streams goes
 * into a block, and those with which the streams and the block's result, joined, give the next
 * streams. The latter are left out if a row of logits has only `n_parts`. */
#pragma once

#include "ops/arrays/arrays.h"

enum {
    ROUTE_LOGITS,
    ROUTE_BIAS,  /* may be absent */
    ROUTE_GIVEN, /* may be absent; F32 [rows][k]: valid experts, which are taken in that order */
    ROUTE_LOADS  /* may be absent; an _Atomic uint64_t for each expert, which counts its rows */
};
enum {
    ROUTE_EXPERTS, /* I32 */
    ROUTE_WEIGHTS
};

enum {
    COMBINE_PARTS,
    COMBINE_WEIGHTS,
    COMBINE_SHARED
};

enum {
    HYPER_LOGITS,
    HYPER_SCALES, /* for each of the three kinds of logit: inward, outward, between streams */
    HYPER_BASES
};
enum {
    HYPER_INWARD,
    HYPER_OUTWARD,
    HYPER_MAX_STREAMS = 16
};

HOST_DEVICE static inline float route_score(enum route_scoring scoring, float x) {
    if (scoring != SCORING_SQRT_SOFTPLUS)
        return scoring == SCORING_SIGMOID ? fmath_sigmoid(x) : x;
    return sqrtf(fmath_softplus(x));
}

/* What is ranked for a score. -0 counts as 0, and all NaNs as one, since processors differ in the
 * signs that they give them. */
HOST_DEVICE static inline float route_key(float x) {
    return isnan(x) ? NAN : x + 0.0f;
}

/* Gives the weights of the chosen experts, from the scores of all. */
HOST_DEVICE static inline void route_weigh(const struct op_params *params, const float *scores,
                                           size_t n_experts, const int32_t *experts,
                                           float *weights) {
    bool is_softmax = params->route.scoring == SCORING_SOFTMAX;
    float highest = scores[experts[0]], sum = 0.0f, totals[SUM_LANES] = {0};
    for (size_t j = 0; j < params->n_parts; j++) {
        float score = scores[experts[j]];
        sum += weights[j] = is_softmax ? fmath_exp(score - highest) : score;
    }
    for (size_t e = 0; is_softmax && !params->route.normalises && e < n_experts; e++)
        totals[e % SUM_LANES] += fmath_exp(scores[e] - highest);
    float divisor = params->route.normalises ? sum + 1e-20f : is_softmax ? fmath_fold(totals) : 1;
    for (size_t j = 0; j < params->n_parts; j++)
        weights[j] = weights[j] / divisor * params->scale;
}

/* OP_ROUTE, with any kernel for the top k. */
void route_rows(const struct op *op, size_t first, size_t end, order_fn *order, void *scratch);

HOST_DEVICE static inline size_t grouped_pairs_per_row(const struct op *op) {
    return op->out[0].shape[1] / op->in[MATMUL_WEIGHT].shape[0];
}

/* Pairs are numbered row by row. */
HOST_DEVICE static inline size_t grouped_slot(const struct op *op, size_t pair) {
    const int32_t *slots = (const int32_t *)op->in[MATMUL_SLOTS].data;
    return slots ? (size_t)slots[pair] : pair % grouped_pairs_per_row(op);
}

/* How many neighbouring pairs have the same input. */
HOST_DEVICE static inline size_t grouped_pairs_per_input(const struct op *op) {
    return op->in[MATMUL_X].shape[1] == op->in[MATMUL_WEIGHT].shape[1] ? grouped_pairs_per_row(op)
                                                                       : 1;
}

/* The plain matmul with one of the matrices. Its x has a row for each input, and its result one for
 * each pair. */
struct op grouped_member(const struct op *op, size_t slot);
