/* map: applies a loop to the elements of views of one shape. Copies and fills are maps too.
 *
 * The result is as if all inputs were read before the output was written, however they overlap.
 * Views have any type but INT4. After a task has failed, these do nothing. */
#pragma once

#include "opapi/plan.h"

enum {
    MAP_MAX_INPUTS = 4
};

/* Gets contiguous arrays. `out` may be exactly one of `in`, whose unused entries repeat
 * the first. */
typedef void map_loop(void *out, const void *const *in, size_t n);

struct map_input {
    struct view view;       /* of the output's shape */
    struct scalar constant; /* stands in for a view that is not given */
    aclDataType type;       /* that the loop reads; as for view_load */
};

struct map {
    map_loop *loop;          /* NULL copies the first input */
    aclDataType loop_type;   /* that it writes: FLOAT, DOUBLE, INT32, INT64 or BOOL */
    aclDataType result_type; /* which its values are rounded to, on their way to the output's */
    bool keeps_pairs;        /* the loop needs pairs of neighbours on the last axis together */
    int n_inputs;
    struct view out;
    struct map_input in[MAP_MAX_INPUTS];
};

/* A task_fn, whose job is a struct map. */
void map_run(const void *job, struct task *task);

/* The one of FLOAT, DOUBLE, INT32 and INT64 in which a type's values are computed. */
aclDataType map_domain(aclDataType type);

/* The views have one shape, and any types. */
void map_copy(struct task *task, const struct view *to, const struct view *from);
void map_fill(struct task *task, const struct view *to, struct scalar value);

/* A contiguous view of the task's memory, with the shape of `like`. */
struct view map_temporary(struct task *task, aclDataType type, const struct view *like);

/* Replaces `in` by a copy if writing `out` might change it. */
void map_detach(struct task *task, struct view *in, const struct view *out);

/* The same, for an operator that reads each row before writing it, and so may work in place. */
void map_detach_unless_same(struct task *task, struct view *in, const struct view *out);
