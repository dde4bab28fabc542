/* buffers: what the passes share once tiles are buffers. A program's first operations declare
 * those, so while it is numbered, a declaration's id is its buffer's index. */
#pragma once

#include "tile/ascend/tiles.h"

enum {
    MOST_STAGES = 8,
    MOST_PIPELINES = 8,
    UNROLL_DEPTH = 2
};

/* Iteration t + distance of a stage begins after iteration t of another has. */
struct stage_order {
    size_t from, to, distance;
};

/* Stages are numbered from 1, in the order in which one iteration passes them. */
struct ascend_pipeline {
    size_t index, n_stages, n_levels;
    enum tile_pipe cores[MOST_STAGES + 1];
    size_t levels[MOST_STAGES + 1]; /* stages that feed each other in a circle share one */
    size_t ranks[MOST_STAGES + 1];  /* within a step of the skewed loop */
    struct stage_order *orders;     /* that the flags rely on */
    size_t n_orders;
};

struct buffer_list {
    struct tile_op **declarations;
    size_t count;
};

struct buffer_list list_buffers(struct tile_program *program);

/* Inserts after the last declaration. */
struct tile_builder builder_after_buffers(struct tile_program *program);

struct tile_value *declare_buffer(struct tile_builder *b, struct tile_type type,
                                  enum tile_space space);

struct touch {
    const struct tile_op *buffer;
    bool is_write, is_whole;
};

struct touches {
    struct touch *items;
    size_t count;
};

/* Of an instruction or an `undefined`: its reads, and then its writes.
 * Other operations have none. */
struct touches touches_of(struct tile_program *program, struct tile_op *op);

/* For each buffer, the innermost block that has all of its touches, or NULL. No value lives in it
 * from one run of that block to the next. */
struct tile_block **find_homes(struct tile_program *program);

struct gm_use {
    uint64_t read, written; /* a bit for each tensor */
};

/* Of an operation and all within it. */
struct gm_use gm_use_of(struct tile_op *op);

static inline bool gm_uses_conflict(struct gm_use a, struct gm_use b) {
    return (a.written & (b.read | b.written)) || (a.read & b.written);
}

/* Whether a loop within one program may run the block again. Programs need no order among them. */
bool repeats_in_a_program(const struct tile_block *block);

static inline enum tile_pipe core_kind(const struct tile_op *op) {
    return op->core == CORE_VECTOR0 ? CORE_VECTOR : op->core;
}

struct tile_value *make_instruction(struct tile_builder *b, struct tile_op *op, enum tile_pipe core,
                                    enum tile_pipe pipe, struct tile_value *target);
void make_transfer(struct tile_builder *b, enum tile_pipe core, enum tile_pipe pipe,
                   struct tile_value *target, struct tile_value *source);

struct tile_value *make_variable(struct tile_builder *b, struct tile_value *first);
struct tile_value *make_get(struct tile_builder *b, struct tile_value *variable);
void make_put(struct tile_builder *b, struct tile_value *variable, struct tile_value *value);

/* `turn` may be NULL if there is one id. */
struct tile_op *make_flag(struct tile_builder *b, enum tile_opcode opcode, enum tile_pipe core,
                          const int64_t attributes[FLAG_IDS + 1], struct tile_value *turn);
struct tile_op *make_barrier(struct tile_builder *b, enum tile_pipe core, enum tile_pipe pipe);
void make_meeting(struct tile_builder *b);

/* How often the block has run before, from a variable of its own, as a `get` at its start. */
struct tile_value *turn_of(struct tile_program *program, struct tile_block *block);

/* By the id of each operation, whether it is needed: with PIPE_NONE for the kernel's effects, with
 * a core for that core's instructions and flags, and with PIPE_ALL for those of any core. */
bool *find_needed(struct tile_program *program, enum tile_pipe core);
void prune(struct tile_program *program, enum tile_pipe core);

/* Sets `tensors` in each access, while tiles are still values. */
void find_tensors(struct tile_program *program);

/* Ends the attempt, so that the search tries without pipelining. */
_Noreturn void give_up_pipelining(struct tile_program *program);
