/* The operators that multiply matrices. */
#include "opapi/general/functions.h"
#include "opapi/heavy/products.h"

enum {
    X,
    WEIGHT,
    SCALE,
    ZERO,
    BIAS,
    N_INPUTS
};

/* x is [..., M, K], the weight [..., K, N] and out [..., M, N], with the same batch axes. */
struct job {
    struct view inputs[N_INPUTS], out;
    size_t group;
    bool rounds_to_half;
};

/* Products that share a weight fill row tiles better as one. */
static void fold_batch_into_rows(struct products *all) {
    struct product *product = &all->product;
    for (; all->rank > 0; all->rank--) {
        const struct batch_axis *axis = &all->axes[all->rank - 1];
        int64_t n_rows = (int64_t)product->n_rows;
        if (axis->length == 1)
            continue;
        if (axis->weight != 0)
            return;
        if (n_rows == 1) {
            all->x.strides[0] = axis->x;
            product->out.strides[0] = axis->out;
        } else if (axis->x != n_rows * all->x.strides[0] ||
                   axis->out != n_rows * product->out.strides[0]) {
            return;
        }
        product->n_rows *= axis->length;
    }
}

static void run_matmul(const void *context, struct task *task) {
    const struct job *job = context;
    const struct view *x = &job->inputs[X], *weight = &job->inputs[WEIGHT];
    struct view out = heavy_stage(task, &job->out, job->inputs, N_INPUTS);
    int rank = out.rank - 2;
    struct products all = {
        .product.n_rows = (size_t)out.shape[rank],
        .product.depth = (size_t)x->shape[rank + 1],
        .product.n_columns = (size_t)out.shape[rank + 1],
        .product.group = job->group,
        .product.rounds_to_half = job->rounds_to_half,
        .product.weight = heavy_grid(weight, rank),
        .product.scale = heavy_grid(&job->inputs[SCALE], 0),
        .product.zero = heavy_grid(&job->inputs[ZERO], 0),
        .product.bias = heavy_grid(&job->inputs[BIAS], 0),
        .product.out = heavy_grid(&out, rank),
        .x = heavy_grid(x, rank),
        .rank = (size_t)rank,
    };
    for (int i = 0; i < rank; i++)
        all.axes[i] = (struct batch_axis){(size_t)out.shape[i], x->strides[i], weight->strides[i],
                                          0, out.strides[i]};
    fold_batch_into_rows(&all);
    products_run(task, &all);
    heavy_commit(task, &out, &job->out);
}

/* Applies NumPy's rules for vectors and batches. */
static void plan_shapes(struct plan *plan, struct job *job, const char *const names[3]) {
    struct view *x = &job->inputs[X], *weight = &job->inputs[WEIGHT];
    if (!plan_ok(plan))
        return;
    const struct view given_x = *x, given_weight = *weight;
    bool has_rows = x->rank > 1, has_columns = weight->rank > 1;
    if (!has_rows)
        view_insert_axis(x, 0, 1, 0);
    if (!has_columns)
        view_insert_axis(weight, 1, 1, 0);
    while (x->rank != weight->rank)
        view_insert_axis(x->rank < weight->rank ? x : weight, 0, 1, 0);

    int rank = x->rank - 2, out_rank = rank;
    int64_t shape[NPU_MAX_RANK];
    bool batches_agree = true;
    for (int i = 0; i < rank; i++) {
        shape[i] = x->shape[i] == 1 ? weight->shape[i] : x->shape[i];
        batches_agree = batches_agree && (weight->shape[i] == 1 || weight->shape[i] == shape[i]);
    }
    if (has_rows)
        shape[out_rank++] = x->shape[rank];
    if (has_columns)
        shape[out_rank++] = weight->shape[rank + 1];
    if (!PLAN_CHECK(plan, batches_agree && x->shape[rank + 1] == weight->shape[rank], "shape",
                    "%s has shape %s and %s has %s, whose %s", names[0], VIEW_TEXT(&given_x),
                    names[1], VIEW_TEXT(&given_weight),
                    batches_agree ? "inner axes differ" : "batches do not broadcast") ||
        !plan_shape(plan, names[2], &job->out, out_rank, shape))
        return;
    if (!has_rows)
        view_insert_axis(&job->out, rank, 1, 0);
    if (!has_columns)
        view_insert_axis(&job->out, rank + 1, 1, 0);
}

