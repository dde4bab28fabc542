/* emitter: the state of writing one kernel, and what the folder's files call of each other.
 *
 * Integers and pointers are unsigned in the source, so that they wrap, and are made signed where
 * that matters. An instruction that no call performs on its own pipe borrows another one: a flag
 * goes there, and one comes back, so to the rest of the program nothing has changed. Those flags
 * have the id 7, which no pipe program uses. All text lives in the program's arena. */
#pragma once

#include "tile/ascend_c/ascend_c.h"
#include "tile/ir/walk.h"

#include <string.h>

enum {
    UB_BLOCK = 32,            /* the bytes to which copies and vector calls are aligned */
    CELL_BYTES = 4 * UB_BLOCK /* through which single numbers pass between pipes */
};

/* A window, or memory of the emitter's own. */
struct place {
    const char *first; /* its first element: a pointer, or on A2 and A3 in UB a LocalTensor */
    const char *name;  /* as a function's parameter */
    enum tile_space space;
    struct tile_type type;
    int64_t strides[TILE_MAX_RANK];      /* 0 where the extent is 1 */
    size_t alignment;                    /* of `first`, in bytes */
    const struct tile_op *buffer, *view; /* may be NULL */
    bool is_whole;                       /* so the padding after it is its own too */
};

/* A vector function, while its body is written. */
struct function {
    bool has_threads;
    struct parameter {
        const char *declaration, *name, *argument;
    } * parameters;
    size_t n_parameters, outer_depth;
};

struct emitter {
    struct tile_program *program;
    bool is_950, is_on_cube, is_mixed;
    bool is_compiled; /* from a source, whose places it names */
    const char *sub_core;
    enum ascend_c_remedy remedy;
    struct buf *result, *out; /* the second is `body` or `function_body` */
    struct buf body, function_body, register_functions, thread_functions, kernel;
    size_t depth, n_names;
    struct tile_location last_comment;
    const struct tile_op *op; /* that is being written */
    struct tile_uses *uses;
    const char **texts;        /* of the scalar unit's values, by id */
    struct function *function; /* NULL on the scalar unit */
    const struct tile_op *first_threads;
    /* By memory: the factor that spreads the addresses, and the end of the buffers. */
    size_t spreads[TILE_SPACE_COUNT], used_bytes[TILE_SPACE_COUNT];
    size_t ub_bytes, stage_bytes; /* with what the emitter has added; of each of the two stages */
    bool has_constants, needs_identity; /* in L1 */
    bool may_spoil_factors;             /* no product has its factors in L0 as sums are started */
    bool *are_infinite;                 /* for infinities.c */
    const char **clears; /* by a dot's id: a variable that says when it starts from zero */
};

/* text.c */

const char *asc_text(struct emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);

/* Writes a line. Braces at its ends move the margin. */
void asc_line(struct emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);

const char *asc_new_name(struct emitter *e, const char *stem);

/* An expression without the parentheses round it. */
const char *asc_bare(struct emitter *e, const char *expression);
const char *asc_sum(struct emitter *e, const char *a, const char *b);
const char *asc_scaled(struct emitter *e, const char *a, int64_t factor);

/* Opens a loop from 0, unless it has one turn, and gives its counter. */
const char *asc_open_loop(struct emitter *e, const char *stem, size_t n_turns);
void asc_close_loop(struct emitter *e, size_t n_turns);

