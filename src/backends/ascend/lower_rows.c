/* The operators that work on each row by itself, without weight matrices. */
#include "backends/ascend/lower.h"
#include "ops/experts.h"
#include "ops/sample.h"

void lower_gather(struct script *script, const struct op *op) {
    view indices = script_rows(script, &op->in[0]);
    size_t n = (size_t)indices.shape[0] * indices.shape[1];
    CALL(script, GatherV2, script_rows(script, &op->in[1]), view_reshaped(indices, DIMS(n)),
         view_reshaped(script_rows(script, &op->out[0]), DIMS(n, op->in[1].shape[1])));
}

static view split_in(view rows, size_t n_parts) {
    return view_split(rows, rows.shape[1] / n_parts);
}

void lower_join(struct script *script, const struct op *op) {
    size_t n_heads = max_size(1, op->params.n_parts);
    view joined = split_in(script_rows(script, &op->out[0]), n_heads);
    for (size_t i = 0, first = 0; i < 2; i++) {
        view part = split_in(script_rows(script, &op->in[i]), n_heads);
        CALL(script, InplaceCopy, view_slice(joined, 2, first, part.shape[2]), part);
        first += part.shape[2];
    }
}

void lower_slice(struct script *script, const struct op *op) {
    size_t n = op->params.head_size;
    CALL(script, InplaceCopy, script_rows(script, &op->out[0]),
         view_slice(script_rows(script, &op->in[0]), 1, op->params.part * n, n));
}

void lower_scale(struct script *script, const struct op *op) {
    CALL(script, Muls, script_rows(script, &op->in[0]), arg_f32(op->params.scale),
         script_rows(script, &op->out[0]));
}

/* Part by part, so that no operator chooses the order of the sum. */
void lower_combine(struct script *script, const struct op *op) {
    size_t n_parts = op->params.n_parts;
    view parts = split_in(script_rows(script, &op->in[COMBINE_PARTS]), n_parts);
    view weights = view_split(script_rows(script, &op->in[COMBINE_WEIGHTS]), n_parts);
    view result = script_rows(script, &op->out[0]), sums = view_split(result, parts.shape[2]);
    view term =
        script_scratch(script, ACL_FLOAT, DIMS(sums.shape[0], sums.shape[1], sums.shape[2]));
    for (size_t j = 0; j < n_parts; j++) {
        CALL(script, Mul, view_slice(parts, 1, j, 1), view_slice(weights, 2, j, 1),
             j ? term : sums);
        if (j > 0)
            script_sum(script, sums, term, sums);
    }
    if (tensor_exists(&op->in[COMBINE_SHARED]))
        script_sum(script, result, script_rows(script, &op->in[COMBINE_SHARED]), result);
}

static view second_operand(struct script *script, const struct op *op) {
    return op->in[1].shape[0] == 1 ? view_of_vector(&op->in[1]) : script_rows(script, &op->in[1]);
}

void lower_add(struct script *script, const struct op *op) {
    script_sum(script, script_rows(script, &op->in[0]), second_operand(script, op),
               script_rows(script, &op->out[0]));
}

void script_gate(struct script *script, const struct op_params *params, view a, view b, view y) {
    if (params->gate.limit > 0) {
        view limited = script_scratch(script, ACL_FLOAT, DIMS(a.shape[0], a.shape[1]));
        CALL(script, ClampMin, b, arg_f32(-params->gate.limit), limited);
        CALL(script, InplaceClampMax, limited, arg_f32(params->gate.limit));
        CALL(script, InplaceAdds, limited, arg_f32(params->gate.offset), arg_f32(1));
        b = limited;
    }
    CALL(script, Mul, a, b, y);
}

void lower_multiply(struct script *script, const struct op *op) {
    script_gate(script, &op->params, script_rows(script, &op->in[0]), second_operand(script, op),
                script_rows(script, &op->out[0]));
}

static void apply_function(struct script *script, enum activation activation, view x, view y) {
    if (activation == ACTIVATION_RELU)
        CALL(script, Relu, x, y);
    else if (activation == ACTIVATION_SILU)
        CALL(script, Silu, x, y);
    else if (activation == ACTIVATION_SIGMOID)
        CALL(script, Sigmoid, x, y);
    else if (activation != ACTIVATION_NONE)
        CALL(script, GeluV2, x, arg_integer(activation == ACTIVATION_GELU_TANH), y);
    else if (x.address != y.address)
        script_convert(script, x, y);
}

void script_activate(struct script *script, const struct op_params *params, view x, view y) {
    if (params->gate.limit > 0) {
        apply_function(script, ACTIVATION_NONE, x, y);
        CALL(script, InplaceClampMax, y, arg_f32(params->gate.limit));
        x = y;
    }
    if (params->gate.slope > 0) {
        CALL(script, Muls, x, arg_f32(params->gate.slope), y);
        CALL(script, Silu, y, y);
        CALL(script, Muls, y, arg_f32(1 / params->gate.slope), y);
    } else {
        apply_function(script, params->activation, x, y);
    }
}

