/* The operators that combine the two halves of an axis: gates, and the rotary embedding. */
#include "aclnnop/aclnn_rotary_position_embedding.h"
#include "opapi/general/functions.h"
#include "opapi/general/operator.h"
#include "opapi/wide.h"

static struct view half_of(struct view view, int axis, int half) {
    view_narrow(&view, axis, half * (view.shape[axis] / 2), view.shape[axis] / 2);
    return view;
}

static void check_even(struct plan *plan, const char *name, const struct view *view, int axis) {
    PLAN_CHECK(plan, view->shape[axis] % 2 == 0, "shape",
               "%s has shape %s, but axis %d must have an even length", name, VIEW_TEXT(view),
               axis);
}

static struct map float_map(map_loop *loop, const struct view *out, int n_inputs,
                            const struct view *inputs) {
    struct map map = {loop, ACL_FLOAT, ACL_FLOAT, .n_inputs = n_inputs, .out = *out};
    for (int i = 0; i < n_inputs; i++)
        map.in[i] = (struct map_input){inputs[i], .type = ACL_FLOAT};
    return map;
}

/* ---- Gates ---- */

struct gate {
    const struct function *gate, *activation;
    struct view halves[2]; /* the one that is activated, and the other */
    struct view out, activated;
};

static void run_gate(const void *job, struct task *task) {
    struct gate gate = *(const struct gate *)job;
    if (gate.activated.is_given) {
        map_detach(task, &gate.halves[0], &gate.activated);
        map_detach(task, &gate.halves[1], &gate.activated);
        struct map map = float_map(gate.activation->f32, &gate.activated, 1, gate.halves);
        map_run(&map, task);
    }
    struct map map = float_map(gate.gate->f32, &gate.out, 2, gate.halves);
    map_run(&map, task);
}

static void plan_gate(struct plan *plan, struct gate *job, const char *name,
                      const aclTensor *tensor, int64_t dim, bool activates_left,
                      const aclTensor *out) {
    struct view x = plan_input(plan, name, tensor, TYPES_FLOAT);
    plan_rank(plan, name, &x, 1, NPU_MAX_RANK);
    int axis = plan_axis(plan, "dim", dim, x.rank);
    check_even(plan, name, &x, axis);
    job->halves[0] = half_of(x, axis, !activates_left);
    job->halves[1] = half_of(x, axis, activates_left);
    job->out = operator_output(plan, "out", out, TYPES_FLOAT, &job->halves[0]);
}

OPERATOR(SwiGlu, const aclTensor *x, int64_t dim, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct gate job = {&function_silu_gate};
    plan_gate(&plan, &job, "x", x, dim, true, out);
    return FINISH(PHASE, run_gate, job);
}

OPERATOR(GeGluV3, const aclTensor *self, int64_t dim, int64_t approximate, bool activateLeft,
         aclTensor *out, aclTensor *outGelu) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct gate job = {approximate ? &function_gelu_tanh_gate : &function_gelu_erf_gate,
                       approximate ? &function_gelu_tanh : &function_gelu_erf};
    operator_check_approximate(&plan, approximate);
    plan_gate(&plan, &job, "self", self, dim, activateLeft, out);
    job.activated = operator_output(&plan, "outGelu", outGelu, TYPES_FLOAT, &job.out);
    return FINISH(PHASE, run_gate, job);
}

/* ---- The rotary embedding. Its loops take x, cos, sin and then x's other half. ---- */

struct rotary {
    struct view inputs[3], out;
    bool is_interleaved;
};

WIDE_FUNCTION(rotate_first_half, (void *out, const void *const *in, size_t n), (out, in, n)) {
    const float *x = in[0], *cosine = in[1], *sine = in[2], *partner = in[3];
    float *y = out;
    EACH_ELEMENT (i, n)
        y[i] = x[i] * cosine[i] - partner[i] * sine[i];
}

WIDE_FUNCTION(rotate_second_half, (void *out, const void *const *in, size_t n), (out, in, n)) {
    const float *x = in[0], *cosine = in[1], *sine = in[2], *partner = in[3];
    float *y = out;
    EACH_ELEMENT (i, n)
        y[i] = x[i] * cosine[i] + partner[i] * sine[i];
}

WIDE_FUNCTION(rotate_pairs, (void *out, const void *const *in, size_t n), (out, in, n)) {
    const float *x = in[0], *cosine = in[1], *sine = in[2];
    float *y = out;
    EACH_ELEMENT (pair, n / 2) {
        size_t i = 2 * pair;
        float first = x[i] * cosine[i] - x[i + 1] * sine[i];
        float second = x[i + 1] * cosine[i + 1] + x[i] * sine[i + 1];
        y[i] = first;
        y[i + 1] = second;
    }
}

static void run_rotary(const void *job, struct task *task) {
    struct rotary rotary = *(const struct rotary *)job;
    if (rotary.is_interleaved) {
        struct map map = float_map(rotate_pairs, &rotary.out, 3, rotary.inputs);
        map.keeps_pairs = true;
        map_run(&map, task);
        return;
    }
    for (int i = 0; i < 3; i++)
        map_detach(task, &rotary.inputs[i], &rotary.out);
    int last = rotary.out.rank - 1;
    for (int half = 0; half < 2; half++) {
        struct view out = half_of(rotary.out, last, half), inputs[4];
        for (int i = 0; i < 3; i++)
            inputs[i] = half_of(rotary.inputs[i], last, half);
        inputs[3] = half_of(rotary.inputs[0], last, !half);
        struct map map = float_map(half ? rotate_second_half : rotate_first_half, &out, 4, inputs);
        map_run(&map, task);
    }
}

OPERATOR(RotaryPositionEmbedding, const aclTensor *x, const aclTensor *cos, const aclTensor *sin,
         int64_t mode, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct rotary job = {.is_interleaved = mode == 1};
    struct view *in = job.inputs;
    in[0] = plan_input(&plan, "x", x, TYPES_FLOAT);
    in[1] = plan_input(&plan, "cos", cos, TYPES_FLOAT);
    in[2] = plan_input(&plan, "sin", sin, TYPES_FLOAT);
    PLAN_CHECK(&plan, mode == 0 || mode == 1, "parameter",
               "mode is %" PRId64 ", but must be 0 for halves or 1 for neighbours", mode);
    if (plan_rank(&plan, "x", in, 1, NPU_MAX_RANK))
        check_even(&plan, "x", in, in->rank - 1);
    plan_broadcast(&plan, "cos", &in[1], in->rank, in->shape);
    plan_broadcast(&plan, "sin", &in[2], in->rank, in->shape);
    job.out = operator_output(&plan, "out", out, TYPES_FLOAT, in);
    return FINISH(PHASE, run_rotary, job);
}
