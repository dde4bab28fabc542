#include "cli/cli_shelf.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/system.h"
#include "cli/cli_server.h"
#include "cli/flags.h"
#include "cli/print.h"
#include "cli/progress.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_UNLOAD_SECONDS = 300,
    MOST_SHARERS = 4, /* with more models, a KV cache gets no smaller */
    SHORTEST_USEFUL_CONTEXT = 512
};

/* What a model takes, by isotile_describe_model. */
struct need {
    uint64_t context, fixed_bytes, context_bytes, kv_bytes, available_bytes, short_context;
};

struct named_model {
    struct options options; /* as if it were the only one */
    char *name;
    struct cli_service service;
    struct need need;
    uint64_t charged_bytes;
    isotile_status store;
};

/* ---- Names ---- */

/* An operand is NAME=MODEL, unless there is such a path. */
static const char *source_of(const char *operand) {
    const char *sign = strchr(operand, '=');
    return sign && !path_is_folder(operand) && !path_is_file(operand) ? sign + 1 : operand;
}

static size_t name_bytes(const char *operand) {
    const char *source = source_of(operand);
    return source == operand ? strlen(operand) : (size_t)(source - operand) - 1;
}

static bool is_on_demand(const struct options *options) {
    return options->models.n_items > 1 || options->unload_seconds > 0;
}

isotile_status cli_shelf_check(const struct options *options, isotile_error *err) {
    const struct text_list *operands = &options->models;
    for (size_t i = 0; i < operands->n_items; i++) {
        const char *operand = operands->items[i];
        size_t n_bytes = name_bytes(operand);
        if (source_of(operand) != operand && (n_bytes == 0 || !source_of(operand)[0]))
            return error_set(err, ISOTILE_ERR_INVALID, "\"%s\" lacks a side of NAME=MODEL",
                             operand);
        if (options->served_name && (operands->n_items > 1 || source_of(operand) != operand))
            return error_set(err, ISOTILE_ERR_INVALID,
                             "--served-model-name is for one model without a name; write each as "
                             "NAME=MODEL");
        for (size_t k = 0; k < i; k++)
            if (name_bytes(operands->items[k]) == n_bytes &&
                strncmp(operands->items[k], operand, n_bytes) == 0)
                return error_set(err, ISOTILE_ERR_INVALID,
                                 "two models are called \"%.*s\"; tell them apart with NAME=MODEL",
                                 (int)n_bytes, operand);
    }
    uint64_t rank, n_ranks;
    isotile_ranks_place(&rank, &n_ranks);
    if (is_on_demand(options) && (n_ranks > 1 || options->engine.trace_path))
        return error_set(err, ISOTILE_ERR_INVALID, "%s is for one model that stays loaded",
                         n_ranks > 1 ? "mpirun" : "--trace");
    if (!is_on_demand(options) && options->model_memory_bytes)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--model-memory is for several models; give one model --kv-memory");
    return ISOTILE_OK;
}

/* ---- Memory ---- */

static uint64_t count_of(const json_t *json, const char *key) {
    return (uint64_t)json_integer_value(json_member(json, key));
}

static isotile_status measure(const struct options *options, struct need *need,
                              isotile_error *err) {
    char *text;
    TRY(isotile_describe_model(options->model, &options->engine, &text, err));
    json_t *json = json_parse_or_null(text, strlen(text));
    isotile_free(text);
    if (!json)
        return error_no_memory(err);
    uint64_t fixed_bytes = count_of(json, "weight_bytes") + count_of(json, "working_bytes");
    *need = (struct need){count_of(json, "context"),
                          fixed_bytes,
                          count_of(json, "memory_bytes") - fixed_bytes,
                          count_of(json, "kv_bytes"),
                          count_of(json, "available_bytes"),
                          count_of(json, "short_context")};
    json_decref(json);
    return ISOTILE_OK;
}

/* A lone model's KV cache may have half of the room. Several share that half. */
static uint64_t kv_share(const struct cli_shelf *shelf, uint64_t room) {
    size_t most = shelf->options->most_loaded ? shelf->options->most_loaded : MOST_SHARERS;
    return room / 2 / min_size(min_size(most, MOST_SHARERS), shelf->n_models);
}

/* Settles the model's context, which is --context if the model has so much, and else what its
 * share of the memory would hold if it were loaded first. */
