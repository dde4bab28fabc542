/* The public functions that describe the machine or a model as JSON. */
#include "api/handles.h"

#include "backends/cpu/cpu.h"
#include "backends/cuda/loader.h"
#include "backends/registry.h"
#include "base/system.h"
#include "base/utf8.h"
#include "ops/attention.h"

static isotile_status dump(json_t *description, char **json, isotile_error *err) {
    *json = description ? json_to_text(description, JSON_REAL_PRECISION(7)) : NULL;
    json_decref(description);
    return *json ? ISOTILE_OK : error_no_memory(err);
}

/* These two take over `value`. If memory runs out, they release the whole and leave NULL. */
static void append(json_t **array, json_t *value) {
    if (json_array_append_new(*array, value) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

static void set(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value) != 0) {
        json_decref(*object);
        *object = NULL;
    }
}

static json_t *text_or_null(const char *text, size_t n_bytes) {
    return n_bytes && utf8_valid_length(text, n_bytes) == n_bytes ? json_stringn(text, n_bytes)
                                                                  : json_null();
}

static json_t *list_names(const char *(*name)(size_t index)) {
    json_t *names = json_array();
    for (size_t i = 0; name(i); i++)
        append(&names, json_string(name(i)));
    return names;
}

static json_t *list_devices(void) {
    json_t *names = json_array();
    for (const struct backend *backend = backends; backend < backends + n_backends; backend++)
        for (size_t i = 0, n = backend->count(); i < n; i++)
            append(&names, json_sprintf(backend->is_numbered ? "%s:%zu" : "%s", backend->name, i));
    return names;
}

static json_t *describe_cuda(void) {
    isotile_error err;
    isotile_status status = cuda_check(&err);
    if (status == ISOTILE_ERR_MEMORY)
        return NULL;
    bool is_usable = status == ISOTILE_OK;
    return json_sprintf("this back end has not yet run on a GPU, only on a host harness; %s%s",
                        is_usable ? "`make gpu-check` tests it on this one" : "here, ",
                        is_usable ? "" : err.message);
}

static json_t *list_operators(uint64_t kinds) {
    json_t *names = json_array();
    for (size_t kind = 0; kind < OP_KIND_COUNT; kind++)
        if (kinds >> kind & 1)
            append(&names, json_string(op_table[kind].name));
    return names;
}

isotile_status isotile_describe_system(char **json, isotile_error *err) {
    return dump(json_pack("{s:s, s:o, s:o, s:I, s:I, s:i, s:o}", "version", isotile_version(),
                          "isas", list_names(cpu_isa_name), "devices", list_devices(), "threads",
                          (json_int_t)system_core_count(), "available_memory_bytes",
                          (json_int_t)system_available_memory(), "numerics_version",
                          NUMERICS_VERSION, "cuda", describe_cuda()),
                json, err);
}

static json_t *describe_types(const struct model *model, size_t *n_parameters) {
    size_t n_bytes[N_WEIGHT_TYPES] = {0};
    for (size_t i = 0; i < model->n_weights; i++) {
        const struct tensor *tensor = &model->weights[i].tensor;
        size_t n_rows = model->weights[i].n_members * tensor->shape[0];
        *n_parameters += n_rows * tensor->shape[1];
        n_bytes[tensor->type] += n_rows * dtype_row_bytes(tensor->type, tensor->shape[1]);
    }
    json_t *types = json_object();
    for (enum dtype type = 0; type < N_WEIGHT_TYPES; type++)
        if (n_bytes[type])
            set(&types, dtype_name(type), json_integer((json_int_t)n_bytes[type]));
    return types;
}

static json_t *describe_sampling(const struct sampling_defaults *sampling) {
    return json_pack("{s:f, s:I, s:f, s:f, s:f, s:f, s:f}", "temperature", sampling->temperature,
                     "top_k", (json_int_t)sampling->top_k, "top_p", sampling->top_p, "min_p",
                     sampling->min_p, "repetition_penalty", sampling->repetition_penalty,
                     "presence_penalty", sampling->presence_penalty, "frequency_penalty",
                     sampling->frequency_penalty);
}

static json_t *describe_drafter(const struct drafter *drafter, const struct budget *budget) {
    return json_pack("{s:s, s:I, s:I}", "kind", drafter->kind, "tokens",
                     (json_int_t)budget->n_drafts, "weight_bytes",
                     (json_int_t)budget->drafter_bytes);
}

