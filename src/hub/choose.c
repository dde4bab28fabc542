#include "hub/choose.h"

#include "base/buf.h"
#include "base/path.h"
#include "hub/quantisation.h"

#include <stdlib.h>
#include <string.h>

enum role {
    SETTINGS,
    TOKENIZER,
    OLDER_TOKENIZER, /* needed only if there is no tokenizer.json */
    WEIGHTS,
    INDEX,  /* needed only if there is no whole file */
    PICKLE, /* never fetched: it tells why a repository is of no use */
    ADAPTER_SETTINGS,
    ADAPTER_WEIGHTS,
};

static const struct {
    const char *name;
    enum role role;
} folder_files[] = {
    {"config.json", SETTINGS},
    {"generation_config.json", SETTINGS},
    {"tokenizer_config.json", SETTINGS},
    {"special_tokens_map.json", SETTINGS},
    {"chat_template.jinja", SETTINGS},
    {"chat_template.json", SETTINGS},
    {"additional_chat_templates/default.jinja", SETTINGS},
    {"additional_chat_templates/tool_use.jinja", SETTINGS},
    {"modules.json", SETTINGS},
    {"1_Pooling/config.json", SETTINGS},
    {"sentence_bert_config.json", SETTINGS},
    {"tokenizer.json", TOKENIZER},
    {"added_tokens.json", OLDER_TOKENIZER},
    {"merges.txt", OLDER_TOKENIZER},
    {"vocab.json", OLDER_TOKENIZER},
    {"tokenizer.model", OLDER_TOKENIZER},
    {"model.safetensors", WEIGHTS},
    {SHARD_INDEX, INDEX},
    {"pytorch_model.bin", PICKLE},
    {"pytorch_model.bin.index.json", PICKLE},
    {"adapter_config.json", ADAPTER_SETTINGS},
    {"adapter_model.safetensors", ADAPTER_WEIGHTS},
};

const char *choose_candidate(size_t index) {
    return index < COUNT_OF(folder_files) ? folder_files[index].name : NULL;
}

static bool has_role(const json_t *listing, enum role role) {
    for (size_t i = 0; i < COUNT_OF(folder_files); i++) {
        if (folder_files[i].role == role && json_object_get(listing, folder_files[i].name))
            return true;
    }
    return false;
}

/* Takes over `file`, which is NULL if memory ran out. */
static isotile_status add_file(struct hub_choice *choice, char *file, isotile_error *err) {
    if (!file || !ARRAY_RESERVE(choice->files, choice->capacity, choice->n_files + 1)) {
        free(file);
        return error_no_memory(err);
    }
    choice->files[choice->n_files++] = file;
    return ISOTILE_OK;
}

static isotile_status add_role(struct hub_choice *choice, const json_t *listing, enum role role,
                               isotile_error *err) {
    for (size_t i = 0; i < COUNT_OF(folder_files); i++) {
        if (folder_files[i].role == role && json_object_get(listing, folder_files[i].name))
            TRY(add_file(choice, strdup(folder_files[i].name), err));
    }
    return ISOTILE_OK;
}

static isotile_status choose_gguf(const struct hub_name *name, json_t *listing, bool skip_weights,
                                  struct hub_choice *choice, isotile_error *err) {
    const char *file;
    TRY(quantisation_pick(name, listing, &file, err));
    choice->is_gguf = true;
    struct path_part part;
    if (skip_weights || !path_parse_part(file, &part)) /* the first part has the tokenizer */
        return add_file(choice, strdup(file), err);
    for (size_t number = 1; number <= part.n_parts; number++)
        TRY(add_file(choice, path_of_part(file, &part, number), err));
    return ISOTILE_OK;
}

isotile_status choose_files(const struct hub_name *name, json_t *listing, bool skip_weights,
                            struct hub_choice *choice, isotile_error *err) {
    bool has_weights = has_role(listing, WEIGHTS) || has_role(listing, INDEX);
    if (*name->tag || (!has_weights && quantisation_is_offered(listing)))
        return choose_gguf(name, listing, skip_weights, choice, err);
    if (!skip_weights && !has_weights && has_role(listing, PICKLE))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s has its weights only as a PyTorch pickle; use a repository that has "
                         "them as safetensors or GGUF",
                         name->repository);
    if (!skip_weights && !has_weights && has_role(listing, ADAPTER_WEIGHTS))
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s is an adapter; name its base as the model, and give it to --lora",
                         name->repository);
    if (!skip_weights && !has_weights)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s has neither model.safetensors, nor its index, nor a .gguf file; use a "
                         "repository that holds a whole model",
                         name->repository);
    enum role tokenizer = has_role(listing, TOKENIZER) ? TOKENIZER : OLDER_TOKENIZER;
    if (!has_role(listing, tokenizer))
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s has no tokenizer.json; use a repository that holds a whole model",
                         name->repository);

    TRY(add_role(choice, listing, SETTINGS, err));
    TRY(add_role(choice, listing, tokenizer, err));
    if (skip_weights)
        return ISOTILE_OK;
    choice->is_sharded = !has_role(listing, WEIGHTS);
    return add_role(choice, listing, choice->is_sharded ? INDEX : WEIGHTS, err);
}

isotile_status choose_adapter(const struct hub_name *name, json_t *listing,
                              struct hub_choice *choice, isotile_error *err) {
    if (!has_role(listing, ADAPTER_SETTINGS) || !has_role(listing, ADAPTER_WEIGHTS))
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s lacks adapter_config.json or adapter_model.safetensors; use a "
                         "repository that holds a PEFT adapter",
                         name->repository);
    TRY(add_role(choice, listing, ADAPTER_SETTINGS, err));
    return add_role(choice, listing, ADAPTER_WEIGHTS, err);
}

static bool is_chosen(const struct hub_choice *choice, const char *file) {
    for (size_t i = choice->n_files; i-- > 0;) {
        if (strcmp(choice->files[i], file) == 0)
            return true;
    }
    return false;
}

isotile_status choose_shards(const char *path, struct hub_choice *choice, isotile_error *err) {
    json_t *index;
    TRY(json_read_object(path, &index, err));
    json_t *map = json_member(index, "weight_map");
    isotile_status status = ISOTILE_OK;
    bool is_sound = json_object_size(map) > 0;
    for (void *it = json_object_iter(map); it && is_sound && status == ISOTILE_OK;
         it = json_object_iter_next(map, it)) {
        const char *shard = json_string_value(json_object_iter_value(it));
        is_sound = shard && path_stays_inside(shard);
        if (is_sound && !is_chosen(choice, shard))
            status = add_file(choice, strdup(shard), err);
    }
    json_decref(index);
    if (!is_sound)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s must have a weight_map that names files inside its folder; try "
                         "another revision or repository",
                         path);
    return status;
}

void hub_choice_free(struct hub_choice *choice) {
    for (size_t i = 0; i < choice->n_files; i++)
        free(choice->files[i]);
    free(choice->files);
    *choice = (struct hub_choice){0};
}
