#include "engine/runner.h"

#include "base/arena.h"
#include "engine/draft/proposal.h"
#include "graph/plan.h"

#include <stdlib.h>

enum stage {
    STAGE_FORWARD,
    STAGE_SAMPLING
};

_Static_assert((size_t)STEP_PART_COUNT <= SYMBOL_SENT, "a step's parts are the graph's symbols");

struct runner {
    struct stream *stream;
    const struct device_calls *calls;
    struct arena arena;
    struct step steps[RUNNER_STEPS];
    value_id inputs[N_STEP_INPUTS], hidden, logits, results;
    size_t width, n_vocab;
    struct kv_memory kv;
    struct runner_options options;
    struct block *last_results;
    uint64_t fallbacks;
    struct graph graph;
    struct plan *plan;
};

static bool needs_input(const struct kv_shape *kv, enum step_input input) {
    bool has_windows = kv->n_pages[KV_WINDOW] > 0;
    switch (input) {
    case INPUT_WINDOW_STARTS:
    case INPUT_FLOORS:
        return has_windows;
    case INPUT_STORE_STARTS:
        return has_windows || kv->n_slots > 0;
    case INPUT_RUNS:
        return kv->n_slots > 0;
    default:
        return true;
    }
}

static void add_inputs(struct runner *runner) {
    for (enum step_input i = 0; i < N_STEP_INPUTS; i++) {
        struct step_array array = step_array(runner->steps, i);
        if (!needs_input(&runner->options.kv, i))
            continue;
        runner->inputs[i] =
            array.item_bytes == sizeof(int32_t)
                ? graph_control(&runner->graph, DTYPE_I32, array.part, 1)
                : graph_control(&runner->graph, DTYPE_U8, array.part, array.item_bytes);
    }
}

static void build_graph(struct runner *runner, const struct model *model,
                        const struct tensor *last_results) {
    struct graph *graph = &runner->graph;
    value_id *in = runner->inputs;
    add_inputs(runner);
    struct decoder_inputs decoder = {
        .tokens =
            graph_binary(graph, OP_FEED, in[INPUT_TOKENS], graph_external(graph, last_results)),
        .places = {in[INPUT_POSITIONS], in[INPUT_PAGE_STARTS], in[INPUT_PAGES], runner->kv.caches,
                   runner->options.context + MAX_LOOKAHEAD, in[INPUT_WINDOW_STARTS],
                   in[INPUT_FLOORS], in[INPUT_STORE_STARTS], in[INPUT_RUNS]},
        .experts = runner->options.experts,
        .output_rows = in[INPUT_OUTPUT_ROWS],
        .tap = runner->options.tap};
    runner->logits = decoder_build(model, &decoder, graph, &runner->hidden);
    graph->stage = STAGE_SAMPLING;
    runner->results = graph_apply(
        graph, (struct graph_node){OP_SAMPLE, .in = {[SAMPLE_LOGITS] = runner->logits,
                                                     [SAMPLE_SETTINGS] = in[INPUT_SETTINGS],
                                                     [SAMPLE_ADJUSTMENTS] = in[INPUT_ADJUSTMENTS],
                                                     [SAMPLE_MASKS] = in[INPUT_MASKS]}});
    graph_mark_output(graph, runner->hidden);
    graph_mark_output(graph, runner->logits);
    graph_mark_output(graph, runner->results);
}

static isotile_status compile(struct runner *runner, const struct model *model,
                              struct device *device, const struct tensor *last_results,
                              isotile_error *err) {
    build_graph(runner, model, last_results);
    TRY(graph_fuse(&runner->graph, err));
    return graph_place(&runner->graph, device, &runner->fallbacks, err);
}

isotile_status runner_find_fallbacks(const struct model *model, enum dtype kv_type,
                                     struct device *device, uint64_t *fallbacks,
                                     isotile_error *err) {
    struct runner runner = {0};
    struct tensor last_results = tensor_matrix(NULL, DTYPE_U8, 1, sizeof(struct sample_result));
    isotile_status status = kv_memory_describe(
        &runner.kv, kv_layout_for(&model->config, (struct kv_shape){kv_type, 0, {1}}, device), err);
    if (status == ISOTILE_OK)
        status = compile(&runner, model, device, &last_results, err);
    *fallbacks = runner.fallbacks;
    graph_free(&runner.graph);
    kv_memory_free(&runner.kv);
    return status;
}

static isotile_status prepare(struct runner *runner, const struct model *model,
                              const struct runner_options *options, struct allocator *allocator,
                              isotile_error *err) {
    struct device *device = runner->stream->device;
    size_t most_outputs = options->most[STEP_OUTPUTS];
    for (struct step *step = runner->steps; step < runner->steps + RUNNER_STEPS; step++) {
        TRY(step_init(step, options->most, &runner->arena, err));
        TRY(runner->calls->event_create(device, &step->done, err));
    }
    runner->options = *options;
    TRY(kv_memory_init(&runner->kv, kv_layout_for(&model->config, options->kv, device), allocator,
                       runner->stream, err));
    TRY(allocator_acquire(allocator, runner->stream, most_outputs * sizeof(struct sample_result),
                          &runner->last_results, err));
    struct tensor last_results = tensor_matrix(block_data(runner->last_results), DTYPE_U8,
                                               most_outputs, sizeof(struct sample_result));
    TRY(compile(runner, model, device, &last_results, err));
    size_t most_rows[GRAPH_MAX_SYMBOLS] = {0};
    memcpy(most_rows, options->most, sizeof options->most);
    if (options->experts.dispatcher)
        dispatcher_bound_rows(options->experts.dispatcher, most_rows);
    return plan_create(&runner->graph, most_rows, allocator, runner->stream, &runner->plan, err);
}

