#include "engine/engine.h"

#include "backends/registry.h"

#include <stdlib.h>

static isotile_status start(struct engine *engine, const isotile_engine_options *options,
                            isotile_error *err) {
    struct device *device = engine->device;
    struct budget *budget = &engine->budget;
    TRY(budget_plan(engine->model, device, options, budget, err));
    TRY(device->calls->stream_create(device, &engine->stream, err));
    TRY(allocator_create(device, &engine->allocator, err));
    TRY(budget_fit(budget, options, device->calls->available_memory(device), err));
    TRY(model_load(engine->model, engine->allocator, engine->stream, err));
    /* Loading has threads and buffers of its own, and other programs have moved on meanwhile. */
    TRY(budget_fit(budget, options, device->calls->available_memory(device) + budget->weight_bytes,
                   err));

    struct scheduler *scheduler = &engine->scheduler;
    scheduler->max_streams = budget->max_streams;
    scheduler->prefill_chunk = budget->prefill_chunk;
    scheduler->has_prefix_cache = !options->no_prefix_cache;
    scheduler_size_steps(scheduler, budget->context, engine->model->config.n_vocab);
    TRY(page_pool_create(budget->n_pages, &scheduler->pool, err));
    struct runner_options sizes = {.kv_type = budget->kv_type, .n_pages = budget->n_pages};
    memcpy(sizes.most, scheduler->most, sizeof sizes.most);
    return runner_create(engine->model, &sizes, engine->allocator, engine->stream,
                         &scheduler->runner, err);
}

isotile_status engine_create(struct model *model, struct device *device,
                             const struct tokenizer *tokenizer,
                             const isotile_engine_options *options, struct engine **out,
                             isotile_error *err) {
    *out = NULL;
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        model_close(model);
        device_close(device);
        return error_no_memory(err);
    }
    engine->model = model;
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
    runner_destroy(engine->scheduler.runner);
    page_pool_destroy(engine->scheduler.pool);
    model_close(engine->model);
    allocator_destroy(engine->allocator);
    if (engine->stream)
        engine->device->calls->stream_destroy(engine->stream);
    device_close(engine->device);
    free(engine);
}

isotile_status engine_step(struct engine *engine, size_t *n_rows, isotile_error *err) {
    if (atomic_exchange(&engine->is_interrupted, false))
        return error_set(err, ISOTILE_ERR_CANCELLED, "interrupted");
    size_t ignored;
    return scheduler_step(&engine->scheduler, n_rows ? n_rows : &ignored, err);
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
    return model_hash(engine->model, hasher, err);
}