/* A rank of 0 stands for any. */
struct matmul_form {
    const char *names[3];
    int ranks[2];
};

static aclnnStatus plan_matmul(const char *call, const struct matmul_form *form,
                               const aclTensor *self, const aclTensor *other, aclTensor *out,
                               int8_t cube_math_type, uint64_t *workspace_bytes,
                               aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, call);
    struct job job = {0};
    for (int i = X; i <= WEIGHT; i++) {
        int rank = form->ranks[i];
        job.inputs[i] = plan_input(&plan, form->names[i], i == X ? self : other, TYPES_FLOAT);
        plan_rank(&plan, form->names[i], &job.inputs[i], rank ? rank : 1,
                  rank ? rank : NPU_MAX_RANK);
    }
    job.out = plan_output(&plan, form->names[2], out, TYPES_FLOAT);
    job.rounds_to_half = heavy_plan_cube(&plan, cube_math_type);
    plan_shapes(&plan, &job, form->names);
    return plan_finish(&plan, run_matmul, &job, sizeof job, workspace_bytes, executor);
}

#define DEFINE_MATMUL(name, other, self_rank, other_rank)                                          \
    aclnnStatus aclnn##name##GetWorkspaceSize(const aclTensor *self, const aclTensor *(other),     \
                                              aclTensor *out, int8_t cubeMathType,                 \
                                              uint64_t *workspaceSize, aclOpExecutor **executor) { \
        static const struct matmul_form form = {{"self", #other, "out"}, {self_rank, other_rank}}; \
        return plan_matmul(__func__, &form, self, other, out, cubeMathType, workspaceSize,         \
                           executor);                                                              \
    }                                                                                              \
    DEFINE_LAUNCH(name)

DEFINE_MATMUL(Mm, mat2, 2, 2)
DEFINE_MATMUL(BatchMatMul, mat2, 3, 3)
DEFINE_MATMUL(Matmul, mat2, 0, 0)
DEFINE_MATMUL(Mv, vec, 2, 1)

/* ---- A product and an addend ---- */

struct addmm {
    struct job product;
    struct scalar beta, alpha;
};

static void run_addmm(const void *context, struct task *task) {
    const struct addmm *job = context;
    if (job->beta.real == 1 && job->alpha.real == 1) {
        run_matmul(&job->product, task);
        return;
    }
    struct job plain = job->product;
    plain.inputs[BIAS].is_given = false;
    plain.out = map_temporary(task, ACL_FLOAT, &plain.out);
    if (task->status)
        return;
    run_matmul(&plain, task);
    struct map_input product = {plain.out, .type = ACL_FLOAT};
    map_run(&(struct map){function_mul.f32, ACL_FLOAT, ACL_FLOAT, .n_inputs = 2, .out = plain.out,
                          .in = {product, {.constant = job->alpha, .type = ACL_FLOAT}}},
            task);
    if (job->beta.real == 0)
        map_copy(task, &job->product.out, &plain.out);
    else
        map_run(&(struct map){function_add.f32, ACL_FLOAT, ACL_FLOAT, .n_inputs = 3,
                              .out = job->product.out,
                              .in = {product,
                                     {job->product.inputs[BIAS], .type = ACL_FLOAT},
                                     {.constant = job->beta, .type = ACL_FLOAT}}},
                task);
}

aclnnStatus aclnnAddmmGetWorkspaceSize(const aclTensor *self, const aclTensor *mat1,
                                       const aclTensor *mat2, const aclScalar *beta,
                                       const aclScalar *alpha, aclTensor *out, int8_t cubeMathType,
                                       uint64_t *workspaceSize, aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct addmm job = {.product.inputs[BIAS] = plan_input(&plan, "self", self, TYPES_FLOAT)};
    struct job *product = &job.product;
    product->inputs[X] = plan_input(&plan, "mat1", mat1, TYPES_FLOAT);
    product->inputs[WEIGHT] = plan_input(&plan, "mat2", mat2, TYPES_FLOAT);
    plan_rank(&plan, "mat1", &product->inputs[X], 2, 2);
    plan_rank(&plan, "mat2", &product->inputs[WEIGHT], 2, 2);
    job.beta = plan_scalar(&plan, "beta", beta);
    job.alpha = plan_scalar(&plan, "alpha", alpha);
    product->out = plan_output(&plan, "out", out, TYPES_FLOAT);
    product->rounds_to_half = heavy_plan_cube(&plan, cubeMathType);
    plan_shapes(&plan, product, (const char *const[]){"mat1", "mat2", "out"});
    plan_broadcast(&plan, "self", &product->inputs[BIAS], 2, product->out.shape);
    return plan_finish(&plan, run_addmm, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(Addmm)

/* ---- Quantised weights ---- */

static void plan_groups(struct plan *plan, struct job *job, int group) {
    struct view *scale = &job->inputs[SCALE], *zero = &job->inputs[ZERO],
                *bias = &job->inputs[BIAS];
    int64_t depth = job->inputs[WEIGHT].shape[0], n_columns = job->inputs[WEIGHT].shape[1];
    if (!PLAN_CHECK(plan, group == 0 || (group > 0 && group % GROUP_STEP == 0 && group < depth),
                    "parameter",
                    "antiquantGroupSize is %d, but must be 0 or a multiple of 32 below K, which is "
                    "%" PRId64,
                    group, depth))
        return;
    if (zero->is_given)
        plan_shape(plan, "antiquantOffset", zero, scale->rank, scale->shape);
    const int64_t row[] = {1, n_columns};
    if (group) {
        job->group = (size_t)group;
        plan_shape(plan, "antiquantScale", scale, 2,
                   (int64_t[]){(depth + group - 1) / group, n_columns});
    } else {
        job->group = round_up((size_t)depth + 1, GROUP_STEP);
        plan_broadcast(plan, "antiquantScale", scale, 2, row);
        if (zero->is_given)
            plan_broadcast(plan, "antiquantOffset", zero, 2, row);
    }
    if (bias->is_given)
        plan_broadcast(plan, "bias", bias, 2, row);
}

aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor *x, const aclTensor *weight, const aclTensor *antiquantScale,
    const aclTensor *antiquantOffset, const aclTensor *quantScale, const aclTensor *quantOffset,
    const aclTensor *bias, int antiquantGroupSize, const aclTensor *y, uint64_t *workspaceSize,
    aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    heavy_plan_absent(&plan, "quantScale", quantScale);
    heavy_plan_absent(&plan, "quantOffset", quantOffset);
    struct job job = {.inputs[X] = plan_input(&plan, "x", x, TYPE(FLOAT16) | TYPE(BF16))};
    type_set like_x = (type_set)1 << job.inputs[X].type;
    job.inputs[WEIGHT] = plan_input(&plan, "weight", weight, TYPE(INT8) | TYPE(INT4));
    job.inputs[SCALE] = plan_input(&plan, "antiquantScale", antiquantScale, like_x);
    job.inputs[ZERO] = plan_optional_input(&plan, "antiquantOffset", antiquantOffset, like_x);
    job.inputs[BIAS] = plan_optional_input(&plan, "bias", bias, like_x | TYPE(FLOAT));
    job.out = plan_output(&plan, "y", y, like_x);
    plan_rank(&plan, "x", &job.inputs[X], 2, 2);
    plan_rank(&plan, "weight", &job.inputs[WEIGHT], 2, 2);
    plan_shapes(&plan, &job, (const char *const[]){"x", "weight", "y"});
    plan_groups(&plan, &job, antiquantGroupSize);
    return plan_finish(&plan, run_matmul, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(WeightQuantBatchMatmulV2)
