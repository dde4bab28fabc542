#include "eager/compile/program.h"

#include "base/buf.h"
#include "graph/pack.h"

#include <stdlib.h>

/* ---- Memory ---- */

struct packing {
    struct eager_program *program;
    struct buffer *buffers; /* for each allocation; of no bytes if it has a place or needs none */
    struct buffer **list;
};

/* Places in a stretch those buffers that end before a call, as far as they fit. */
static size_t pack(const struct packing *packing, size_t base, size_t n_bytes, size_t end) {
    size_t n = 0;
    for (size_t i = 0; i < packing->program->trace->n_allocations; i++)
        if (packing->buffers[i].n_bytes && packing->buffers[i].n_bytes <= n_bytes &&
            packing->buffers[i].last < end)
            packing->list[n++] = &packing->buffers[i];
    size_t total_bytes = graph_pack(packing->list, n);
    for (size_t i = 0; i < n; i++) {
        struct buffer *buffer = packing->list[i];
        if (buffer->offset + buffer->n_bytes <= n_bytes) {
            packing->program->places[buffer - packing->buffers] =
                (struct place){base, buffer->offset};
            buffer->n_bytes = 0;
        }
    }
    return total_bytes;
}

/* An output has its memory from the start, so the largest one, such as the logits, is lent out
 * until it is written. */
static void place_temporaries(const struct packing *packing, const uint64_t *outputs,
                              size_t n_outputs) {
    struct eager_program *program = packing->program;
    const struct allocation *allocations = program->trace->allocations;
    for (size_t i = 0; i < program->trace->n_allocations; i++)
        if (!allocations[i].is_external && allocations[i].first != NO_CALL)
            packing->buffers[i] =
                (struct buffer){round_up(allocations[i].n_bytes, ALLOCATOR_ALIGNMENT),
                                allocations[i].first, allocations[i].last};
    size_t largest = 0;
    for (size_t i = 0; i < n_outputs; i++)
        if (allocations[address_number(outputs[i])].n_bytes > allocations[largest].n_bytes)
            largest = address_number(outputs[i]);
    if (largest)
        pack(packing, program->places[largest].base, allocations[largest].n_bytes,
             allocations[largest].first);
    program->arena_bytes = pack(packing, program->n_addresses - 1, SIZE_MAX, NO_CALL);
}

static isotile_status name_externals(struct eager_program *program, const uint64_t *addresses,
                                     size_t n, isotile_error *err) {
    for (size_t i = 0; i < n; i++, program->n_addresses++) {
        size_t number = address_number(addresses[i]);
        if (number >= program->trace->n_allocations)
            return error_set(err, ISOTILE_ERR_INVALID, "an address is not of this trace");
        program->trace->allocations[number].is_external = true;
        program->places[number] = (struct place){program->n_addresses};
    }
    return ISOTILE_OK;
}

static isotile_status build(const struct packing *packing, const uint64_t *inputs, size_t n_inputs,
                            const uint64_t *outputs, size_t n_outputs, isotile_error *err) {
    struct eager_program *program = packing->program;
    if (!program->places || !packing->buffers || !packing->list)
        return error_no_memory(err);
    TRY(name_externals(program, inputs, n_inputs, err));
    TRY(name_externals(program, outputs, n_outputs, err));
    program->n_addresses++;
    trace_survey(program->trace);
    trace_merge_equal_calls(program->trace);
    trace_fuse(program->trace);
    trace_work_in_place(program->trace);
    place_temporaries(packing, outputs, n_outputs);
    return ISOTILE_OK;
}

isotile_status eager_trace_end(const uint64_t *inputs, size_t n_inputs, const uint64_t *outputs,
                               size_t n_outputs, struct eager_program **out, isotile_error *err) {
    struct trace *trace = trace_take();
    struct eager_program *program = trace && out ? calloc(1, sizeof *program) : NULL;
    if (!program) {
        trace_destroy(trace);
        return out ? error_no_memory(err) : ISOTILE_OK;
    }
    size_t n = trace->n_allocations;
    *program = (struct eager_program){trace, calloc(n, sizeof *program->places)};
    struct packing packing = {program, calloc(n, sizeof *packing.buffers),
                              calloc(n, sizeof *packing.list)};
    isotile_status status = build(&packing, inputs, n_inputs, outputs, n_outputs, err);
    free(packing.buffers);
    free(packing.list);
    if (status == ISOTILE_OK)
        *out = program;
    else
        program_free(program);
    return status;
}

const char *eager_program_text(struct eager_program *program) {
    if (!program->text) {
        struct buf text = {0};
        for (size_t i = 0; i < program->trace->n_calls; i++)
            buf_printf(&text, "%s\n", operator_name(program->trace->calls[i]->which));
        program->text = text.data;
    }
    return program->text ? program->text : "";
}

void program_free(struct eager_program *program) {
    for (size_t i = 0; i < PROGRAM_REPLAYS; i++) {
        eager_graph_destroy(program->replays[i].graph);
        free(program->replays[i].addresses);
    }
    trace_destroy(program->trace);
    free(program->places);
    free(program->text);
    free(program);
}
