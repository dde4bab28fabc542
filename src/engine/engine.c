#include "engine/engine.h"

#include "backends/registry.h"
#include "engine/ranks/agree.h"
#include "model/revision.h"

#include <stdlib.h>

static void wake_driver(void *driver) {
    driver_post(driver, NULL);
}

static isotile_status load(struct engine *engine, const isotile_engine_options *options,
                           isotile_error *err) {
    struct device *device = engine->device;
    struct budget *budget = &engine->budget;
    TRY(device->calls->stream_create(device, &engine->stream, err));
    TRY(allocator_create(device, &engine->allocator, err));
    TRY(model_load(engine->model, engine->allocator, engine->stream, err));
    /* Loading has threads and buffers of its own, and other programs have moved on meanwhile. */
    return budget_fit(budget, options, device, budget->weight_bytes - budget->drafter_bytes, err);
}

static isotile_status digest_numerics(const struct engine *engine, struct digest *numerics,
                                      isotile_error *err) {
    struct hasher hasher;
    hasher_init(&hasher);
    TRY(engine_hash(engine, &hasher, err));
    *numerics = hasher_finish(&hasher);
    return ISOTILE_OK;
}

static isotile_status agree(struct engine *engine, struct collectives *job,
                            const isotile_engine_options *options, isotile_error *err) {
    struct digest numerics;
    TRY(digest_numerics(engine, &numerics, err));
    return agree_on_model(job, options, engine->model, engine->device, numerics, err);
}

/* Before the weights are loaded, so that a wrong address or password is soon known. The porter's
 * threads wake nobody until they have a job. */
static isotile_status open_store(struct engine *engine, const isotile_engine_options *options,
                                 isotile_error *err) {
    if (!options->kv_store && (options->kv_store_bytes || options->kv_store_timeout_seconds != 0))
        return error_set(err, ISOTILE_ERR_INVALID, "--kv-store-%s needs --kv-store",
                         options->kv_store_bytes ? "size" : "timeout");
    if (!options->kv_store)
        return ISOTILE_OK;
    TRY(porter_create(options, &engine->porter, err));
    return porter_start(engine->porter, wake_driver, &engine->driver, err);
}

static isotile_status name_pages(struct engine *engine, isotile_error *err) {
    struct scheme_parts parts = {engine->model, engine->drafter ? engine->drafter->network : NULL,
                                 &engine->budget, engine->device};
    TRY(digest_numerics(engine, &parts.numerics, err));
    if (engine->version == 0)
        return scheme_init(&engine->porter->scheme, &parts, err);
    scheme_set_space(&engine->porter->scheme, &parts);
    return ISOTILE_OK;
}

static isotile_status make_pipelines(struct engine *engine, size_t n_pipelines,
                                     isotile_error *err) {
    struct pipeline_parts parts = {engine->model,
                                   engine->drafter,
                                   &engine->budget,
                                   engine->allocator,
                                   engine->stream,
                                   engine->trace,
                                   {team_dispatcher(engine->team), engine->loads},
                                   engine->porter};
    if (!(engine->pipelines = calloc(n_pipelines, sizeof *engine->pipelines)))
        return error_no_memory(err);
    for (; engine->n_pipelines < n_pipelines; parts.stream = NULL)
        TRY(pipeline_init(&engine->pipelines[engine->n_pipelines++], &parts, err));
    return ISOTILE_OK;
}

static isotile_status start(struct engine *engine, struct collectives *job,
                            const isotile_engine_options *options, isotile_error *err) {
    const struct model_config *config = &engine->model->config;
    bool is_leader = !job || job->rank == 0;
    struct placement placement;
    engine->n_ranks = job ? job->n_ranks : 1;
    if (is_leader)
        TRY(open_store(engine, options, err));
    TRY(placement_plan(engine->model, engine->drafter, job, options, &placement, err));
    TRY(budget_plan(engine->model, engine->drafter, engine->device, options, &engine->budget, err));
    if (job)
        budget_join(&engine->budget, engine->model, engine->device, job);
    TRY(budget_fit(&engine->budget, options, engine->device, 0, err));
    if (job) /* no rank begins to load before all have seen the free memory */
        TRY(agree(engine, job, options, err));
    if (options->trace_path && is_leader)
        TRY(trace_open(options->trace_path, &engine->trace, err));
    TRY(load(engine, options, err));
    engine->loads =
        calloc(config->n_layers * (config->experts.count + engine->n_ranks), sizeof *engine->loads);
    if (!engine->loads)
        return error_no_memory(err);
    if (job) {
        TRY(agree_on_budget(job, &engine->budget, err));
        struct team_parts parts = {job,
                                   engine->model,
                                   &placement,
                                   &engine->budget,
                                   engine->allocator,
                                   engine->stream,
                                   engine->loads};
        TRY(team_create(&parts, &engine->team, err));
    }
    engine->has_prefix_cache = !options->no_prefix_cache;
    TRY(make_pipelines(engine, is_leader ? engine->n_ranks : 1, err));
    TRY(engine_list_ends(engine, &(isotile_sampling){0}, &engine->ends, err));
    if (!is_leader)
        return ISOTILE_OK;
    if (engine->porter)
        TRY(name_pages(engine, err));
    engine->gate.driver = &engine->driver;
    guide_crew_init(&engine->guides, wake_driver, &engine->driver);
    return driver_start(&engine->driver, engine->pipelines, engine->n_pipelines, engine->team,
                        engine->porter, err);
}