/* `op` may be NULL, for the operation that is being written. */
_Noreturn void asc_refuse(struct emitter *e, const struct tile_op *op, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* For asc_refuse, where the compiler might do otherwise. Gives `e`. */
struct emitter *asc_try(struct emitter *e, enum ascend_c_remedy remedy);

/* False if its place is only that in the text of a compiled program. */
bool asc_has_source(const struct emitter *e, const struct tile_op *op);

/* functions.c */

void asc_begin_function(struct emitter *e, bool has_threads);

/* Ends it, and writes its call. Without threads, `n_threads` is not used. */
void asc_call_function(struct emitter *e, size_t n_threads);

/* What stands for a text of the scalar unit here: in a function a parameter, and else itself. */
const char *asc_pass(struct emitter *e, const char *type, const char *name, const char *argument);
const char *asc_pass_place(struct emitter *e, const struct place *place);

/* scalars.c */

/* In a variable, and in a buffer. */
const char *asc_value_type(struct emitter *e, enum tile_element element);
const char *asc_stored_type(struct emitter *e, enum tile_element element);
const char *asc_literal(struct emitter *e, enum tile_element element, int64_t bits);

/* A constant, or a value of the scalar unit. */
const char *asc_scalar(struct emitter *e, const struct tile_value *value);

/* The same as an int64_t, and as its type in a buffer. */
const char *asc_wide(struct emitter *e, const struct tile_value *value);
const char *asc_as_stored(struct emitter *e, const struct tile_value *value);

/* `text` stands for the value. */
const char *asc_signed(struct emitter *e, const struct tile_value *value, const char *text);

/* An elementwise operation on these texts. It may write lines. */
const char *asc_compute(struct emitter *e, const struct tile_op *op, const char *const *in);

/* A new constant with this value. */
const char *asc_define(struct emitter *e, enum tile_element element, const char *expression);

/* math.c */

/* On floats. */
const char *asc_math(struct emitter *e, const struct tile_op *op, const char *const *in);

/* The vector call of A2 and A3 for a TILE_MATH, or NULL. */
const char *asc_math_call(const struct tile_op *op, bool *needs_scratch);

/* places.c */

void asc_plan_memory(struct emitter *e);
void asc_declare_buffers(struct emitter *e);
struct place asc_place(struct emitter *e, const struct tile_value *window);

/* Of a window in L1 or L0, as it lies there. */
struct matrix {
    const char *first, *type;
    size_t n_rows, n_columns, pitch, size;
    bool is_transposed, is_whole; /* the first by its view */
};
struct matrix asc_matrix(struct emitter *e, const struct tile_value *window);

/* Beyond the buffers. False if there is no room. `*offset` begins as 0, and moves on. */
bool asc_take_spare(struct emitter *e, struct tile_type type, size_t *offset, struct place *place);
struct place asc_cell(struct emitter *e, enum tile_element element);

/* Workspace for a tile on its way into the cube core, or out of it. */
struct place asc_stage(struct emitter *e, struct tile_type type, bool is_outward);

/* A LocalTensor takes no negative index. So this gives the one that `first` is a part of, and has
 * the index count from there. */
const char *asc_tensor_of(struct emitter *e, const char *first, const char **index);

/* `first`, moved on by some elements. */
const char *asc_offset(struct emitter *e, enum tile_space space, const char *first,
                       const char *n_elements);

/* Whether writing one may change the other; and whether it can change only the same element. */
bool asc_overlap(const struct place *a, const struct place *b);
bool asc_is_in_step(const struct place *a, const struct place *b);

/* rows.c */

/* The sum of strides times the position of a row-major index, over the first `rank` axes. */
const char *asc_position(struct emitter *e, const char *index, size_t rank, const int64_t *dims,
                         const int64_t *strides);

/* Tiles of one shape as rows, in each of which every tile is contiguous or has one value. */
struct rows {
    const struct tile_shape *shape;
    size_t rank, n_rows, length; /* the first so many axes count the rows */
};
struct rows asc_whole_row(const struct tile_shape *shape);
void asc_fit_rows(struct rows *rows, const int64_t *strides);
bool asc_is_constant_in_row(const struct rows *rows, const int64_t *strides);
bool asc_has_aligned_rows(const struct rows *rows, const struct place *place);
const char *asc_row_start(struct emitter *e, const struct rows *rows, const int64_t *strides,
                          const char *row);

/* flags.c */

void asc_flag(struct emitter *e, const struct tile_op *op);
void asc_barrier(struct emitter *e, enum tile_pipe pipe);
void asc_hand_over(struct emitter *e, enum tile_pipe from, enum tile_pipe to);

/* `turn` mod `n`. */
const char *asc_turn(struct emitter *e, const struct tile_value *turn, int64_t n);

/* control.c */

void asc_block(struct emitter *e, const struct tile_block *block);

/* Whether a `for` has a turn for this counter, which is signed. */
const char *asc_goes_on(struct emitter *e, const struct tile_op *loop, const char *counter);

/* elements.c: single elements of an instruction's tiles, for threads or for the scalar unit. */

struct scope {
    struct emitter *e;
    const struct tile_op *instruction;
    const struct tile_value *staged; /* may be NULL; else it is found in `stage` */
    struct place stage;
    struct tile_map known; /* within one pair of braces */
};

const char *asc_element(struct scope *s, const struct tile_value *value, const char *index);
const char *asc_read(struct emitter *e, const struct place *place, const char *index);
void asc_write(struct emitter *e, const struct place *place, const char *index, const char *value);
void asc_store(struct scope *s, const struct tile_op *store, const char *index);

static inline struct scope asc_inner_scope(const struct scope *s) {
    return (struct scope){s->e, s->instruction, s->staged, s->stage};
}

/* folds.c */

/* The add, min or max that is all of a reduction's block, or NULL. */
const struct tile_op *asc_plain_combiner(const struct tile_op *reduce);

/* One text for each result. */
const char **asc_reduce(struct scope *s, const struct tile_op *op, const char *index);

/* A row of a scan or a prefix sum, or a whole histogram. */
void asc_fold_row(struct scope *s, const struct tile_op *op, const struct place *targets,
                  const char *row);

/* loops.c: any instruction, element by element. */

void asc_by_elements(struct emitter *e, const struct tile_op *op);

/* The block of an access whose guard fails, on the scalar unit.
 * `place` has the tile, or gets it. */
void asc_fallback(struct emitter *e, const struct tile_op *access, const struct place *place);

/* The faster ways for an instruction of V. They return false, having written nothing, if it is not
 * of their kind. */
bool asc_by_vector_calls(struct emitter *e, const struct tile_op *op); /* A2 and A3 */
bool asc_by_registers(struct emitter *e, const struct tile_op *op);    /* the 950 */

/* copies.c: between UB and GM or L1. */

void asc_vector_copy(struct emitter *e, const struct tile_op *op);

/* An Axis of the helpers. */
const char *asc_axis(struct emitter *e, const struct tile_op *access, size_t axis);
const char *asc_whole_axis(struct emitter *e, const struct place *place, size_t axis);

/* Opens the branch of a guard that holds, if it can fail. */
bool asc_open_guard(struct emitter *e, const struct tile_op *access);

/* cube.c, sums.c */

void asc_cube_instruction(struct emitter *e, const struct tile_op *op);

/* A fill of L0C, or a copy from L1 to there. */
void asc_start_sums(struct emitter *e, const struct tile_op *op);
void asc_fill_sums(struct emitter *e, const struct matrix *sums, const struct tile_value *value);

/* A matrix that asc_mmad can take, which must lie as if it were a buffer by itself. */
struct matrix asc_factor_or_sums(struct emitter *e, const struct tile_value *window);

/* infinities.c */

bool asc_may_be_infinite(struct emitter *e, const struct tile_value *window);

/* helpers.c: appends those that `users` name, in the order of their files. `qualifier` takes the
 * place of __aicore__. */
void asc_add_helpers(struct emitter *e, const char *const *files, const char *users,
                     const char *qualifier);