void lower_activate(struct script *script, const struct op *op) {
    script_activate(script, &op->params, script_rows(script, &op->in[0]),
                    script_rows(script, &op->out[0]));
}

/* Only operators that go element by element are known to work in place. */
static view apart_from(struct script *script, view x, view y) {
    if (x.address != y.address)
        return x;
    view copy = script_scratch(script, ACL_FLOAT, DIMS(x.shape[0], x.shape[1]));
    script_convert(script, x, copy);
    return copy;
}

static void normalize(struct script *script, const struct op_params *params, view x,
                      const struct tensor *weight, const struct tensor *bias, view y) {
    size_t n = weight->shape[1];
    view gamma = view_of_vector(weight),
         beta = bias && tensor_exists(bias) ? view_of_vector(bias) : (view){0};
    view mean = script_scratch(script, ACL_FLOAT, DIMS(ROW_TILE, x.shape[1] / n, 1));
    view rstd = script_scratch(script, ACL_FLOAT, DIMS(ROW_TILE, x.shape[1] / n, 1));
    x = view_split(apart_from(script, x, y), n);
    y = view_split(y, n);
    for (size_t row = 0; row < x.shape[0]; row += ROW_TILE) {
        if (params->is_centred)
            CALL(script, LayerNorm, view_tile(x, row), arg_array(1, n), gamma, beta,
                 arg_real(params->epsilon), view_tile(y, row), mean, rstd);
        else
            CALL(script, RmsNorm, view_tile(x, row), gamma, arg_real(params->epsilon),
                 view_tile(y, row), rstd);
    }
    if (beta.kind && !params->is_centred)
        script_sum(script, y, beta, y);
}

void lower_norm(struct script *script, const struct op *op) {
    normalize(script, &op->params, script_rows(script, &op->in[0]), &op->in[1], &op->in[2],
              script_rows(script, &op->out[0]));
}

void lower_rope_table(struct script *script, const struct op *op) {
    size_t n = op->in[1].shape[1];
    view table = script_rows(script, &op->out[0]);
    view positions = script_as(script, script_rows(script, &op->in[0]), ACL_FLOAT);
    view angles = script_scratch(script, ACL_FLOAT, DIMS(table.shape[0], n));
    CALL(script, Mul, positions, view_of_vector(&op->in[1]), angles);
    CALL(script, Cos, angles, view_slice(table, 1, 0, n));
    CALL(script, Sin, angles, view_slice(table, 1, n, n));
    if (op->params.scale != 1)
        CALL(script, Muls, table, arg_f32(op->params.scale), table);
}

/* ACLNN wants each factor twice, for both halves of a head. */
void lower_rope(struct script *script, const struct op *op) {
    view x = script_rows(script, &op->in[0]), y = script_rows(script, &op->out[0]);
    size_t n_rows = x.shape[0], size = op->params.head_size;
    if (tensor_exists(&op->in[2])) {
        view normal = script_scratch(script, ACL_FLOAT, DIMS(n_rows, x.shape[1]));
        normalize(script, &op->params, x, &op->in[2], NULL, normal);
        x = normal;
    }
    view table = view_split(script_rows(script, &op->in[1]), size / 2), factors[2];
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        factors[i] = script_scratch(script, ACL_FLOAT, DIMS(n_rows, 2, size / 2));
        script_convert(script, view_repeated(view_select(table, 1, i), 1, 2), factors[i]);
        factors[i] = view_reshaped(factors[i], DIMS(1, n_rows, 1, size));
    }
    size_t shape[] = {1, n_rows, x.shape[1] / size, size};
    CALL(script, RotaryPositionEmbedding,
         view_reshaped(apart_from(script, x, y), shape, COUNT_OF(shape)), factors[0], factors[1],
         view_reshaped(y, shape, COUNT_OF(shape)));
}

void lower_feed(struct script *script, const struct op *op) {
    const int32_t *tokens = op->in[0].data;
    view result = view_select(script_rows(script, &op->out[0]), 1, 0);
    size_t n_rows = op->in[0].shape[0];
    int32_t *outputs;
    view sources = script_stage(script, ACL_INT32, DIMS(result.shape[0]), &outputs);
    for (size_t row = 0; outputs && row < n_rows; row++)
        outputs[row] = tokens[row] < 0 ? ~tokens[row] : 0;
    bool *flags;
    view is_fed = script_stage(script, ACL_BOOL, DIMS(result.shape[0]), &flags);
    for (size_t row = 0; flags && row < n_rows; row++)
        flags[row] = tokens[row] < 0;
    view picks = script_scratch(script, ACL_INT32, DIMS(result.shape[0]));
    CALL(script, GatherV2,
         view_of_results(&op->in[1], offsetof(struct sample_result, token), ACL_INT32), sources,
         picks);
    CALL(script, ClampMin, picks, arg_i32(0), picks);
    CALL(script, SWhere, is_fed, picks, view_select(script_rows(script, &op->in[0]), 1, 0), result);
}
