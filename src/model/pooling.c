#include "model/pooling.h"

#include "base/file.h"
#include "base/path.h"
#include "model/families.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const names[] = {[POOLING_LAST] = "last", [POOLING_MEAN] = "mean"};

/* The modes of sentence-transformers, each with the switch that older files have for it. */
static const struct {
    const char *name, *key;
    enum pooling_mode mode;
} known_modes[] = {
    {"lasttoken", "pooling_mode_lasttoken", POOLING_LAST},
    {"mean", "pooling_mode_mean_tokens", POOLING_MEAN},
    {"cls", "pooling_mode_cls_token"},
    {"max", "pooling_mode_max_tokens"},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {"weightedmean", "pooling_mode_weightedmean_tokens"},
};

const char *pooling_name(enum pooling_mode mode) {
    return names[mode];
}

isotile_status pooling_parse(const char *name, enum pooling_mode *mode, isotile_error *err) {
    for (*mode = POOLING_LAST; *mode < COUNT_OF(names); ++*mode)
        if (strcmp(name, names[*mode]) == 0)
            return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID, "pooling cannot be \"%.60s\"; choose last or mean",
                     name);
}

/* ---- A folder ---- */

typedef void read_fn(struct fields *fields, const json_t *json, struct pooling *pooling);

static void refuse_mode(struct fields *fields, const char *name) {
    fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                "the pooling \"%.60s\" is not supported; use a model that pools by the last token "
                "or the mean",
                name);
}

static void read_mode(struct fields *fields, const json_t *json, struct pooling *pooling) {
    const json_t *stated = json_member(json, "pooling_mode");
    size_t n_modes = json_is_array(stated) ? json_array_size(stated) : stated != NULL;
    const char *name =
        json_string_value(json_is_array(stated) ? json_array_get(stated, 0) : stated);
    for (size_t i = 0; !stated && i < COUNT_OF(known_modes); i++) {
        if (fields_bool(fields, json, known_modes[i].key, false)) {
            name = known_modes[i].name;
            n_modes++;
        }
    }
    if (stated && !name)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"pooling_mode\" must name a mode");
    if (n_modes > 1)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "joining %zu kinds of pooling is not supported; use a model that has one",
                    n_modes);
    name = name ? name : "mean";
    pooling->mode = POOLING_NONE;
    for (size_t i = 0; i < COUNT_OF(known_modes); i++)
        if (strcmp(name, known_modes[i].name) == 0)
            pooling->mode = known_modes[i].mode;
    if (!pooling->mode)
        refuse_mode(fields, name);
}

static void read_transformer(struct fields *fields, const json_t *json, struct pooling *pooling) {
    const char *task = fields_string(fields, json, "transformer_task", "feature-extraction");
    const json_t *chat = json_member(json_member(json, "processing_kwargs"), "chat_template");
    pooling->is_chat = json_member(json_member(json, "modality_config"), "message");
    pooling->begins_reply = fields_bool(fields, chat, "add_generation_prompt", false);
    size_t n_known = !!json_object_get(chat, "add_generation_prompt") +
                     (size_t) !!json_object_get(chat, "restore_suffix");
    if (pooling->is_chat && json_object_size(chat) > n_known)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "of the chat template's \"processing_kwargs\", only add_generation_prompt is "
                    "supported");
    if (strcmp(task, "feature-extraction") != 0)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "the task \"%.60s\" is not supported; use a model for feature-extraction",
                    task);
    if (fields_bool(fields, json, "do_lower_case", false))
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "\"do_lower_case\" is not supported; set it to false, and send lower case");
    if (!fields_bool(fields, json_member(json, "config_kwargs"), "is_causal", true))
        config_require_causal(fields, false);
}

/* An embedding model's own code is most often there to make its attention bidirectional. */
static void read_class(struct fields *fields, const json_t *json, struct pooling *pooling) {
    const char *class = json_string_value(json_array_get(json_member(json, "architectures"), 0));
    if (pooling->is_stated && json_member(json_member(json, "auto_map"), "AutoModel") &&
        !json_is_true(json_member(json, "is_causal")))
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "this embedding model has code of its own (\"auto_map\"), whose attention may "
                    "be bidirectional, which is not supported; if it is causal, add "
                    "\"is_causal\": true");
    if (!pooling->is_stated && class && str_ends_with(class, "Model") &&
        !str_ends_with(class, "HeadModel"))
        pooling->mode = POOLING_LAST;
}

