/* A program's run: one task. A capture is bound to its addresses, and in a steady loop the caching
 * allocator gives the same ones again. So no input is copied, and no output is overwritten by the
 * next run. Addresses that are new get the calls one by one. */
#include "eager/compile/program.h"

#include <stdlib.h>
#include <string.h>

struct run {
    struct eager_program *program;
    uint64_t addresses[];
};

static isotile_status launch_calls(const struct task_context *context, const struct run *run,
                                   isotile_error *err) {
    const struct trace *trace = run->program->trace;
    isotile_status status = ISOTILE_OK;
    for (size_t i = 0; i < trace->n_calls && status == ISOTILE_OK; i++) {
        const struct call *traced = trace->calls[i];
        struct call *call =
            call_create(traced->name, traced->which, traced->operands, traced->n_operands);
        if (!call)
            return error_no_memory(err);
        EACH_TENSOR (tensor, call)
            if (address_number(tensor->address)) {
                struct place place = run->program->places[address_number(tensor->address)];
                tensor->address =
                    run->addresses[place.base] + place.offset + address_offset(tensor->address);
            }
        status = call_launch(context, call, err);
        free(call);
    }
    return status;
}

/* The replay that has seen this run. If none has, the oldest is made over to it, and
 * this is NULL. */
static struct replay *recall(struct eager_stream *stream, const struct run *run) {
    struct eager_program *program = run->program;
    size_t n_bytes = program->n_addresses * sizeof *run->addresses;
    struct replay *oldest = program->replays;
    for (struct replay *replay = oldest; replay < program->replays + PROGRAM_REPLAYS; replay++) {
        if (replay->stream == stream && memcmp(replay->addresses, run->addresses, n_bytes) == 0) {
            replay->last_run = ++program->n_runs;
            return replay;
        }
        oldest = replay->last_run < oldest->last_run ? replay : oldest;
    }
    uint64_t *addresses = oldest->addresses ? oldest->addresses : malloc(n_bytes);
    if (addresses) {
        eager_graph_destroy(oldest->graph);
        *oldest =
            (struct replay){stream, memcpy(addresses, run->addresses, n_bytes), ++program->n_runs};
    }
    return NULL;
}

static isotile_status capture(const struct task_context *context, const struct run *run,
                              struct eager_graph *graph, isotile_error *err) {
    struct task_context capturing = *context;
    capturing.is_captured = true;
    TRY(ACL_CALL(err, aclmdlRICaptureBegin, graph->stream->handle,
                 ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
    isotile_status launched = launch_calls(&capturing, run, err);
    isotile_status ended =
        ACL_CALL(launched ? NULL : err, aclmdlRICaptureEnd, graph->stream->handle, &graph->handle);
    return launched ? launched : ended;
}

static isotile_status run_task(const struct task_context *context, void *payload,
                               isotile_error *err) {
    const struct run *run = payload;
    bool may_capture =
        !context->is_captured && eager_runtime.cann.has_graphs && run->program->trace->n_calls > 1;
    struct replay *replay = may_capture ? recall(context->stream, run) : NULL;
    if (!replay)
        return launch_calls(context, run, err);
    if (!replay->graph) {
        struct eager_graph *graph = calloc(1, sizeof *graph);
        if (!graph)
            return error_no_memory(err);
        *graph = (struct eager_graph){context->stream->device, .stream = context->stream};
        isotile_status status = capture(context, run, graph, err);
        if (status != ISOTILE_OK) {
            graphs_free(graph);
            return status;
        }
        replay->graph = graph;
    }
    return graphs_replay_now(context, replay->graph, err);
}

isotile_status eager_program_run(struct eager_program *program, struct eager_stream *stream,
                                 const uint64_t *addresses, isotile_error *err) {
    TRY(stream_check_live("another program", err));
    struct eager_memory *arena = NULL;
    if (program->arena_bytes)
        TRY(eager_allocate(stream, program->arena_bytes, &arena, err));
    size_t n_given = program->n_addresses - 1;
    struct run *run = malloc(sizeof *run + program->n_addresses * sizeof *addresses);
    if (run) {
        run->program = program;
        memcpy(run->addresses, addresses, n_given * sizeof *addresses);
        run->addresses[n_given] = arena ? (uintptr_t)eager_memory_data(arena) : 0;
    }
    isotile_status status =
        tasks_submit(stream, (struct task){"a compiled graph", run_task, run}, err);
    eager_release(arena);
    return status;
}

void eager_program_destroy(struct eager_program *program) {
    if (!program || eager_is_forked())
        return;
    tasks_drain(program->trace->device, NULL);
    program_free(program);
}