isotile_status runner_create(const struct model *model, const struct runner_options *options,
                             struct allocator *allocator, struct stream *stream,
                             struct runner **out, isotile_error *err) {
    *out = NULL;
    struct runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return error_no_memory(err);
    runner->stream = stream;
    runner->calls = stream->device->calls;
    runner->width = model->config.width;
    runner->n_vocab = model->config.n_vocab;
    isotile_status status = prepare(runner, model, options, allocator, err);
    if (status == ISOTILE_OK)
        *out = runner;
    else
        runner_destroy(runner);
    return status;
}

isotile_status runner_drain(struct runner *runner, isotile_error *err) {
    return stream_synchronize(runner->stream, err);
}

void runner_destroy(struct runner *runner) {
    if (!runner)
        return;
    runner_drain(runner, NULL);
    for (size_t i = 0; i < RUNNER_STEPS; i++)
        if (runner->steps[i].done)
            runner->calls->event_destroy(runner->steps[i].done);
    plan_destroy(runner->plan);
    kv_memory_free(&runner->kv);
    block_release(runner->last_results);
    graph_free(&runner->graph);
    arena_free(&runner->arena);
    free(runner);
}

struct step *runner_step(struct runner *runner, size_t index) {
    return &runner->steps[index];
}

const struct kv_memory *runner_kv(const struct runner *runner) {
    return &runner->kv;
}

isotile_status runner_queue_moves(struct runner *runner, const struct step *step,
                                  isotile_error *err) {
    for (const struct page_move *move = step->moves; move < step->moves + step->n_moves; move++)
        TRY(kv_memory_move(move->kind == PAGE_DRAFTED ? runner->options.drafted : &runner->kv, move,
                           runner->stream, err));
    return ISOTILE_OK;
}

static isotile_status queue_stage(struct runner *runner, struct step *step, enum stage stage,
                                  double times[2], isotile_error *err) {
    TRY(runner->calls->stamp(runner->stream, &times[0], err));
    for (enum step_input i = 0; i < N_STEP_INPUTS; i++) {
        struct step_array array = step_array(step, i);
        if (runner->inputs[i] && (i >= INPUT_SETTINGS) == (stage == STAGE_SAMPLING))
            TRY(plan_fill(runner->plan, runner->inputs[i], array.items, step->count[array.part],
                          err));
    }
    size_t n_rows[GRAPH_MAX_SYMBOLS] = {0};
    memcpy(n_rows, step->count, sizeof step->count);
    TRY(plan_run(runner->plan, stage, n_rows, err));
    return runner->calls->stamp(runner->stream, &times[1], err);
}

void runner_flush(struct runner *runner) {
    runner->calls->stream_flush(runner->stream);
}

isotile_status runner_queue_forward(struct runner *runner, struct step *step, isotile_error *err) {
    TRY(queue_stage(runner, step, STAGE_FORWARD, step->forward_times, err));
    if (!step->is_alone)
        runner_flush(runner);
    return ISOTILE_OK;
}

isotile_status runner_queue_sampling(struct runner *runner, struct step *step, isotile_error *err) {
    TRY(queue_stage(runner, step, STAGE_SAMPLING, step->sampling_times, err));
    struct stream *stream = runner->stream;
    const void *results = plan_data(runner->plan, runner->results);
    size_t n_outputs = step->count[STEP_OUTPUTS], n_bytes = n_outputs * sizeof *step->results;
    TRY(stream_copy(stream, step->results, results, n_bytes, COPY_TO_HOST, err));
    TRY(stream_copy(stream, block_data(runner->last_results), results, n_bytes, COPY_ON_DEVICE,
                    err));
    for (size_t i = 0; i < n_outputs; i++) {
        if (!step->logits[i])
            continue;
        bool is_hidden = step->takes_hidden[i];
        const float *rows = plan_data(runner->plan, is_hidden ? runner->hidden : runner->logits);
        size_t n = is_hidden ? runner->width : runner->n_vocab;
        TRY(stream_copy(stream, step->logits[i], rows + i * n, n * sizeof *rows, COPY_TO_HOST,
                        err));
    }
    return step->is_alone ? ISOTILE_OK : runner->calls->event_record(step->done, stream, err);
}

isotile_status runner_wait(struct runner *runner, struct step *step, isotile_error *err) {
    return step->is_alone ? stream_synchronize(runner->stream, err)
                          : runner->calls->event_synchronize(step->done, err);
}
