#include "engine/engine.h"

#include "backends/registry.h"

#include <stdlib.h>

static void wake_driver(void *driver) {
    driver_post(driver, NULL);
}

static isotile_status start(struct engine *engine, const isotile_engine_options *options,
                            isotile_error *err) {
    struct device *device = engine->device;
    struct budget *budget = &engine->budget;
    TRY(budget_plan(engine->model, engine->drafter, device, options, budget, err));
    if (options->trace_path)
        TRY(trace_open(options->trace_path, &engine->trace, err));
    TRY(device->calls->stream_create(device, &engine->stream, err));
    TRY(allocator_create(device, &engine->allocator, err));
    TRY(budget_fit(budget, options, device, 0, err));
    TRY(model_load(engine->model, engine->allocator, engine->stream, err));
    /* Loading has threads and buffers of its own, and other programs have moved on meanwhile. */
    TRY(budget_fit(budget, options, device, budget->weight_bytes - budget->drafter_bytes, err));

    engine->has_prefix_cache = !options->no_prefix_cache;
    TRY(pipeline_init(&engine->pipeline, engine->model, engine->drafter, budget, engine->allocator,
                      engine->stream, engine->trace, err));
    TRY(engine_list_ends(engine, &(isotile_sampling){0}, &engine->ends, err));
    guide_crew_init(&engine->guides, wake_driver, &engine->driver);
    return driver_start(&engine->driver, &engine->pipeline, err);
}

isotile_status engine_create(struct model *model, struct drafter *drafter, struct device *device,
                             const struct tokenizer *tokenizer,
                             const isotile_engine_options *options, struct engine **out,
                             isotile_error *err) {
    *out = NULL;
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        drafter_destroy(drafter);
        model_close(model);
        device_close(device);
        return error_no_memory(err);
    }
    engine->model = model;
    engine->drafter = drafter;
    engine->device = device;
    engine->tokenizer = tokenizer;
    isotile_status status = start(engine, options, err);
    if (status == ISOTILE_OK)
        *out = engine;
    else
        engine_destroy(engine);
    return status;
}

void engine_destroy(struct engine *engine) {
    if (!engine)
        return;
    guide_crew_stop(&engine->guides);
    driver_stop(&engine->driver);
    guide_crew_free(&engine->guides);
    free(engine->ends.ids);
    pipeline_free(&engine->pipeline);
    trace_close(engine->trace);
    drafter_destroy(engine->drafter);
    model_close(engine->model);
    allocator_destroy(engine->allocator);
    if (engine->stream)
        engine->device->calls->stream_destroy(engine->stream);
    device_close(engine->device);
    free(engine);
}

/* A tokenizer may name tokens that the model has no row for. */
static bool add_ends(const int32_t *tokens, size_t n_tokens, size_t n_vocab,
                     struct token_list *ends) {
    for (size_t i = 0; i < n_tokens; i++)
        if ((size_t)tokens[i] < n_vocab && !token_list_push(ends, tokens[i]))
            return false;
    return true;
}

isotile_status engine_list_ends(const struct engine *engine, const isotile_sampling *sampling,
                                struct token_list *ends, isotile_error *err) {
    const struct model_config *config = &engine->model->config;
    size_t n_named, n_vocab = config->n_vocab;
    const int32_t *named = tokenizer_end_tokens(engine->tokenizer, &n_named);
    if (!add_ends(sampling->stop_tokens, sampling->n_stop_tokens, n_vocab, ends) ||
        (!sampling->ignore_eos &&
         !(add_ends(config->end_tokens, config->n_end_tokens, n_vocab, ends) &&
           add_ends(named, n_named, n_vocab, ends))))
        return error_no_memory(err);
    if (ends->n_ids > MAX_REQUEST_ENDS)
        return error_set(err, ISOTILE_ERR_INVALID, "a request can have %d end tokens, not %zu",
                         MAX_REQUEST_ENDS, ends->n_ids);
    return ISOTILE_OK;
}

isotile_status engine_numeric_error(const struct engine *engine, size_t position,
                                    isotile_error *err) {
    return error_set(err, ISOTILE_ERR_NUMERIC,
                     "%s gave NaN or infinite logits at position %zu; its weights are probably "
                     "damaged, so download it again",
                     engine->model->path, position);
}

isotile_status engine_hash(const struct engine *engine, struct hasher *hasher, isotile_error *err) {
    const char *kv_type = dtype_name(engine->budget.kv_type);
    hasher_add_u64(hasher, NUMERICS_VERSION);
    hasher_add_field(hasher, kv_type, strlen(kv_type));
    if (engine->device->kind) {
        uint32_t fallbacks;
        TRY(runner_find_fallbacks(engine->model, engine->budget.kv_type, engine->device, &fallbacks,
                                  err));
        hasher_add_field(hasher, engine->device->kind, strlen(engine->device->kind));
        hasher_add_u64(hasher, fallbacks);
    }
    return model_hash(engine->model, hasher, err);
}
