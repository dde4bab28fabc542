/* Fusion. A rule looks back from one call through those that made its inputs, and puts a fused call
 * in its place. The calls that only the old one needed are then dead. */
#include "eager/compile/trace.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef const struct eager_operand operand;

/* The operands of the call that made exactly this tensor, if it is of that operator and would still
 * give the same later on. NULL if not, and for NULL. */
static operand *source(const struct trace *trace, operand *tensor, enum operator_id which) {
    const struct allocation *allocation = tensor ? allocation_of(trace, tensor) : NULL;
    if (!allocation || allocation->n_writes != 1 || allocation->first != allocation->last_write)
        return NULL;
    struct call *call = trace->calls[allocation->first];
    if (!call || call->which != which ||
        !tensors_coincide(tensor, &call->operands[call->n_operands - 1]))
        return NULL;
    EACH_TENSOR (input, call) {
        size_t last_write = allocation_of(trace, input)->last_write;
        if (!input->is_written && last_write != NO_CALL && last_write >= allocation->first)
            return NULL;
    }
    return call->operands;
}

static double value_of(operand *scalar) {
    return scalar->type == ACL_DOUBLE ? scalar->real : (double)scalar->integer;
}

static bool is_about(operand *scalar, double value) {
    return fabs(value_of(scalar) - value) <= 1e-7 * value;
}

/* The tensor that went into a call with one scalar of this value, or NULL. */
static operand *before(const struct trace *trace, operand *tensor, enum operator_id which,
                       double value) {
    operand *call = source(trace, tensor, which);
    bool fits =
        call && is_about(&call[1], value) && (which != OPERATOR_Adds || is_about(&call[2], 1));
    return fits ? call : NULL;
}

static bool is_same(operand *a, operand *b) {
    return a && b && tensors_coincide(a, b);
}

static bool have_one_shape(operand *a, operand *b) {
    return a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, sizeof a->shape) == 0;
}

static bool is_float(operand *tensor) {
    return tensor->type == ACL_FLOAT || tensor->type == ACL_FLOAT16 || tensor->type == ACL_BF16;
}

