/* trace: the calls that a thread has noted, and the passes that rewrite them.
 *
 * An address that a trace hands out holds the number of its allocation and an offset. Allocation 0
 * stands for all real memory, such as a graph's constants. */
#pragma once

#include "eager/operators.h"

enum {
    TRACE_OFFSET_BITS = 40,
    TRACE_NUMBER_BITS = 20
};

#define TRACE_MARK ((uint64_t)1 << (TRACE_OFFSET_BITS + TRACE_NUMBER_BITS))
#define NO_CALL SIZE_MAX

struct allocation {
    size_t n_bytes;
    bool is_external; /* it outlives a run */

    /* As of the last trace_survey. */
    size_t n_writes;
    size_t first, last, last_write; /* places among the calls, or NO_CALL */
};

struct trace {
    struct eager_device *device;
    struct call **calls;
    size_t n_calls, calls_capacity;
    struct allocation *allocations;
    size_t n_allocations, allocations_capacity;
};

static inline size_t address_number(uint64_t address) {
    return address & TRACE_MARK ? (size_t)((address - TRACE_MARK) >> TRACE_OFFSET_BITS) : 0;
}

static inline uint64_t address_offset(uint64_t address) {
    return address & TRACE_MARK ? address & (((uint64_t)1 << TRACE_OFFSET_BITS) - 1) : address;
}

static inline struct allocation *allocation_of(const struct trace *trace,
                                               const struct eager_operand *tensor) {
    return &trace->allocations[address_number(tensor->address)];
}

#define EACH_TENSOR(tensor, call)                                                                  \
    for (struct eager_operand * (tensor) = (call)->operands;                                       \
         (tensor) < (call)->operands + (call)->n_operands; (tensor)++)                             \
        if ((tensor)->kind == EAGER_TENSOR)

/* Whether the two have one type, shape and strides; and whether also one address. */
bool tensors_are_alike(const struct eager_operand *a, const struct eager_operand *b);
bool tensors_coincide(const struct eager_operand *a, const struct eager_operand *b);

/* ---- On the thread that traces ---- */

isotile_status trace_allocate(struct eager_stream *stream, size_t n_bytes, void **address,
                              isotile_error *err);

/* Takes over the call, which is NULL if there was no memory. */
isotile_status trace_append(struct eager_stream *stream, struct call *call, isotile_error *err);

/* Ends the thread's trace, and gives it to the caller. NULL if there is none. */
struct trace *trace_take(void);
void trace_destroy(struct trace *trace);

/* ---- Passes. One that finds no memory leaves a call as it is. ---- */

/* Closes the gaps that trace_remove has left, and notes where each allocation is used. */
void trace_survey(struct trace *trace);
void trace_remove(struct trace *trace, size_t place);

/* Computes once what is computed several times. */
void trace_merge_equal_calls(struct trace *trace);
void trace_remove_dead_calls(struct trace *trace);

/* Puts ACLNN's fused operators in place of the chains that they stand for. */
void trace_fuse(struct trace *trace);

/* Lets a call write where its result would be copied to, or else over an input that it ends. */
void trace_work_in_place(struct trace *trace);
