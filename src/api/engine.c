/* The public functions on engines. Those that compute on the host set the floating-point mode. */
#include "api/handles.h"

#include "backends/registry.h"
#include "base/clock.h"
#include "base/fpenv.h"
#include "base/system.h"
#include "engine/measure.h"

#include <stdlib.h>

/* Reads the configuration first, so that a model that cannot run is not downloaded in vain. */
static isotile_status check_before_download(const char *model, const isotile_hub_options *hub,
                                            isotile_error *err) {
    if (!model || path_is_folder(model) || path_is_file(model))
        return ISOTILE_OK;
    char *path;
    TRY(api_locate(model, hub, false, &path, err));
    struct model_config *config = calloc(1, sizeof *config);
    isotile_status status = config ? ISOTILE_OK : error_no_memory(err);
    if (config && folder_has(path, "config.json"))
        status = config_from_folder(path, config, err);
    free(config);
    free(path);
    return status;
}

/* The ranks of one machine share its cores, and each takes another of its accelerators. */
static isotile_status open_device(const isotile_engine_options *options, struct device **device,
                                  isotile_error *err) {
    const struct collectives *job = api_job(options->ranks);
    struct device_options own = {options->device, options->isa, options->n_threads,
                                 job ? job->local_rank : 0};
    if (job && !own.n_threads)
        own.n_threads = system_core_share(job->n_local_ranks);
    return device_open(&own, device, err);
}

static isotile_status open_model(const char *name, const isotile_engine_options *options,
                                 struct model **model, isotile_error *err) {
    char *path, *adapter = NULL;
    if (options->lora && strcmp(options->lora, "none") != 0)
        TRY(api_locate_adapter(options->lora, options->hub, &adapter, err));
    struct model_options own = api_model_options(options);
    own.adapter = adapter;
    isotile_status status = api_locate(name, options->hub, true, &path, err);
    if (status == ISOTILE_OK)
        status = model_open(path, own, model, err);
    free(path);
    free(adapter);
    return status;
}

isotile_status api_open_parts(const char *model, const isotile_engine_options *given,
                              struct engine_parts *parts, isotile_error *err) {
    const isotile_engine_options *options = &parts->options;
    TRY(api_read_struct(&parts->options, sizeof parts->options, given, err));
    TRY(open_device(options, &parts->device, err));
    TRY(check_before_download(model, options->hub, err));
    TRY(open_model(model, options, &parts->model, err));
    TRY(api_load_tokenizer(checkpoint_gguf(parts->model->checkpoint), parts->model->path,
                           &parts->tokenizer, err));
    return api_open_drafter(parts, err);
}

void api_close_parts(struct engine_parts *parts) {
    drafter_destroy(parts->drafter);
    isotile_tokenizer_close(parts->tokenizer);
    model_close(parts->model);
    device_close(parts->device);
}

static isotile_engine *create_handle(void) {
    isotile_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return NULL;
    pthread_mutex_init(&engine->fingerprint_lock, NULL);
    pthread_mutex_init(&engine->update_lock, NULL);
    engine->edition = &engine->first;
    return engine;
}

isotile_status isotile_engine_open(const char *model, const isotile_engine_options *options,
                                   isotile_engine **out, isotile_error *err) {
    *out = NULL;
    isotile_error unread; /* other ranks get the message */
    err = err ? err : &unread;
    fpenv callers = fpenv_enter();
    struct engine_parts parts = {0};
    isotile_engine *engine = NULL;
    isotile_status status = api_open_parts(model, options, &parts, err);
    if (status == ISOTILE_OK && !(engine = create_handle()))
        status = error_no_memory(err);
    struct collectives *job = api_job(parts.options.ranks);
    if (status == ISOTILE_OK) {
        engine->tokenizer = parts.tokenizer;
        status =
            engine_create(parts.model, parts.drafter, parts.device, parts.tokenizer->text,
                          job && job->n_ranks > 1 ? job : NULL, &parts.options, &engine->core, err);
    } else {
        api_close_parts(&parts);
        if (job)
            job->calls->abandon(job, err);
    }
    fpenv_leave(callers);
    if (status != ISOTILE_OK) {
        isotile_engine_close(engine);
        return status;
    }
    api_begin_edition(engine, &engine->first);
    *out = engine;
    return ISOTILE_OK;
}