#define FUSED(name, ...)                                                                           \
    (operator_is_present(OPERATOR_##name)                                                          \
         ? call_create("a fused " #name, OPERATOR_##name, (operand[]){__VA_ARGS__},                \
                       sizeof((operand[]){__VA_ARGS__}) / sizeof(operand))                         \
         : NULL)

/* ---- Rules, which get the operands of the last call and the place of that ---- */

/* 0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) */
static struct call *fuse_gelu(struct trace *trace, operand *mul, UNUSED size_t place) {
    operand *x = before(trace, &mul[0], OPERATOR_Muls, 0.5);
    operand *angle = source(trace, before(trace, &mul[1], OPERATOR_Adds, 1), OPERATOR_Tanh);
    operand *add = source(trace, before(trace, angle, OPERATOR_Muls, sqrt(M_2_PI)), OPERATOR_Add);
    if (!x || !add || !is_same(x, &add[0]) || !is_about(&add[2], 1) || !is_float(x) ||
        !have_one_shape(x, &mul[2]) ||
        !is_same(x, before(trace, before(trace, &add[1], OPERATOR_Muls, 0.044715),
                           OPERATOR_PowTensorScalar, 3)))
        return NULL;
    return FUSED(GeluV2, *x, {EAGER_NUMBER, .integer = 1}, mul[2]);
}

/* weight (x rsqrt(mean(x^2) + epsilon)), over the last axis */
static struct call *fuse_rms_norm(struct trace *trace, operand *mul, size_t place) {
    bool is_weight_first = mul[0].rank == 1;
    operand *weight = &mul[!is_weight_first],
            *x = source(trace, &mul[is_weight_first], OPERATOR_Mul);
    operand *adds = x ? source(trace, source(trace, &x[1], OPERATOR_Rsqrt), OPERATOR_Adds) : NULL;
    operand *mean = adds && is_about(&adds[2], 1) ? source(trace, adds, OPERATOR_Mean) : NULL;
    if (!mean || !is_same(x, before(trace, mean, OPERATOR_PowTensorScalar, 2)) ||
        x->type != ACL_FLOAT || mean[1].rank != 1 || mean[1].shape[0] != x->rank - 1 ||
        !mean[2].integer || !have_one_shape(x, &mul[2]) || weight->rank != 1 ||
        weight->type != x->type || weight->shape[0] != x->shape[x->rank - 1])
        return NULL;
    /* Its second result goes where the chain had it, which nothing else may need. */
    const struct allocation *statistic = allocation_of(trace, &x[1]);
    if (statistic->is_external || statistic->last > place)
        return NULL;
    struct eager_operand rstd = x[1];
    rstd.is_written = true;
    return FUSED(RmsNorm, *x, *weight, {EAGER_NUMBER, .real = value_of(&adds[1])}, mul[2], rstd);
}

static bool is_half_of(operand *half, operand *x, int64_t which) {
    struct eager_operand wanted = *x;
    size_t last = x->rank - 1u;
    wanted.shape[last] /= 2;
    wanted.address +=
        (uint64_t)(which * wanted.shape[last] * x->strides[last]) * acl_type_bits(x->type) / 8;
    return x->shape[last] % 2 == 0 && is_same(half, &wanted);
}

/* x cos + cat(-second half, first half) sin */
static struct call *fuse_rotation(struct trace *trace, operand *add, UNUSED size_t place) {
    operand *x = source(trace, &add[0], OPERATOR_Mul),
            *turned = source(trace, &add[1], OPERATOR_Mul);
    operand *cat = source(trace, turned, OPERATOR_Cat);
    if (!x || !cat || !is_about(&add[2], 1) || x->rank != 4 || !is_float(x) ||
        !have_one_shape(x, &add[3]) || cat[0].integer != 2 || cat[3].integer != x->rank - 1 ||
        !have_one_shape(&x[1], &turned[1]) || x[1].rank != x->rank || x[1].type != x->type ||
        x[1].shape[3] != x->shape[3] || !is_half_of(source(trace, &cat[1], OPERATOR_Neg), x, 1) ||
        !is_half_of(&cat[2], x, 0))
        return NULL;
    return FUSED(RotaryPositionEmbedding, *x, x[1], turned[1], add[3]);
}

/* The sum that a norm reads, if nothing else has read it by then, so that it can move down to the
 * norm. */
static operand *movable_sum(const struct trace *trace, operand *sum, size_t place) {
    operand *add = source(trace, sum, OPERATOR_Add);
    if (!add || !is_about(&add[2], 1) || !have_one_shape(&add[0], sum) ||
        !have_one_shape(&add[1], sum))
        return NULL;
    for (size_t i = allocation_of(trace, sum)->first + 1; i <= place; i++)
        if (trace->calls[i]) {
            EACH_TENSOR (tensor, trace->calls[i])
                if (tensor != sum && allocation_of(trace, tensor) == allocation_of(trace, sum))
                    return NULL;
        }
    return add;
}

static struct call *absorb_sum(struct trace *trace, operand *sum, struct call *fused) {
    if (fused)
        trace_remove(trace, allocation_of(trace, sum)->first);
    return fused;
}

static struct call *fuse_add_rms_norm(struct trace *trace, operand *norm, size_t place) {
    operand *add = movable_sum(trace, norm, place);
    return add ? absorb_sum(
                     trace, norm,
                     FUSED(AddRmsNorm, add[0], add[1], norm[1], norm[2], norm[3], norm[4], add[3]))
               : NULL;
}

static struct call *fuse_add_layer_norm(struct trace *trace, operand *norm, size_t place) {
    operand *add = movable_sum(trace, norm, place);
    if (!add || !norm[2].kind || !norm[3].kind || norm[6].type != ACL_FLOAT)
        return NULL;
    return absorb_sum(trace, norm,
                      FUSED(AddLayerNorm, add[0], add[1], norm[2], norm[3], norm[4], norm[5],
                            norm[6], norm[7], add[3]));
}

static const struct {
    enum operator_id last;
    struct call *(*fuse)(struct trace *trace, operand *operands, size_t place);
} rules[] = {
    {OPERATOR_Mul, fuse_gelu},
    {OPERATOR_Mul, fuse_rms_norm},
    {OPERATOR_Add, fuse_rotation},
    {OPERATOR_RmsNorm, fuse_add_rms_norm},
    {OPERATOR_LayerNorm, fuse_add_layer_norm},
};

void trace_fuse(struct trace *trace) {
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++) {
        for (size_t i = 0; i < trace->n_calls; i++) {
            struct call *call = trace->calls[i];
            struct call *fused =
                call->which == rules[rule].last ? rules[rule].fuse(trace, call->operands, i) : NULL;
            if (fused) {
                free(call);
                trace->calls[i] = fused;
            }
        }
        trace_survey(trace);
        trace_remove_dead_calls(trace);
    }
}