static json_t *describe_model(const struct engine_parts *parts, const struct budget *budget,
                              uint64_t fallbacks) {
    const struct model_config *config = &parts->model->config;
    size_t n_parameters = 0;
    json_t *types = describe_types(parts->model, &n_parameters);
    const struct {
        const char *key;
        size_t value;
        bool is_optional;
    } sizes[] = {{"parameters", n_parameters},
                 {"layers", config->n_layers},
                 {"width", config->width},
                 {"heads", config->n_heads},
                 {"kv_heads", config->n_kv_heads},
                 {"head_size", config->head_size},
                 {"vocabulary", config->n_vocab},
                 {"context", budget->context},
                 {"short_context", model_short_context(parts->model), true},
                 {"weight_bytes", budget->weight_bytes},
                 {"kv_bytes_per_token", budget->page_bytes[KV_LASTING] / KV_PAGE_TOKENS},
                 {"experts", config->experts.count, true},
                 {"experts_per_token", config->experts.n_chosen, true},
                 {"expert_bytes", model_expert_bytes(parts->model, parts->device), true},
                 {"window_tokens", budget->reach.n_kept ? budget->reach.n_kept + 1 : 0, true},
                 {"window_bytes_per_token", budget->page_bytes[KV_WINDOW] / KV_PAGE_TOKENS, true},
                 {"replay_tokens", budget->reach.n_replay, true},
                 {"working_bytes", budget->working_bytes},
                 {"kv_bytes", budget_kv_bytes(budget)},
                 {"available_bytes", parts->device->calls->available_memory(parts->device)},
                 {"recurrent_layers", state_recurrent_layers(config), true},
                 {"state_bytes", budget->slot_bytes, true},
                 {"memory_bytes", budget_total_bytes(budget)}};
    /* A path need not be valid UTF-8, and is then null. */
    json_t *json =
        json_pack("{s:s, s:o, s:o, s:b, s:o}", "architecture", config->arch->name, "path",
                  text_or_null(parts->model->path, strlen(parts->model->path)), "weight_types",
                  types, "chat_template", isotile_has_chat_template(parts->tokenizer), "sampling",
                  describe_sampling(&config->sampling));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i].value || !sizes[i].is_optional)
            set(&json, sizes[i].key, json_integer((json_int_t)sizes[i].value));
    if (parts->model->pooling.mode)
        set(&json, "pooling", json_string(pooling_name(parts->model->pooling.mode)));
    if (parts->drafter)
        set(&json, "drafter", describe_drafter(parts->drafter, budget));
    set(&json, "cpu_fallbacks", list_operators(fallbacks));
    return json;
}

isotile_status isotile_describe_model(const char *model, const isotile_engine_options *options,
                                      char **json, isotile_error *err) {
    *json = NULL;
    struct engine_parts parts = {0};
    struct budget budget;
    isotile_status status = api_open_parts(model, options, &parts, err);
    if (status == ISOTILE_OK)
        status =
            budget_plan(parts.model, parts.drafter, parts.device, &parts.options, &budget, err);
    uint64_t fallbacks = 0;
    if (status == ISOTILE_OK)
        status = runner_find_fallbacks(parts.model, budget.kv.type, parts.device, &fallbacks, err);
    if (status == ISOTILE_OK)
        status = dump(describe_model(&parts, &budget, fallbacks), json, err);
    api_close_parts(&parts);
    return status;
}

isotile_status isotile_describe_tokenizer(const isotile_tokenizer *tokenizer, char **text,
                                          isotile_error *err) {
    static const char *const usual[] = {"bos_token", "eos_token", "pad_token", "unk_token"};
    const char *source = chat_template_source(tokenizer->chat, false);
    size_t n_ends, n_bytes;
    const int32_t *ends = tokenizer_end_tokens(tokenizer->text, &n_ends);
    json_t *json = json_deep_copy(chat_template_tokens(tokenizer->chat));
    if (!json_member(json, "eos_token") && n_ends > 0) {
        const char *bytes = tokenizer_bytes(tokenizer->text, ends[0], &n_bytes);
        set(&json, "eos_token", text_or_null(bytes, n_bytes));
    }
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (!json_member(json, usual[i]))
            set(&json, usual[i], json_null());
    set(&json, "chat_template", text_or_null(source, strlen(source)));
    *text = NULL;
    return dump(json, text, err);
}
