#include "engine/runner.h"

#include "base/arena.h"
#include "engine/kv_layout.h"
#include "graph/plan.h"

#include <stdlib.h>

enum {
    N_INPUTS = 7
};

/* An array of the step, and the graph's input that it is copied to. */
struct step_input {
    void *host;
    value_id value;
    enum step_part part;
    size_t item_bytes;
};

struct runner {
    struct stream *stream;
    struct arena arena;
    struct step step;
    struct step_input inputs[N_INPUTS];
    size_t n_inputs;
    value_id logits, results;
    size_t n_vocab;
    struct block *kv_memory;
    struct graph graph;
    struct plan *plan;
};

/* Returns the host's array. The step's parts are the graph's symbols. */
static void *add_input(struct runner *runner, const struct runner_options *options,
                       enum step_part part, size_t item_bytes, value_id *value) {
    *value = item_bytes == sizeof(int32_t)
                 ? graph_input(&runner->graph, DTYPE_I32, part, 1)
                 : graph_input(&runner->graph, DTYPE_U8, part, item_bytes);
    void *host = arena_array(&runner->arena, options->most[part], item_bytes);
    runner->graph.failed |= !host;
    runner->inputs[runner->n_inputs++] = (struct step_input){host, *value, part, item_bytes};
    return host;
}

static void build_graph(struct runner *runner, const struct model *model,
                        const struct runner_options *options, const struct layer_cache *caches) {
    struct step *step = &runner->step;
    struct decoder_inputs inputs = {.caches = caches};
    struct graph_node sample = {OP_SAMPLE};
    size_t size = sizeof(int32_t);
    step->tokens = add_input(runner, options, STEP_ROWS, size, &inputs.tokens);
    step->positions = add_input(runner, options, STEP_ROWS, size, &inputs.positions);
    step->page_starts = add_input(runner, options, STEP_ROWS, size, &inputs.page_starts);
    step->pages = add_input(runner, options, STEP_PAGES, size, &inputs.pages);
    step->output_rows = add_input(runner, options, STEP_OUTPUTS, size, &inputs.output_rows);
    step->settings = add_input(runner, options, STEP_OUTPUTS, sizeof *step->settings,
                               &sample.in[SAMPLE_SETTINGS]);
    step->adjustments = add_input(runner, options, STEP_ADJUSTMENTS, sizeof *step->adjustments,
                                  &sample.in[SAMPLE_ADJUSTMENTS]);
    runner->logits = sample.in[SAMPLE_LOGITS] = decoder_build(model, &inputs, &runner->graph);
    runner->results = graph_apply(&runner->graph, sample);
    graph_mark_output(&runner->graph, runner->logits);
    graph_mark_output(&runner->graph, runner->results);
}

static isotile_status prepare(struct runner *runner, const struct model *model,
                              const struct runner_options *options, struct allocator *allocator,
                              isotile_error *err) {
    const struct model_config *config = &model->config;
    TRY(allocator_acquire(allocator, runner->stream,
                          options->n_pages * kv_page_bytes(config, options->kv_type),
                          &runner->kv_memory, err));
    struct layer_cache *caches = arena_array(&runner->arena, config->n_layers, sizeof *caches);
    runner->step.results =
        arena_array(&runner->arena, options->most[STEP_OUTPUTS], sizeof *runner->step.results);
    if (!caches || !runner->step.results)
        return error_no_memory(err);
    for (size_t layer = 0; layer < config->n_layers; layer++)
        caches[layer] = kv_layer_cache(config, options->kv_type, block_data(runner->kv_memory),
                                       options->n_pages, layer);
    build_graph(runner, model, options, caches);
    TRY(graph_fuse(&runner->graph, err));
    size_t most_rows[GRAPH_MAX_SYMBOLS] = {0};
    memcpy(most_rows, options->most, sizeof options->most);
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
    runner->n_vocab = model->config.n_vocab;
    isotile_status status = prepare(runner, model, options, allocator, err);
    if (status == ISOTILE_OK)
        *out = runner;
    else
        runner_destroy(runner);
    return status;
}

void runner_destroy(struct runner *runner) {
    if (!runner)
        return;
    stream_synchronize(runner->stream, NULL); /* a failed step may have left copies behind */
    plan_destroy(runner->plan);
    block_release(runner->kv_memory);
    graph_free(&runner->graph);
    arena_free(&runner->arena);
    free(runner);
}

struct step *runner_begin_step(struct runner *runner) {
    memset(runner->step.count, 0, sizeof runner->step.count);
    return &runner->step;
}

isotile_status runner_run_step(struct runner *runner, isotile_error *err) {
    struct step *step = &runner->step;
    for (const struct step_input *input = runner->inputs; input < runner->inputs + N_INPUTS;
         input++)
        TRY(stream_copy(runner->stream, plan_data(runner->plan, input->value), input->host,
                        step->count[input->part] * input->item_bytes, COPY_TO_DEVICE, err));
    size_t n_rows[GRAPH_MAX_SYMBOLS] = {0};
    memcpy(n_rows, step->count, sizeof step->count);
    TRY(plan_run(runner->plan, n_rows, err));
    TRY(stream_copy(runner->stream, step->results, plan_data(runner->plan, runner->results),
                    step->count[STEP_OUTPUTS] * sizeof *step->results, COPY_TO_HOST, err));
    return stream_synchronize(runner->stream, err);
}

isotile_status runner_read_logits(struct runner *runner, size_t output, float *logits,
                                  isotile_error *err) {
    const float *all = plan_data(runner->plan, runner->logits);
    TRY(stream_copy(runner->stream, logits, all + output * runner->n_vocab,
                    runner->n_vocab * sizeof *logits, COPY_TO_HOST, err));
    return stream_synchronize(runner->stream, err);
}
