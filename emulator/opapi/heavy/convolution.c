/* Convolution, as a product for each sample, group and output row. Its rows are the windows, which
 * are gathered a tile at a time, and its columns are the group's filters. */
#include "opapi/heavy/products.h"
#include "opapi/heavy/window.h"

/* All are [batch or filter, channel, height, width]. */
struct job {
    struct view input, weight, bias, out;
    struct window window;
    int64_t n_groups;
    bool is_transposed, rounds_to_half;
};

struct gathering {
    const struct job *job;
    const float *input;
};

/* The input that reaches the output at `place` through `tap`, or -1. */
static int64_t source_of(const struct job *job, size_t axis_number, int64_t place, int64_t tap) {
    const struct window_axis *axis = &job->window.axes[axis_number];
    int64_t source = window_source(axis, place, tap);
    if (job->is_transposed) {
        int64_t spread = place + axis->pad_before - tap * axis->dilation;
        source = spread % axis->stride == 0 ? spread / axis->stride : -1;
    }
    return window_is_inside(axis, source) ? source : -1;
}

static void gather_windows(const void *context, size_t batch, size_t first_row, size_t n_rows,
                           float *packed) {
    const struct gathering *gathering = context;
    const struct job *job = gathering->job;
    const struct window_axis *down = &job->window.axes[0], *across = &job->window.axes[1];
    int64_t n_channels = job->input.shape[1] / job->n_groups, plane = down->n_in * across->n_in;
    int64_t n_taps = down->size * across->size;
    const float *image = gathering->input + (int64_t)batch / down->n_out * n_channels * plane;
    for (int64_t tap = 0; tap < n_taps; tap++) {
        int64_t y = source_of(job, 0, (int64_t)batch % down->n_out, tap / across->size);
        for (size_t row = 0; row < TILE_ROWS; row++) {
            int64_t x = row < n_rows
                            ? source_of(job, 1, (int64_t)(first_row + row), tap % across->size)
                            : -1;
            for (int64_t c = 0; c < n_channels; c++)
                packed[(c * n_taps + tap) * TILE_ROWS + row] =
                    y < 0 || x < 0 ? 0.0f : image[c * plane + y * across->n_in + x];
        }
    }
}

static float *load_operand(struct task *task, const struct job *job, const struct view *view) {
    float *values = heavy_load(task, view);
    if (values && job->rounds_to_half && view->type == ACL_FLOAT)
        heavy_kernels()->round_to_half(values, (size_t)view_count(view));
    return values;
}

static void run_convolution(const void *context, struct task *task) {
    const struct job *job = context;
    int64_t n_channels = job->input.shape[1] / job->n_groups;
    int64_t n_filters = job->out.shape[1] / job->n_groups;
    struct view filters = job->weight;
    if (job->is_transposed) { /* to [group, filter, channel, height, width] */
        filters.shape[0] = n_channels;
        view_insert_axis(&filters, 0, job->n_groups, n_channels * filters.strides[0]);
        view_move_axis(&filters, 2, 1);
    }
    int64_t depth = n_channels * job->weight.shape[2] * job->weight.shape[3];
    struct gathering gathering = {job, load_operand(task, job, &job->input)};
    float *weights = load_operand(task, job, &filters), *bias = heavy_load(task, &job->bias);
    struct view out = heavy_stage(task, &job->out, NULL, 0);
    struct products all = {
        .product.n_rows = (size_t)out.shape[3],
        .product.depth = (size_t)depth,
        .product.n_columns = (size_t)n_filters,
        .product.weight = {(char *)weights, ACL_FLOAT, 0, {1, depth}},
        .product.bias = {(char *)bias, ACL_FLOAT, 0, {0, 1}},
        .product.out = {out.data, out.type, out.offset, {out.strides[3], out.strides[1]}},
        .rank = 3,
        .axes[0] = {(size_t)out.shape[0], .out = out.strides[0]},
        .axes[1] = {(size_t)job->n_groups, .weight = n_filters * depth, .bias = n_filters,
                    .out = n_filters * out.strides[1]},
        .axes[2] = {(size_t)out.shape[2], .out = out.strides[2]},
        .gather = gather_windows,
        .context = &gathering,
    };
    products_run(task, &all);
    heavy_commit(task, &out, &job->out);
}