static isotile_status plan(struct cli_shelf *shelf, struct named_model *model, isotile_error *err) {
    const isotile_engine_options *given = &shelf->options->engine;
    isotile_engine_options *own = &model->options.engine;
    struct need *need = &model->need;
    own->context = shelf->n_models == 1 ? given->context : 0;
    own->kv_bytes = given->kv_bytes;
    TRY(measure(&model->options, need, err));
    if (!shelf->all_bytes)
        shelf->all_bytes = need->available_bytes;
    uint64_t share =
        kv_share(shelf, shelf->all_bytes - min_size(shelf->all_bytes, need->fixed_bytes));
    own->context = given->context ? min_size(given->context, need->context) : need->context;
    if (!given->context && !given->kv_bytes && need->context_bytes > share) {
        /* Free memory must not decide which of LongRoPE's factors a model gets. */
        uint64_t least =
            min_size(need->context, max_size(SHORTEST_USEFUL_CONTEXT, need->short_context + 1));
        struct options trial = model->options;
        trial.engine.context = 0;
        trial.engine.kv_bytes = max_size(share, 1);
        bool fits = measure(&trial, need, NULL) == ISOTILE_OK;
        own->context = fits ? max_size(least, need->context) : least;
    }
    return measure(&model->options, need, err);
}

static isotile_status check_room(const struct cli_shelf *shelf, const struct need *need,
                                 uint64_t charged_bytes, isotile_error *err) {
    uint64_t kv_bytes = max_size(shelf->options->engine.kv_bytes, need->context_bytes);
    if (charged_bytes + need->fixed_bytes + kv_bytes <= shelf->all_bytes)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_MEMORY,
                     "not enough memory: it needs %s (%s of KV cache), but %s of the %s for models "
                     "is left; lower --context, use smaller --weights or raise --model-memory",
                     human_size(need->fixed_bytes + kv_bytes).text, human_size(kv_bytes).text,
                     human_size(shelf->all_bytes - charged_bytes).text,
                     human_size(shelf->all_bytes).text);
}

/* ---- The loader ---- */

static bool show_download(void *user, const char *file, uint64_t done_bytes, uint64_t total_bytes) {
    const struct cli_shelf *shelf = user;
    return progress_hub_options.progress(NULL, file, done_bytes, total_bytes) && !shelf->is_closing;
}

static isotile_status prepare(void *context, size_t index, isotile_error *err) {
    struct cli_shelf *shelf = context;
    struct named_model *model = &shelf->models[index];
    isotile_status status = plan(shelf, model, err);
    progress_clear();
    TRY(status);
    return check_room(shelf, &model->need, 0, err);
}

static void free_model(struct named_model *model) {
    cli_service_close(&model->service);
    model->service = (struct cli_service){0};
    system_trim_heap();
}

static isotile_status open_model(void *context, size_t index, struct service **service,
                                 isotile_error *err) {
    struct cli_shelf *shelf = context;
    struct named_model *model = &shelf->models[index];
    const struct need *need = &model->need;
    isotile_engine_options *own = &model->options.engine;
    TRY(check_room(shelf, need, shelf->charged_bytes, err));
    uint64_t share = kv_share(shelf, shelf->all_bytes - shelf->charged_bytes - need->fixed_bytes);
    if (!shelf->options->engine.kv_bytes)
        own->kv_bytes = max_size(need->context_bytes, min_size(need->kv_bytes, share));
    double start = clock_seconds();
    isotile_status status = cli_service_open(&model->options, &model->service, err);
    if (status != ISOTILE_OK) {
        free_model(model);
        return status;
    }
    *service = &model->service.service;
    shelf->charged_bytes += model->charged_bytes = need->fixed_bytes + own->kv_bytes;
    isotile_error line;
    error_write(&line, ISOTILE_OK,
                "loaded %s in %.1fs (context %" PRIu64
                ", KV cache up to %s); the models take %s of %s",
                model->name, clock_seconds() - start, (*service)->info.context,
                human_size((*service)->info.kv_bytes).text, human_size(shelf->charged_bytes).text,
                human_size(shelf->all_bytes).text);
    cli_server_log(line.message);
    return ISOTILE_OK;
}

static void close_model(void *context, size_t index, const char *reason) {
    struct cli_shelf *shelf = context;
    struct named_model *model = &shelf->models[index];
    free_model(model);
    shelf->charged_bytes -= model->charged_bytes;
    isotile_error line;
    error_write(&line, ISOTILE_OK, "unloaded %s %s", model->name, reason);
    cli_server_log(line.message);
}

static void log_failure(void *context, size_t index, const isotile_error *err) {
    const struct cli_shelf *shelf = context;
    isotile_error line = *err;
    error_prefix(&line, "cannot load %s", shelf->models[index].name);
    cli_server_log(line.message);
}

/* The charges know nothing of what other programs have taken since the start. */
static bool is_memory_short(void *context) {
    const struct cli_shelf *shelf = context;
    return system_available_memory() < shelf->least_free_bytes;
}

/* ---- The whole ---- */

