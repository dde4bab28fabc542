/* lower: our operators as calls of ACLNN.
 *
 * A vendor's operator chooses the order of its sums by the shape of its operands. So each one that
 * sums is always given the same shape: one tile of rows, padded with whatever lies there, or for
 * the sampler one row. Attention's length depends only on the row's own position. A row's bits then
 * do not depend on what shares its step. */
#pragma once

#include "backends/ascend/script.h"
#include "ops/op.h"

/* Whether the operator can be written with the operators that a release has. */
bool lower_is_possible(const struct op *op, uint64_t operators);

void lower(struct script *script, const struct op *op);

/* The length with which a row attends that sees up to `end`. */
size_t lower_attention_length(size_t end);

/* ---- The parts ---- */

typedef void lower_fn(struct script *script, const struct op *op);

lower_fn lower_embed, lower_matmul, lower_grouped_matmul;
lower_fn lower_gather, lower_add, lower_multiply, lower_activate, lower_norm, lower_rope_table,
    lower_rope, lower_feed, lower_join, lower_slice, lower_scale, lower_combine;
lower_fn lower_kv_append, lower_attention;
lower_fn lower_sample;

/* The twin of op_activate, and a times op_gate of b. */
void script_activate(struct script *script, const struct op_params *params, view x, view y);
void script_gate(struct script *script, const struct op_params *params, view a, view b, view y);

static inline void script_sum(struct script *script, view a, view b, view sum) {
    CALL(script, Add, a, b, a.type == ACL_INT32 ? arg_i32(1) : arg_f32(1), sum);
}

static inline void script_difference(struct script *script, view a, view b, view difference) {
    CALL(script, Add, a, b, arg_f32(-1), difference);
}

/* It keeps the sign. */
void script_shift_right(struct script *script, view x, uint32_t n_bits, view result);

/* A column of results of the sampler, given by its offset in the struct. */
view view_of_results(const struct tensor *results, size_t offset, aclDataType type);

/* Purposes of staged memory. A control value as it is has none. */
enum {
    STAGED_SHIFT = 1,
    STAGED_SLOTS,
    STAGED_PAGES,
    STAGED_MASK,
    STAGED_ROWS
};