void isotile_engine_close(isotile_engine *engine) {
    if (!engine)
        return;
    engine_destroy(engine->core);
    isotile_tokenizer_close(engine->tokenizer);
    for (struct edition *edition; (edition = engine->edition) != &engine->first; free(edition))
        engine->edition = edition->earlier;
    pthread_mutex_destroy(&engine->update_lock);
    pthread_mutex_destroy(&engine->fingerprint_lock);
    free(engine);
}

const isotile_tokenizer *isotile_engine_tokenizer(const isotile_engine *engine) {
    return engine->tokenizer;
}

void isotile_engine_get_info(const isotile_engine *engine, isotile_engine_info *info) {
    const struct engine *core = engine->core;
    const struct edition *edition = engine->edition;
    isotile_engine_info ours = {
        .isa = core->device->isa,
        .n_threads = core->device->n_threads,
        .context = core->budget.context,
        .n_vocab = core->model->config.n_vocab,
        .max_streams = core->n_ranks * core->budget.max_streams,
        .kv_bytes = core->n_ranks * budget_kv_bytes(&core->budget),
        .block_tokens = KV_PAGE_TOKENS,
        .n_cache_blocks =
            core->has_prefix_cache ? core->n_ranks * budget_kept_pages(&core->budget) : 0,
        .store_namespace = core->porter ? edition->store_namespace : NULL,
        .weights_version = edition->version,
        .drafter = core->drafter ? core->drafter->kind : NULL,
        .width = core->model->config.width,
        .pooling = pooling_name(core->model->pooling.mode),
        .generates = model_has_head(core->model),
        .n_ranks = core->n_ranks,
        .n_layers = core->model->config.n_layers,
        .n_experts = core->model->config.experts.count,
        .expert_bytes = model_expert_bytes(core->model, core->device)};
    api_write_struct(info, &ours, sizeof ours);
}

void isotile_engine_get_stats(const isotile_engine *engine, isotile_engine_stats *stats) {
    struct driver *driver = &engine->core->driver;
    isotile_engine_stats ours =
        driver->has_started ? driver_stats(driver) : (isotile_engine_stats){0};
    ours.n_waiting += engine->core->gate.n_held;
    if (engine->core->porter)
        porter_add_stats(engine->core->porter, &ours);
    api_write_struct(stats, &ours, sizeof ours);
}

void isotile_engine_get_acceptance(const isotile_engine *engine, uint64_t *n_accepted,
                                   size_t n_places) {
    const struct engine *core = engine->core;
    memset(n_accepted, 0, n_places * sizeof *n_accepted);
    for (size_t i = 0; i < core->n_pipelines && core->pipelines[i].speculator; i++)
        for (size_t k = 0; k < min_size(n_places, MAX_DRAFTS); k++)
            n_accepted[k] += speculator_counts(core->pipelines[i].speculator)->n_accepted_at[k];
}

isotile_status isotile_engine_check_store(const isotile_engine *engine, isotile_error *err) {
    return engine->core->porter ? porter_check(engine->core->porter, err) : ISOTILE_OK;
}

void isotile_trace_add(isotile_engine *engine, const char *name, double seconds) {
    double now = clock_seconds();
    trace_add(engine->core->trace, TRACK_THREAD, name, now - seconds, now, NULL);
}

isotile_status isotile_trace_flush(isotile_engine *engine, isotile_error *err) {
    return trace_flush(engine->core->trace, err);
}

void isotile_engine_interrupt(isotile_engine *engine) {
    atomic_store(&engine->core->is_interrupted, true);
}

isotile_status isotile_score(isotile_engine *engine, const int32_t *tokens, size_t n_tokens,
                             isotile_score_fn report, void *user, isotile_error *err) {
    return measure_score(engine->core, tokens, n_tokens, report, user, err);
}

isotile_status isotile_bench(isotile_engine *engine, isotile_bench_round *round,
                             isotile_error *err) {
    isotile_bench_round ours = {0};
    TRY(api_read_struct(&ours, sizeof ours, round, err));
    TRY(measure_speed(engine->core, &ours, err));
    api_write_struct(round, &ours, sizeof ours);
    return ISOTILE_OK;
}
