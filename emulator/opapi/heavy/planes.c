/* The operators that treat each plane of an image on its own: pooling, unfolding and resizing. */
#include "opapi/heavy/window.h"
#include "opapi/sum.h"

#include <math.h>

struct job;

/* `scratch` has room for an input plane. */
typedef void plane_fn(const struct job *job, const float *in, float *out, float *scratch);

struct job {
    struct view in, out;
    struct window window;
    plane_fn *compute;
    int64_t divisor; /* of an average, or 0 for the size of its window */
    bool counts_padding;
};

struct run {
    const struct job *job;
    const float *in;
    float *out;
    int64_t in_size, out_size; /* of a plane */
};

static void compute_planes(const void *context, int64_t first, int64_t end, void *scratch) {
    const struct run *run = context;
    for (int64_t i = first; i < end; i++)
        run->job->compute(run->job, run->in + i * run->in_size, run->out + i * run->out_size,
                          scratch);
}

static void run_planes(const void *context, struct task *task) {
    const struct job *job = context;
    int64_t n_planes = view_count_axes(&job->in, 0, job->in.rank - 2);
    struct run run = {job, heavy_load(task, &job->in), heavy_floats(task, &job->out),
                      view_count(&job->in) / n_planes, view_count(&job->out) / n_planes};
    task_spread(task, n_planes, run.in_size + run.out_size, (size_t)run.in_size * sizeof(float),
                compute_planes, &run);
    heavy_store(task, &job->out, run.out);
}

static struct job plan_images(struct plan *plan, const aclTensor *self, const aclTensor *out,
                              plane_fn *compute) {
    struct job job = {.in = plan_input(plan, "self", self, TYPES_FLOAT), .compute = compute};
    job.out = plan_output(plan, "out", out, (type_set)1 << job.in.type);
    plan_rank(plan, "self", &job.in, 3, 4);
    job.window = window_over(plan, "self", &job.in, 2);
    return job;
}

static void plan_setting(struct plan *plan, struct job *job, enum window_setting setting,
                         const char *name, const aclIntArray *array) {
    window_set(plan, &job->window, setting, name, plan_ints(plan, name, array));
}

/* The output has an element for each place of the window. */
static void plan_places(struct plan *plan, const struct job *job) {
    if (!plan_ok(plan))
        return;
    struct view wanted = job->in;
    for (int i = 0; i < 2; i++)
        wanted.shape[wanted.rank - 2 + i] = job->window.axes[i].n_out;
    plan_shape(plan, "out", &job->out, wanted.rank, wanted.shape);
}

/* ---- Pooling ---- */

struct sources {
    int64_t first, end;
};

static struct sources sources_inside(const struct window_axis *axis, int64_t place) {
    int64_t first = window_source(axis, place, 0),
            end = window_source(axis, place, axis->size - 1) + 1;
    if (first < 0)
        first += (axis->dilation - 1 - first) / axis->dilation * axis->dilation;
    return (struct sources){first, end < axis->n_in ? end : axis->n_in};
}

/* Copies what the window holds of the image, and returns how much that is. */
static size_t collect(const struct window *window, const float *in, int64_t row, int64_t column,
                      float *to) {
    const struct window_axis *down = &window->axes[0], *across = &window->axes[1];
    struct sources ys = sources_inside(down, row), xs = sources_inside(across, column);
    size_t n = 0;
    for (int64_t y = ys.first; y < ys.end; y += down->dilation)
        for (int64_t x = xs.first; x < xs.end; x += across->dilation)
            to[n++] = in[y * across->n_in + x];
    return n;
}

static int64_t padded_size(const struct window_axis *axis, int64_t place) {
    int64_t room = axis->n_in + axis->pad_after - window_source(axis, place, 0);
    return room < axis->size ? room : axis->size;
}

static void average_plane(const struct job *job, const float *in, float *out, float *scratch) {
    const struct window_axis *down = &job->window.axes[0], *across = &job->window.axes[1];
    size_t n_lanes = sum_lanes(&job->in);
    for (int64_t row = 0; row < down->n_out; row++)
        for (int64_t column = 0; column < across->n_out; column++) {
            size_t n = collect(&job->window, in, row, column, scratch);
            int64_t divisor = job->divisor ? job->divisor
                              : job->counts_padding
                                  ? padded_size(down, row) * padded_size(across, column)
                                  : (int64_t)n;
            *out++ = sum_floats(scratch, n, n_lanes) / (float)divisor;
        }
}

static void maximise_plane(const struct job *job, const float *in, float *out, float *scratch) {
    for (int64_t row = 0; row < job->window.axes[0].n_out; row++)
        for (int64_t column = 0; column < job->window.axes[1].n_out; column++) {
            size_t n = collect(&job->window, in, row, column, scratch);
            float most = -INFINITY;
            for (size_t i = 0; i < n; i++)
                most = scratch[i] > most || isnan(scratch[i]) ? scratch[i] : most;
            *out++ = most;
        }
}

static void plan_pool(struct plan *plan, struct job *job, bool rounds_up) {
    for (size_t i = 0; i < 2; i++) {
        const struct window_axis *axis = &job->window.axes[i];
        if (axis->pad_before > axis->size / 2 || axis->pad_after > axis->size / 2)
            plan_fail(plan, "parameter",
                      "the padding must be at most half of the window, which is %" PRId64,
                      axis->size);
    }
    window_count(plan, &job->window, rounds_up);
    plan_places(plan, job);
}

