#include "eager/compile/trace.h"

#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local struct trace *current;

bool tensors_are_alike(const struct eager_operand *a, const struct eager_operand *b) {
    return a->kind == b->kind && a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, sizeof a->shape) == 0 &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

bool tensors_coincide(const struct eager_operand *a, const struct eager_operand *b) {
    return a->address == b->address && tensors_are_alike(a, b);
}

/* ---- Noting ---- */

bool eager_is_tracing(void) {
    return current;
}

static bool add_allocation(struct trace *trace, struct allocation allocation) {
    if (!ARRAY_RESERVE(trace->allocations, trace->allocations_capacity, trace->n_allocations + 1))
        return false;
    trace->allocations[trace->n_allocations++] = allocation;
    return true;
}

isotile_status eager_trace_begin(struct eager_stream *stream, isotile_error *err) {
    TRY(stream_check_live("another program", err));
    struct trace *trace = calloc(1, sizeof *trace);
    if (!trace || !add_allocation(trace, (struct allocation){.is_external = true})) {
        free(trace);
        return error_no_memory(err);
    }
    trace->device = stream->device;
    current = trace;
    return ISOTILE_OK;
}

static isotile_status check_device(const struct eager_stream *stream, isotile_error *err) {
    return stream->device == current->device ? ISOTILE_OK
                                             : stream_check_live("a second device", err);
}

isotile_status trace_allocate(struct eager_stream *stream, size_t n_bytes, void **address,
                              isotile_error *err) {
    TRY(check_device(stream, err));
    size_t number = current->n_allocations;
    if (n_bytes >> TRACE_OFFSET_BITS || number >> TRACE_NUMBER_BITS)
        return stream_check_live("so much memory", err);
    if (!add_allocation(current, (struct allocation){n_bytes}))
        return error_no_memory(err);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): nobody reads there */
    *address = (void *)(TRACE_MARK | (uint64_t)number << TRACE_OFFSET_BITS);
    return ISOTILE_OK;
}

static isotile_status admit(const struct eager_stream *stream, struct call *call,
                            isotile_error *err) {
    TRY(check_device(stream, err));
    if (!call || !ARRAY_RESERVE(current->calls, current->calls_capacity, current->n_calls + 1))
        return error_no_memory(err);
    EACH_TENSOR (tensor, call)
        if (address_number(tensor->address) >= current->n_allocations)
            return stream_check_live("a tensor of another trace", err);
    return ISOTILE_OK;
}

isotile_status trace_append(struct eager_stream *stream, struct call *call, isotile_error *err) {
    isotile_status status = admit(stream, call, err);
    if (status == ISOTILE_OK)
        current->calls[current->n_calls++] = call;
    else
        free(call);
    return status;
}

struct trace *trace_take(void) {
    struct trace *trace = current;
    current = NULL;
    return trace;
}

void trace_destroy(struct trace *trace) {
    if (!trace)
        return;
    for (size_t i = 0; i < trace->n_calls; i++)
        free(trace->calls[i]);
    free(trace->calls);
    free(trace->allocations);
    free(trace);
}

/* ---- For the passes ---- */

void trace_remove(struct trace *trace, size_t place) {
    free(trace->calls[place]);
    trace->calls[place] = NULL;
}

void trace_survey(struct trace *trace) {
    for (size_t i = 0; i < trace->n_allocations; i++) {
        struct allocation *allocation = &trace->allocations[i];
        allocation->n_writes = 0;
        allocation->first = allocation->last = allocation->last_write = NO_CALL;
    }
    size_t n_kept = 0;
    for (size_t i = 0; i < trace->n_calls; i++) {
        struct call *call = trace->calls[i];
        if (!call)
            continue;
        EACH_TENSOR (tensor, call) {
            struct allocation *allocation = allocation_of(trace, tensor);
            allocation->first = min_size(allocation->first, n_kept);
            allocation->last = n_kept;
            allocation->n_writes += tensor->is_written;
            if (tensor->is_written)
                allocation->last_write = n_kept;
        }
        trace->calls[n_kept++] = call;
    }
    trace->n_calls = n_kept;
}
