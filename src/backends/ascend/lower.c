#include "backends/ascend/lower.h"

#include "backends/ascend/weights.h"
#include "ops/attention.h"
#include "ops/experts.h"
#include "ops/sample.h"

enum {
    HEAD_ALIGNMENT = 16,
    LARGEST_HEAD = 512
};

#define COPYING (NEEDS(Cast) | NEEDS(InplaceCopy))
/* The two share the cache, so they are on the same side. */
#define ATTENDING                                                                                  \
    (COPYING | NEEDS(InplaceIndexCopy) | NEEDS(FusedInferAttentionScoreV2) | NEEDS(SWhere))
#define SAMPLING                                                                                   \
    (COPYING | NEEDS(Add) | NEEDS(Arange) | NEEDS(ArgMax) | NEEDS(BitwiseAndScalar) |              \
     NEEDS(BitwiseXorTensor) | NEEDS(Cumsum) | NEEDS(Div) | NEEDS(EqTensor) | NEEDS(GatherV2) |    \
     NEEDS(GtScalar) | NEEDS(GtTensor) | NEEDS(InplaceAdds) | NEEDS(InplaceClampMax) |             \
     NEEDS(InplaceIndexCopy) | NEEDS(InplaceMaskedFillScalar) | NEEDS(InplaceThreshold) |          \
     NEEDS(Log) | NEEDS(Log1p) | NEEDS(LogSoftmax) | NEEDS(Mul) | NEEDS(Muls) | NEEDS(ReduceSum) | \
     NEEDS(Relu) | NEEDS(RightShift) | NEEDS(SWhere) | NEEDS(Softmax) | NEEDS(Topk))

static const struct {
    lower_fn *write;
    uint64_t needs; /* beyond those that depend on the operands */
} lowerings[OP_KIND_COUNT] = {
    [OP_EMBED] = {lower_embed, COPYING | NEEDS(GatherV2) | NEEDS(Mul)},
    [OP_GATHER] = {lower_gather, NEEDS(GatherV2)},
    [OP_ADD] = {lower_add, NEEDS(Add)},
    [OP_MULTIPLY] = {lower_multiply, NEEDS(Mul)},
    [OP_ACTIVATE] = {lower_activate, COPYING},
    [OP_NORM] = {lower_norm, COPYING | NEEDS(Add)},
    [OP_MATMUL] = {lower_matmul, COPYING | NEEDS(Add) | NEEDS(Mul)},
    [OP_ROPE_TABLE] = {lower_rope_table,
                       COPYING | NEEDS(Mul) | NEEDS(Muls) | NEEDS(Cos) | NEEDS(Sin)},
    [OP_ROPE] = {lower_rope, COPYING | NEEDS(RotaryPositionEmbedding)},
    [OP_KV_APPEND] = {lower_kv_append, ATTENDING},
    [OP_ATTENTION] = {lower_attention, ATTENDING},
    [OP_SAMPLE] = {lower_sample, SAMPLING},
    [OP_FEED] = {lower_feed, NEEDS(GatherV2) | NEEDS(ClampMin) | NEEDS(SWhere)},
    [OP_JOIN] = {lower_join, COPYING},
    [OP_SLICE] = {lower_slice, COPYING},
    [OP_SCALE] = {lower_scale, NEEDS(Muls)},
    [OP_GROUPED_MATMUL] = {lower_grouped_matmul, COPYING | NEEDS(Add) | NEEDS(Mul) |
                                                     NEEDS(GatherV2) | NEEDS(InplaceIndexCopy)},
    [OP_COMBINE] = {lower_combine, NEEDS(Add) | NEEDS(Mul)},
};

static uint64_t needs_of_operands(const struct op *op) {
    static const uint64_t activations[] = {[ACTIVATION_RELU] = NEEDS(Relu),
                                           [ACTIVATION_SILU] = NEEDS(Silu),
                                           [ACTIVATION_SIGMOID] = NEEDS(Sigmoid),
                                           [ACTIVATION_GELU_TANH] = NEEDS(GeluV2),
                                           [ACTIVATION_GELU_ERF] = NEEDS(GeluV2)};
    uint64_t needs = activations[op->params.activation];
    if (op->kind == OP_NORM || (op->kind == OP_ROPE && tensor_exists(&op->in[2])))
        needs |= op->params.is_centred ? NEEDS(LayerNorm) : NEEDS(RmsNorm);
    if (op->params.gate.limit > 0)
        needs |=
            COPYING | NEEDS(ClampMin) | NEEDS(InplaceClampMax) | NEEDS(InplaceAdds) | NEEDS(Muls);
    if (op->kind == OP_MATMUL || op->kind == OP_GROUPED_MATMUL)
        needs |= weight_views_of(&op->in[MATMUL_WEIGHT]).scales.kind
                     ? NEEDS(WeightQuantBatchMatmulV2)
                     : NEEDS(Mm);
    if (op->kind == OP_EMBED && weight_views_of(&op->in[1]).values.type == ACL_INT4)
        needs |= NEEDS(Muls) | NEEDS(RightShift);
    return needs;
}

static bool has_fitting_operands(const struct op *op) {
    const struct tensor *keys = &op->in[KV_KEYS];
    switch (op->kind) {
    case OP_KV_APPEND:
    case OP_ATTENTION:
        return keys->type == DTYPE_F16 && keys->shape[2] % HEAD_ALIGNMENT == 0 &&
               keys->shape[2] <= LARGEST_HEAD && !keys->is_on_host &&
               !tensor_exists(&op->in[KV_SINKS]);
    case OP_SAMPLE:
        return !tensor_exists(&op->in[SAMPLE_TOKEN_IDS]);
    case OP_NORM:
        return tensor_exists(&op->in[1]);
    case OP_ROPE_TABLE:
        return op->params.rate == 0;
    case OP_ROPE:
        return op->in[1].shape[1] == op->params.head_size && !op->params.is_paired;
    case OP_SCALE:
        return op->params.gate.limit == 0;
    default:
        return true;
    }
}

bool lower_is_possible(const struct op *op, uint64_t operators) {
    return lowerings[op->kind].write && has_fitting_operands(op) &&
           ((lowerings[op->kind].needs | needs_of_operands(op)) & ~operators) == 0;
}

void lower(struct script *script, const struct op *op) {
    if (op->in[0].shape[0] > 0)
        lowerings[op->kind].write(script, op);
    script_end_operator(script);
}

void script_shift_right(struct script *script, view x, uint32_t n_bits, view result) {
    uint32_t *content;
    view shift = script_stage_once(script, (struct stage_key){NULL, STAGED_SHIFT, {n_bits}},
                                   ACL_INT32, DIMS(1), &content);
    if (content)
        *content = n_bits;
    CALL(script, RightShift, x, shift, result);
}

view view_of_results(const struct tensor *results, size_t offset, aclDataType type) {
    view words = view_at(results->data, type,
                         DIMS(results->shape[0], sizeof(struct sample_result) / sizeof(uint32_t)));
    return view_select(words, 1, offset / sizeof(uint32_t));
}