isotile_status engine_create(struct model *model, struct drafter *drafter, struct device *device,
                             const struct tokenizer *tokenizer, struct collectives *job,
                             const isotile_engine_options *options, struct engine **out,
                             isotile_error *err) {
    *out = NULL;
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        drafter_destroy(drafter);
        model_close(model);
        device_close(device);
        isotile_status status = error_no_memory(err);
        if (job)
            job->calls->abandon(job, err);
        return status;
    }
    engine->model = model;
    engine->drafter = drafter;
    engine->device = device;
    engine->tokenizer = tokenizer;
    isotile_status status = start(engine, job, options, err);
    if (status != ISOTILE_OK && job)
        job->calls->abandon(job, err);
    if (status == ISOTILE_OK)
        *out = engine;
    else
        engine_destroy(engine);
    return status;
}

void engine_destroy(struct engine *engine) {
    if (!engine)
        return;
    if (engine->porter && engine->driver.has_started)
        driver_wait_idle(&engine->driver); /* closing a request may begin a save */
    porter_stop(engine->porter);
    guide_crew_stop(&engine->guides);
    driver_stop(&engine->driver);
    guide_crew_free(&engine->guides);
    free(engine->ends.ids);
    team_destroy(engine->team);
    for (size_t i = 0; i < engine->n_pipelines; i++)
        pipeline_free(&engine->pipelines[i]);
    free(engine->pipelines);
    porter_destroy(engine->porter);
    free(engine->loads);
    trace_close(engine->trace);
    drafter_destroy(engine->drafter);
    model_close(engine->model);
    allocator_destroy(engine->allocator);
    if (engine->stream)
        engine->device->calls->stream_destroy(engine->stream);
    device_close(engine->device);
    free(engine);
}

struct revising {
    struct engine *engine;
    struct revision *revision;
    isotile_error failure;
};

static void revise(void *context) {
    struct revising *job = context;
    struct engine *engine = job->engine;
    isotile_error *failure = &job->failure;
    isotile_status status =
        revision_write(job->revision, engine->model,
                       engine->drafter ? engine->drafter->network : NULL, engine->stream, failure);
    if (status != ISOTILE_OK && !model_is_torn(engine->model))
        return;
    engine->version++;
    if (status == ISOTILE_OK && engine->porter)
        status = name_pages(engine, failure);
    engine->gate.failure.status = ISOTILE_OK;
    if (status != ISOTILE_OK)
        error_write(&engine->gate.failure, ISOTILE_ERR_IO,
                    "an update of the weights failed halfway, and nothing runs until one with all "
                    "weights succeeds: %s",
                    failure->message);
    *failure = engine->gate.failure;
}

isotile_status engine_revise(struct engine *engine, struct revision *revision, isotile_error *err) {
    struct revising job = {engine, revision};
    driver_call(&engine->driver, revise, &job);
    if (job.failure.status == ISOTILE_OK)
        return ISOTILE_OK;
    return error_set(err, job.failure.status, "%s", job.failure.message);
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
    const char *kv_type = dtype_name(engine->budget.kv.type);
    hasher_add_u64(hasher, NUMERICS_VERSION);
    hasher_add_field(hasher, kv_type, strlen(kv_type));
    if (engine->budget.has_short_replay)
        hasher_add_u64(hasher, SHORT_REPLAY_TOKENS);
    if (!model_is_portable(engine->model, engine->device)) {
        uint64_t fallbacks;
        TRY(runner_find_fallbacks(engine->model, engine->budget.kv.type, engine->device, &fallbacks,
                                  err));
        hasher_add_field(hasher, engine->device->kind, strlen(engine->device->kind));
        hasher_add_u64(hasher, fallbacks);
    }
    return model_hash(engine->model, hasher, err);
}