aclnnStatus aclnnAvgPool2dGetWorkspaceSize(const aclTensor *self, const aclIntArray *kernelSize,
                                           const aclIntArray *strides, const aclIntArray *padding,
                                           bool ceilMode, bool countIncludePad,
                                           int64_t divisorOverride, int8_t cubeMathType,
                                           aclTensor *out, uint64_t *workspaceSize,
                                           aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = plan_images(&plan, self, out, average_plane);
    job.divisor = divisorOverride;
    job.counts_padding = countIncludePad;
    heavy_plan_cube(&plan, cubeMathType);
    plan_setting(&plan, &job, WINDOW_SIZE, "kernelSize", kernelSize);
    plan_setting(&plan, &job, WINDOW_STRIDE, "strides", strides);
    plan_setting(&plan, &job, WINDOW_PADDING, "padding", padding);
    plan_pool(&plan, &job, ceilMode);
    return plan_finish(&plan, run_planes, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(AvgPool2d)

aclnnStatus aclnnMaxPoolGetWorkspaceSize(const aclTensor *self, const aclIntArray *kernelShape,
                                         const aclIntArray *strides, int64_t autoPad,
                                         const aclIntArray *pads, const aclIntArray *dilations,
                                         int64_t ceilMode, aclTensor *out, uint64_t *workspaceSize,
                                         aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = plan_images(&plan, self, out, maximise_plane);
    if (autoPad != 0)
        plan_fail(&plan, "parameter", "autoPad %" PRId64 " is not emulated; pass 0 and pads",
                  autoPad);
    plan_setting(&plan, &job, WINDOW_SIZE, "kernelShape", kernelShape);
    plan_setting(&plan, &job, WINDOW_STRIDE, "strides", strides);
    plan_setting(&plan, &job, WINDOW_PADDING, "pads", pads);
    plan_setting(&plan, &job, WINDOW_DILATION, "dilations", dilations);
    plan_pool(&plan, &job, ceilMode != 0);
    return plan_finish(&plan, run_planes, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(MaxPool)

/* ---- Unfolding ---- */

static void unfold_plane(const struct job *job, const float *in, float *out,
                         float *scratch UNUSED) {
    const struct window_axis *down = &job->window.axes[0], *across = &job->window.axes[1];
    for (int64_t tap = 0; tap < down->size * across->size; tap++) {
        int64_t tap_down = tap / across->size, tap_across = tap % across->size;
        for (int64_t row = 0; row < down->n_out; row++)
            for (int64_t column = 0; column < across->n_out; column++) {
                int64_t y = window_source(down, row, tap_down),
                        x = window_source(across, column, tap_across);
                bool is_inside = window_is_inside(down, y) && window_is_inside(across, x);
                *out++ = is_inside ? in[y * across->n_in + x] : 0.0f;
            }
    }
}

aclnnStatus aclnnIm2colGetWorkspaceSize(const aclTensor *self, const aclIntArray *kernelSize,
                                        const aclIntArray *dilation, const aclIntArray *padding,
                                        const aclIntArray *stride, const aclTensor *out,
                                        uint64_t *workspaceSize, aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = plan_images(&plan, self, out, unfold_plane);
    plan_setting(&plan, &job, WINDOW_SIZE, "kernelSize", kernelSize);
    plan_setting(&plan, &job, WINDOW_DILATION, "dilation", dilation);
    plan_setting(&plan, &job, WINDOW_PADDING, "padding", padding);
    plan_setting(&plan, &job, WINDOW_STRIDE, "stride", stride);
    if (window_count(&plan, &job.window, false)) {
        const struct window_axis *axes = job.window.axes;
        struct view wanted = job.in;
        int64_t *last = &wanted.shape[wanted.rank - 3];
        if (__builtin_mul_overflow(last[0], axes[0].size * axes[1].size, &last[0]))
            plan_fail(&plan, "shape", "kernelSize is too large for any output");
        last[1] = axes[0].n_out * axes[1].n_out;
        plan_shape(&plan, "out", &job.out, wanted.rank - 1, wanted.shape);
    }
    return plan_finish(&plan, run_planes, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(Im2col)

/* ---- Resizing ---- */

/* In float, as PyTorch has it. */
static int64_t nearest_source(const struct window_axis *axis, int64_t place) {
    int64_t source = (int64_t)((float)place * ((float)axis->n_in / (float)axis->n_out));
    return source < axis->n_in ? source : axis->n_in - 1;
}

static void resize_plane(const struct job *job, const float *in, float *out,
                         float *scratch UNUSED) {
    const struct window_axis *down = &job->window.axes[0], *across = &job->window.axes[1];
    for (int64_t row = 0; row < down->n_out; row++) {
        const float *line = in + nearest_source(down, row) * across->n_in;
        for (int64_t column = 0; column < across->n_out; column++)
            *out++ = line[nearest_source(across, column)];
    }
}

aclnnStatus aclnnUpsampleNearest2dGetWorkspaceSize(const aclTensor *self,
                                                   const aclIntArray *outputSize, aclTensor *out,
                                                   uint64_t *workspaceSize,
                                                   aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = plan_images(&plan, self, out, resize_plane);
    plan_setting(&plan, &job, WINDOW_SIZE, "outputSize", outputSize);
    for (size_t i = 0; i < 2; i++)
        job.window.axes[i].n_out = job.window.axes[i].size;
    plan_places(&plan, &job);
    return plan_finish(&plan, run_planes, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(UpsampleNearest2d)
