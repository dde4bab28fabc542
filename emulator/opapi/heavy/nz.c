/* Weights in the FRACTAL_NZ format. Their bytes stay in ND order, and the checker tags them. */
#include "opapi/heavy/compute.h"

#define TYPES_NZ (TYPES_FLOAT | TYPE(INT8))

enum {
    FRACTAL_ROWS = 16,
    FRACTAL_ROW_BYTES = 32
};

static void leave_bytes(const void *job UNUSED, struct task *task UNUSED) {
}

aclnnStatus aclnnTransMatmulWeightGetWorkspaceSize(aclTensor *weight, uint64_t *workspaceSize,
                                                   aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct view view = plan_output(&plan, "weight", weight, TYPES_NZ);
    plan_rank(&plan, "weight", &view, 2, NPU_MAX_RANK);
    if (view.format == ACL_FORMAT_FRACTAL_NZ)
        plan_fail(&plan, "parameter", "weight is labelled FRACTAL_NZ already");
    for (size_t i = 0; i < plan.n_accesses; i++)
        plan.accesses[i].is_labelled_nz = true;
    return plan_finish(&plan, leave_bytes, &view, sizeof view, workspaceSize, executor);
}

DEFINE_LAUNCH(TransMatmulWeight)

static size_t count_stored(struct plan *plan, struct int_array shape, aclDataType type) {
    size_t count = 1;
    for (size_t i = 0; i < shape.n; i++) {
        size_t unit = i == shape.n - 1   ? FRACTAL_ROW_BYTES / type_bytes(type)
                      : i == shape.n - 2 ? FRACTAL_ROWS
                                         : 1;
        if (!PLAN_CHECK(plan,
                        shape.values[i] > 0 &&
                            checked_mul(count, round_up((size_t)shape.values[i], unit), &count) &&
                            count <= PLAN_MAX_ELEMENTS,
                        "shape", "tensorShape is %s, which is empty or too large",
                        SHAPE_TEXT((int)shape.n, shape.values)))
            break;
    }
    return count;
}

aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray *tensorShape, aclDataType dataType,
                                             uint64_t *weightTensorSize) {
    if (!weightTensorSize)
        return npu_error(ACLNN_ERR_PARAM_NULLPTR, "parameter", __func__,
                         "weightTensorSize is NULL");
    struct plan plan;
    plan_begin(&plan, __func__);
    if (!plan_host_pointer(&plan, "weightTensorSize", weightTensorSize))
        return plan.status;
    struct int_array shape = plan_ints(&plan, "tensorShape", tensorShape);
    plan_type(&plan, "dataType", dataType, TYPES_NZ);
    *weightTensorSize = 0;
    if (PLAN_CHECK(&plan, shape.n >= 2 && shape.n <= NPU_MAX_RANK, "shape",
                   "tensorShape has %zu values, but must have from 2 to %d", shape.n,
                   NPU_MAX_RANK)) {
        size_t count = count_stored(&plan, shape, dataType);
        *weightTensorSize = plan_ok(&plan) ? count : 0;
    }
    arena_free(&plan.arena); /* there is no executor to finish the plan with */
    return plan.status;
}