/* So that a slip of the pen is known at the start. It downloads nothing. */
static void try_local_models(struct cli_shelf *shelf) {
    for (size_t i = 0; i < shelf->n_models; i++) {
        const char *source = shelf->models[i].options.model;
        isotile_error err;
        if ((source[0] == '/' || source[0] == '.' || path_is_folder(source) ||
             path_is_file(source)) &&
            prepare(shelf, i, &err) != ISOTILE_OK)
            print_note("isotile: requests for %s will fail: %s", shelf->names[i], err.message);
    }
}

/* The flags that decide replies, whatever the model. */
static void hash_settings(struct cli_shelf *shelf) {
    const struct options *options = shelf->options;
    isotile_sampling given = {0};
    flags_apply_sampling(options, &given);
    char defaults[2 * SERVICE_FINGERPRINT_BYTES + 1];
    service_hash_defaults(&given, defaults);
    const char *lora = options->engine.lora; /* whose path may differ between replicas */
    const char *facts[] = {defaults,
                           options->engine.weights,
                           options->engine.kv_type,
                           options->tool_format,
                           options->pooling,
                           options->reasoning_effort,
                           shelf->template_source.data,
                           lora && strcmp(lora, "none") != 0 ? "adapted" : NULL};
    struct hasher hasher;
    hasher_init(&hasher);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        hasher_add_field(&hasher, facts[i], facts[i] ? strlen(facts[i]) : 0);
    hasher_add_u64(&hasher, options->engine.context);
    hex_encode(hasher_finish(&hasher).bytes, SERVICE_FINGERPRINT_BYTES, shelf->settings);
}

static isotile_status name_models(struct cli_shelf *shelf, isotile_error *err) {
    const struct options *options = shelf->options;
    shelf->models = calloc(options->models.n_items, sizeof *shelf->models);
    shelf->names = calloc(options->models.n_items, sizeof *shelf->names);
    if (!shelf->models || !shelf->names)
        return error_no_memory(err);
    for (; shelf->n_models < options->models.n_items; shelf->n_models++) {
        struct named_model *model = &shelf->models[shelf->n_models];
        const char *operand = options->models.items[shelf->n_models];
        model->name = options->served_name ? strdup(options->served_name)
                                           : strndup(operand, name_bytes(operand));
        if (!model->name)
            return error_no_memory(err);
        model->options = *options;
        model->options.model = source_of(operand);
        model->options.served_name = shelf->names[shelf->n_models] = model->name;
        model->options.engine.hub = &shelf->hub;
        model->options.template_source = shelf->template_source.data;
    }
    return ISOTILE_OK;
}

isotile_status cli_shelf_open(const struct options *options, struct cli_shelf *shelf,
                              isotile_error *err) {
    shelf->options = options;
    shelf->all_bytes = options->model_memory_bytes;
    shelf->least_free_bytes = system_available_memory() / 32;
    shelf->hub = (isotile_hub_options){sizeof shelf->hub, show_download, shelf};
    if (options->template_path)
        TRY(cli_model_read_template(options->template_path, &shelf->template_source, err));
    TRY(name_models(shelf, err));
    struct shelf_options settings = {
        shelf->names,
        shelf->n_models,
        .loader = {shelf, prepare, open_model, close_model, log_failure, is_memory_short},
        .most_loaded = options->most_loaded,
        .unload_seconds =
            options->unload_seconds < 0 ? DEFAULT_UNLOAD_SECONDS : options->unload_seconds,
        .settings = shelf->settings};
    if (is_on_demand(options)) {
        hash_settings(shelf);
        try_local_models(shelf);
    } else {
        TRY(cli_service_open(&shelf->models->options, &shelf->models->service, err));
        settings.resident = &shelf->models->service.service;
        shelf->models->store = isotile_engine_check_store(settings.resident->engine, NULL);
    }
    return shelf_create(&settings, &shelf->shelf, err);
}

isotile_status cli_shelf_follow(const struct options *options, isotile_error *err) {
    struct options own = *options;
    own.model = source_of(options->model);
    return cli_model_follow(&own, err);
}

void cli_shelf_close(struct cli_shelf *shelf) {
    shelf->is_closing = true;
    shelf_destroy(shelf->shelf);
    for (size_t i = 0; i < shelf->n_models; i++) {
        cli_service_close(&shelf->models[i].service);
        free(shelf->models[i].name);
    }
    free(shelf->models);
    free(shelf->names);
    buf_free(&shelf->template_source);
}

void cli_shelf_watch_stores(struct cli_shelf *shelf) {
    for (size_t i = 0; i < shelf->n_models; i++) {
        struct hold hold;
        if (!shelf_look(shelf->shelf, i, &hold))
            continue;
        isotile_error err;
        isotile_status status = isotile_engine_check_store(hold.service->engine, &err);
        shelf_release(shelf->shelf, &hold);
        if (status != shelf->models[i].store)
            cli_server_log(status == ISOTILE_OK ? "the KV store works again" : err.message);
        shelf->models[i].store = status;
    }
}
