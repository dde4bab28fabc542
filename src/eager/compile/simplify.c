/* The passes that remove calls and allocations without changing any arithmetic. */
#include "eager/compile/trace.h"

#include <stdlib.h>

static bool is_written_after(const struct allocation *allocation, size_t place) {
    return allocation->last_write != NO_CALL && allocation->last_write > place;
}

/* Moves every use of `from`'s allocation to where `to` lies, and keeps the survey true. */
static void relocate(struct trace *trace, struct eager_operand from, struct eager_operand to) {
    struct allocation *old = allocation_of(trace, &from), *new = allocation_of(trace, &to);
    for (size_t i = old->first; i <= old->last; i++)
        if (trace->calls[i]) {
            EACH_TENSOR (tensor, trace->calls[i])
                if (allocation_of(trace, tensor) == old)
                    tensor->address += to.address - from.address;
        }
    new->first = min_size(new->first, old->first);
    new->last = max_size(new->last, old->last);
}

/* ---- Equal and dead calls ---- */

static bool can_stand_for(const struct trace *trace, size_t early, const struct call *late) {
    const struct call *call = trace->calls[early];
    if (!call || call->which != late->which || call->n_operands != late->n_operands)
        return false;
    for (size_t i = 0; i < call->n_operands; i++) {
        const struct eager_operand *a = &call->operands[i], *b = &late->operands[i];
        if (!a->is_written) {
            if (!tensors_coincide(a, b) ||
                (a->kind == EAGER_TENSOR && is_written_after(allocation_of(trace, a), early)))
                return false;
            continue;
        }
        const struct allocation *kept = allocation_of(trace, a), *dropped = allocation_of(trace, b);
        if (!tensors_are_alike(a, b) || address_offset(a->address) != address_offset(b->address) ||
            kept->n_bytes != dropped->n_bytes || kept->n_writes != 1 || dropped->n_writes != 1 ||
            kept->is_external || dropped->is_external)
            return false;
    }
    return true;
}

void trace_merge_equal_calls(struct trace *trace) {
    for (size_t late = 1; late < trace->n_calls; late++) {
        const struct call *call = trace->calls[late];
        size_t early = 0;
        while (early < late && !can_stand_for(trace, early, call))
            early++;
        if (early == late)
            continue;
        for (size_t i = 0; i < call->n_operands; i++)
            if (call->operands[i].is_written)
                relocate(trace, call->operands[i], trace->calls[early]->operands[i]);
        trace_remove(trace, late);
    }
    trace_survey(trace);
}

void trace_remove_dead_calls(struct trace *trace) {
    bool *is_read = calloc(trace->n_allocations, sizeof *is_read);
    for (size_t i = trace->n_calls; is_read && i-- > 0;) {
        bool is_live = false;
        EACH_TENSOR (tensor, trace->calls[i])
            is_live |= tensor->is_written && (allocation_of(trace, tensor)->is_external ||
                                              is_read[address_number(tensor->address)]);
        EACH_TENSOR (tensor, trace->calls[i])
            is_read[address_number(tensor->address)] |= is_live && !tensor->is_written;
        if (!is_live)
            trace_remove(trace, i);
    }
    free(is_read);
    trace_survey(trace);
}

/* ---- Working in place ---- */

/* Whether the tensor, which has no element twice, is all of an allocation that no caller sees. */
static bool is_whole_temporary(const struct trace *trace, const struct eager_operand *tensor) {
    size_t n_bytes = acl_type_bits(tensor->type) / 8;
    for (size_t i = 0; i < tensor->rank; i++)
        n_bytes *= (size_t)tensor->shape[i];
    const struct allocation *allocation = allocation_of(trace, tensor);
    return !allocation->is_external && address_offset(tensor->address) == 0 &&
           n_bytes == allocation->n_bytes;
}

static bool touches(const struct trace *trace, struct call *call,
                    const struct allocation *allocation) {
    EACH_TENSOR (tensor, call)
        if (allocation_of(trace, tensor) == allocation)
            return true;
    return false;
}

/* Whether the call could write `result` over `input`: it sees both only as these views. */
static bool can_overwrite(const struct trace *trace, struct call *call,
                          const struct eager_operand *input, const struct eager_operand *result) {
    if (call->which > LAST_ELEMENTWISE || !tensors_are_alike(input, result))
        return false;
    EACH_TENSOR (tensor, call)
        if ((allocation_of(trace, tensor) == allocation_of(trace, input) &&
             !tensors_coincide(tensor, input)) ||
            (allocation_of(trace, tensor) == allocation_of(trace, result) &&
             !tensors_coincide(tensor, result)))
            return false;
    return true;
}

/* A framework's functional form of a change is a changed copy, which is then copied back. */
static bool can_skip_copy(const struct trace *trace, size_t place) {
    const struct eager_operand *to = &trace->calls[place]->operands[0], *from = to + 1;
    const struct allocation *target = allocation_of(trace, to),
                            *temporary = allocation_of(trace, from);
    if (!target->is_external || !tensors_are_alike(to, from) || !is_whole_temporary(trace, from) ||
        is_written_after(target, place) || is_written_after(temporary, place))
        return false;
    for (size_t i = temporary->first; i < place; i++)
        if (trace->calls[i] && touches(trace, trace->calls[i], target) &&
            !(i == temporary->first && can_overwrite(trace, trace->calls[i], to, from)))
            return false;
    return true;
}

static void skip_copies(struct trace *trace) {
    for (size_t i = 0; i < trace->n_calls; i++)
        if (trace->calls[i]->which == OPERATOR_InplaceCopy && can_skip_copy(trace, i))
            relocate(trace, trace->calls[i]->operands[1], trace->calls[i]->operands[0]);
    for (size_t i = 0; i < trace->n_calls; i++) {
        const struct call *call = trace->calls[i];
        if (call->which == OPERATOR_InplaceCopy &&
            tensors_coincide(call->operands, call->operands + 1))
            trace_remove(trace, i);
    }
    trace_survey(trace);
}

static void reuse_input(struct trace *trace, size_t place) {
    struct call *call = trace->calls[place];
    const struct eager_operand *result = &call->operands[call->n_operands - 1];
    if (!result->is_written || !is_whole_temporary(trace, result) ||
        allocation_of(trace, result)->first != place)
        return;
    EACH_TENSOR (input, call)
        if (!input->is_written && allocation_of(trace, input)->last == place &&
            is_whole_temporary(trace, input) && can_overwrite(trace, call, input, result)) {
            relocate(trace, *result, *input);
            return;
        }
}

void trace_work_in_place(struct trace *trace) {
    skip_copies(trace);
    for (size_t i = 0; i < trace->n_calls; i++)
        reuse_input(trace, i);
    trace_survey(trace);
}
