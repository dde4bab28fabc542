#include "opapi/heavy/compute.h"

#include "backends/cpu/cpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const struct heavy_kernels *const kernel_sets[] = {
    &heavy_kernels_scalar,
#if defined(__x86_64__)
    &heavy_kernels_avx2,
    &heavy_kernels_avx512,
#elif defined(__aarch64__)
    &heavy_kernels_neon,
#endif
};

static const struct heavy_kernels *chosen_kernels;

static void choose_kernels(void) {
    const char *wanted = getenv("ISOTILE_NPU_ISA"), *isa;
    for (size_t i = 0; (isa = cpu_isa_name(i)); i++) {
        for (size_t set = 0; set < COUNT_OF(kernel_sets); set++)
            if (strcmp(kernel_sets[set]->isa, isa) == 0)
                chosen_kernels = kernel_sets[set];
        if (wanted && strcmp(wanted, isa) == 0)
            return;
    }
    if (wanted && *wanted)
        npu_warning(ACL_ERROR_INVALID_PARAM, "setting", "ISOTILE_NPU_ISA",
                    "this processor cannot run \"%s\", so %s is used", wanted, chosen_kernels->isa);
}

const struct heavy_kernels *heavy_kernels(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_kernels);
    return chosen_kernels;
}

size_t heavy_span(size_t n_terms, const size_t *shape, size_t rank) {
    if (!npu_settings()->sums_by_shape)
        return SIZE_MAX;
    uint64_t mixed = n_terms;
    for (size_t i = 0; i < rank; i++) {
        mixed = (mixed + shape[i]) * 0x9e3779b97f4a7c15u;
        mixed ^= mixed >> 29;
    }
    /* From two to eight parts, which cost little more than one. */
    size_t n_steps = n_terms / SPAN_STEP;
    return SPAN_STEP * (1 + n_steps / 8 + (size_t)(mixed % (n_steps * 3 / 4 + 1)));
}

struct grid heavy_grid(const struct view *view, int first_axis) {
    if (!view->is_given)
        return (struct grid){0};
    struct grid grid = {view->data, view->type, view->offset};
    for (int i = 0; i < GRID_RANK && first_axis + i < view->rank; i++)
        grid.strides[i] = view->strides[first_axis + i];
    return grid;
}

struct view heavy_stage(struct task *task, const struct view *out, const struct view *inputs,
                        size_t n_inputs) {
    bool is_shared = out->is_given && view_may_repeat(out);
    for (size_t i = 0; i < n_inputs && out->is_given; i++)
        is_shared = is_shared || (inputs[i].is_given && view_meets(out, &inputs[i]));
    if (!is_shared)
        return *out;
    void *data = task_array(task, (size_t)view_count(out), type_bytes(out->type));
    return view_dense(data, out->type, out->rank, out->shape);
}

void heavy_commit(const struct task *task, const struct view *staged, const struct view *out) {
    if (!task->status && staged->data != out->data)
        view_store_row(out, 0, 0, out->type, staged->data);
}

float *heavy_floats(struct task *task, const struct view *view) {
    return task_array(task, (size_t)view_count(view), sizeof(float));
}

float *heavy_load(struct task *task, const struct view *view) {
    float *values = view->is_given ? heavy_floats(task, view) : NULL;
    if (values && view_count(view) > 0)
        view_load_row(view, 0, 0, ACL_FLOAT, values);
    return values;
}

void heavy_store(const struct task *task, const struct view *view, const float *values) {
    if (!task->status && view->is_given && view_count(view) > 0)
        view_store_row(view, 0, 0, ACL_FLOAT, values);
}

bool heavy_plan_cube(struct plan *plan, int8_t cube_math_type) {
    return PLAN_CHECK(plan, cube_math_type >= 0 && cube_math_type <= 3, "parameter",
                      "cubeMathType is %d, but must be from 0 to 3", cube_math_type) &&
           cube_math_type == 2;
}

void heavy_plan_absent(struct plan *plan, const char *name, const void *argument) {
    if (argument)
        plan_fail(plan, "parameter", "%s is not emulated, and must be NULL", name);
}
