/* compute: what the heavy operators share, between their plans and the kernels.
 * The functions that take a task run on its thread. After a task has failed they do nothing. */
#pragma once

#include "aclnnop/isotile_heavy.h"
#include "opapi/heavy/kernels.h"
#include "opapi/plan.h"

#include <inttypes.h>

/* The fastest set that the processor runs, or the one that ISOTILE_NPU_ISA names. */
const struct heavy_kernels *heavy_kernels(void);

/* The span for a sum of `n_terms` in an operator of this shape: SIZE_MAX, unless sums go by shape.
 * Then any change of the shape is likely to change it. */
size_t heavy_span(size_t n_terms, const size_t *shape, size_t rank);

/* The view's axes from `first_axis` on. */
struct grid heavy_grid(const struct view *view, int first_axis);

/* Where threads can write `out` while they read the inputs: `out` itself, or else temporary memory
 * that heavy_commit then copies to it. */
struct view heavy_stage(struct task *task, const struct view *out, const struct view *inputs,
                        size_t n_inputs);
void heavy_commit(const struct task *task, const struct view *staged, const struct view *out);

/* A whole tensor as contiguous floats that the task owns: room for them, or a copy. The copy of a
 * tensor that is not given is NULL. */
float *heavy_floats(struct task *task, const struct view *view);
float *heavy_load(struct task *task, const struct view *view);
void heavy_store(const struct task *task, const struct view *view, const float *values);

/* Checks a cubeMathType, and returns whether it rounds FLOAT operands to FLOAT16. */
bool heavy_plan_cube(struct plan *plan, int8_t cube_math_type);

/* Refuses an optional argument whose meaning is not emulated. */
void heavy_plan_absent(struct plan *plan, const char *name, const void *argument);