static void count_transposed(struct plan *plan, struct window *window, const aclIntArray *array) {
    struct window extra = *window;
    window_set(plan, &extra, WINDOW_PADDING, "outputPadding",
               plan_ints(plan, "outputPadding", array));
    for (size_t i = 0; i < 2; i++) {
        struct window_axis *axis = &window->axes[i];
        int64_t n_extra = extra.axes[i].pad_after;
        if (n_extra >= axis->stride && n_extra >= axis->dilation)
            plan_fail(plan, "parameter",
                      "outputPadding must be less than the stride or the dilation");
        axis->n_out =
            window_source(axis, axis->n_in - 1, axis->size - 1) + 1 - axis->pad_after + n_extra;
        if (axis->n_out < 1 || axis->n_out > WINDOW_LIMIT)
            plan_fail(plan, "shape",
                      "the output would be %" PRId64 " long, but must be from 1 to 2^30",
                      axis->n_out);
    }
}

static void plan_channels(struct plan *plan, struct job *job) {
    const int64_t *in = job->input.shape, *weight = job->weight.shape;
    int64_t groups = job->n_groups;
    bool divides = groups > 0 && groups <= in[1] && in[1] % groups == 0 && weight[0] % groups == 0;
    if (!PLAN_CHECK(
            plan,
            divides && (job->is_transposed ? weight[0] == in[1] : weight[1] == in[1] / groups),
            "shape",
            "weight has shape %s, which does not fit %" PRId64 " channels in %" PRId64 " groups",
            VIEW_TEXT(&job->weight), in[1], groups))
        return;
    int64_t shape[] = {in[0], job->is_transposed ? weight[1] * groups : weight[0],
                       job->window.axes[2 - job->window.n_axes].n_out, job->window.axes[1].n_out};
    if (job->bias.is_given)
        plan_shape(plan, "bias", &job->bias, 1, &shape[1]);
    if (plan_shape(plan, "output", &job->out, job->input.rank, shape) && job->window.n_axes == 1) {
        view_insert_axis(&job->input, 2, 1, 0);
        view_insert_axis(&job->weight, 2, 1, 0);
        view_insert_axis(&job->out, 2, 1, 0);
    }
}

aclnnStatus aclnnConvolutionGetWorkspaceSize(const aclTensor *input, const aclTensor *weight,
                                             const aclTensor *bias, const aclIntArray *stride,
                                             const aclIntArray *padding,
                                             const aclIntArray *dilation, bool transposed,
                                             const aclIntArray *outputPadding, int64_t groups,
                                             aclTensor *output, int8_t cubeMathType,
                                             uint64_t *workspaceSize, aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = {.n_groups = groups, .is_transposed = transposed};
    job.input = plan_input(&plan, "input", input, TYPES_FLOAT);
    job.weight = plan_input(&plan, "weight", weight, TYPES_FLOAT);
    job.bias = plan_optional_input(&plan, "bias", bias, TYPES_FLOAT);
    job.out = plan_output(&plan, "output", output, TYPES_FLOAT);
    job.rounds_to_half = heavy_plan_cube(&plan, cubeMathType);
    if (job.input.rank == 5)
        plan_fail(&plan, "shape", "input has rank 5, but 3-D convolution is not emulated");
    plan_rank(&plan, "input", &job.input, 3, 4);
    plan_rank(&plan, "weight", &job.weight, job.input.rank, job.input.rank);

    int n_axes = job.input.rank == 3 ? 1 : 2;
    job.window = window_over(&plan, "input", &job.input, n_axes);
    struct int_array strides = plan_ints(&plan, "stride", stride);
    if (strides.n == 0)
        plan_fail(&plan, "shape", "stride has no values");
    window_set(&plan, &job.window, WINDOW_SIZE, "the size of weight's filters",
               (struct int_array){job.weight.shape + 2, (size_t)n_axes});
    window_set(&plan, &job.window, WINDOW_STRIDE, "stride", strides);
    window_set(&plan, &job.window, WINDOW_PADDING, "padding", plan_ints(&plan, "padding", padding));
    window_set(&plan, &job.window, WINDOW_DILATION, "dilation",
               plan_ints(&plan, "dilation", dilation));
    if (transposed)
        count_transposed(&plan, &job.window, outputPadding);
    else
        window_count(&plan, &job.window, false);
    plan_channels(&plan, &job);
    return plan_finish(&plan, run_convolution, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(Convolution)