static isotile_status read_file(const char *folder, const char *name, bool is_required,
                                read_fn *read, struct pooling *pooling, isotile_error *err) {
    char *path = str_format("%s/%s", folder, name);
    if (!path)
        return error_no_memory(err);
    json_t *json = NULL;
    struct fields fields = {path, .err = err};
    if (is_required || folder_has(folder, name))
        fields.status = json_read_object(path, &json, err);
    if (json)
        read(&fields, json, pooling);
    json_decref(json);
    free(path);
    return fields.status;
}

/* The modules are the model, its pooling and perhaps a norm, in that order. */
static void read_module(struct fields *fields, const char *folder, const json_t *module,
                        size_t index, struct pooling *pooling) {
    static const char *const usual[] = {"Transformer", "Pooling", "Normalize"};
    const char *type = fields_string(fields, module, "type", "(none)");
    const char *class = strrchr(type, '.') ? strrchr(type, '.') + 1 : type;
    const char *place = fields_string(fields, module, "path", "");
    char name[256];
    if (index >= COUNT_OF(usual) || strcmp(class, usual[index]) != 0)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "the module %.100s is not supported; use a model of Transformer, Pooling and "
                    "perhaps Normalize",
                    type);
    pooling->keeps_length = index < 2;
    if (index != 1 || fields->status != ISOTILE_OK)
        return;
    if ((size_t)snprintf(name, sizeof name, "%s/config.json", place) >= sizeof name ||
        !path_stays_inside(name))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "the pooling's path must lie inside the folder");
    else
        fields->status = read_file(folder, name, true, read_mode, pooling, fields->err);
    pooling->is_stated = true;
}

static isotile_status read_modules(const char *folder, struct pooling *pooling,
                                   isotile_error *err) {
    char *path = str_format("%s/modules.json", folder);
    if (!path)
        return error_no_memory(err);
    struct buf text = {0};
    json_t *modules = NULL;
    struct fields fields = {path, .status = file_read_text(path, &text, err), err};
    if (fields.status == ISOTILE_OK)
        fields.status = json_parse(text.data, text.size, path, &modules, err);
    if (!json_is_array(modules))
        fields_fail(&fields, ISOTILE_ERR_FORMAT, "it must be a list of modules");
    for (size_t i = 0; i < json_array_size(modules); i++)
        read_module(&fields, folder, json_array_get(modules, i), i, pooling);
    pooling->keeps_length &= pooling->is_stated;
    json_decref(modules);
    buf_free(&text);
    free(path);
    return fields.status;
}

isotile_status pooling_from_folder(const char *folder, struct pooling *pooling,
                                   isotile_error *err) {
    *pooling = (struct pooling){0};
    if (folder_has(folder, "modules.json"))
        TRY(read_modules(folder, pooling, err));
    if (pooling->is_stated)
        TRY(read_file(folder, "sentence_bert_config.json", false, read_transformer, pooling, err));
    return read_file(folder, "config.json", true, read_class, pooling, err);
}

/* ---- GGUF ---- */

isotile_status pooling_from_gguf(const struct gguf *gguf, struct pooling *pooling,
                                 isotile_error *err) {
    static const char *const types[] = {"none", "mean", "cls", "last", "rank"};
    const char *arch = "";
    char key[128];
    int64_t type = 0;
    TRY(gguf_get_string(gguf, "general.architecture", &arch, err));
    snprintf(key, sizeof key, "%s.pooling_type", arch);
    TRY(gguf_get_integer(gguf, key, &type, err));
    *pooling = (struct pooling){.is_stated = type > 0};
    const char *name = type > 0 && (uint64_t)type < COUNT_OF(types) ? types[type] : "(unknown)";
    struct fields fields = {gguf_file(gguf)->path, .err = err};
    if (type > 0 && pooling_parse(name, &pooling->mode, NULL) != ISOTILE_OK)
        refuse_mode(&fields, name);
    return fields.status;
}
