/* execute: runs operations. A value is stored as its elements in row-major order.
 *
 * The interpreter runs everything this way. Compiled kernels do so for the operations that would
 * gain little from code of their own. */
#pragma once

#include "ops/block.h"
#include "tile/ir/ir.h"

#include <pthread.h>
#include <stdatomic.h>

/* Runs of `n_bytes` at address + sum of stride * index. */
struct tile_footprint {
    uint64_t address;
    size_t n_bytes, rank;
    struct tile_stride {
        int64_t extent, stride;
    } axes[TILE_MAX_RANK];
};

/* What the threads of a launch share. */
struct tile_run {
    const struct tile_program *program;
    const isotile_launch_args *args;
    const struct block_routines *routines;
    pthread_mutex_t lock;
    _Atomic int64_t failed_program; /* the lowest so far, or INT64_MAX */
    isotile_error error;            /* that program's */
    /* Only for the simulator, which sees each access first and says where its address is. */
    char *(*reach)(struct tile_run *run, const struct tile_op *op, struct tile_footprint *bytes);
    double polled_ns; /* a poll looks once, and has been going on for so long */
    bool must_poll_again;
};

/* The box of a block access. False if that is empty. */
bool tile_block_footprint(const struct tile_op *op, void *const *operands,
                          struct tile_footprint *bytes);

/* For an operation that has no blocks, or a block access whose guard holds. False if the program
 * must end, since it or another one has failed. */
bool tile_execute(struct tile_run *run, const struct tile_op *op, void *const *operands,
                  void *result);

/* The part of it for TILE_PRINT, TILE_ASSERT and TILE_CHECK. */
bool tile_speak(struct tile_run *run, const struct tile_op *op, void *const *operands);

/* Gives each value a place in a thread's memory, and returns the size of that. */
size_t tile_interpreter_prepare(struct tile_program *program);

/* Runs the body once, on a program that has been prepared. */
bool tile_interpret(struct tile_run *run, const int64_t launch[TILE_LAUNCH_VALUE_COUNT],
                    char *memory);

/* A value's place in that memory. */
void *tile_place(const struct tile_value *value, char *memory);

/* Runs one operation, whose operands are in their places. */
bool tile_interpret_op(struct tile_run *run, const struct tile_op *op, char *memory);
