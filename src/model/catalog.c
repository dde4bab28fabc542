#include "model/catalog.h"

#include "base/buf.h"

#include <stdio.h>
#include <stdlib.h>

struct catalog_entry {
    const char *name;
    const struct stored_tensor *tensor;
    bool is_used;
};

/* Returns whether the name has that part. */
static bool replace(char name[CATALOG_NAME_BYTES], const char *from, const char *to) {
    char *found = strstr(name, from), rest[CATALOG_NAME_BYTES];
    if (!found)
        return false;
    snprintf(rest, sizeof rest, "%s%s", to, found + strlen(from));
    snprintf(found, CATALOG_NAME_BYTES - (size_t)(found - name), "%s", rest);
    return true;
}

static const char *spell(struct catalog *catalog, const char *stored) {
    const struct tensor_names *names = catalog->names;
    const struct renaming *rules = names->renamings;
    char name[CATALOG_NAME_BYTES];
    snprintf(name, sizeof name, ".%s", stored);
    for (size_t i = 0; rules && rules[i].from; i++)
        catalog->renamings |= (uint64_t)replace(name, rules[i].from, rules[i].to) << i;
    bool has_root = str_starts_with(name + 1, names->root);
    const char *own = name + 1 + (has_root ? strlen(names->root) : 0);
    catalog->has_root |= has_root;
    return arena_copy(&catalog->arena, own, strlen(own));
}

void catalog_respell(const struct catalog *catalog, char name[CATALOG_NAME_BYTES],
                     bool is_in_root) {
    const struct renaming *rules = catalog->names->renamings;
    char dotted[CATALOG_NAME_BYTES];
    snprintf(dotted, sizeof dotted, ".%s%s",
             is_in_root && catalog->has_root ? catalog->names->root : "", name);
    for (size_t i = 64; i-- > 0;)
        if (catalog->renamings >> i & 1)
            replace(dotted, rules[i].to, rules[i].from);
    snprintf(name, CATALOG_NAME_BYTES, "%s", dotted + 1);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct catalog_entry *)a)->name, ((const struct catalog_entry *)b)->name);
}

isotile_status catalog_init(struct catalog *catalog, const struct checkpoint *checkpoint,
                            const struct tensor_names *names, isotile_error *err) {
    const struct stored_tensor *tensors = checkpoint_tensors(checkpoint, &catalog->n_entries);
    catalog->names = names;
    catalog->entries =
        arena_array(&catalog->arena, catalog->n_entries + 1, sizeof *catalog->entries);
    if (!catalog->entries)
        return error_no_memory(err);
    for (size_t i = 0; i < catalog->n_entries; i++) {
        catalog->entries[i] = (struct catalog_entry){spell(catalog, tensors[i].name), &tensors[i]};
        if (!catalog->entries[i].name)
            return error_no_memory(err);
    }
    qsort(catalog->entries, catalog->n_entries, sizeof *catalog->entries, by_name);
    return ISOTILE_OK;
}

void catalog_free(struct catalog *catalog) {
    arena_free(&catalog->arena);
}

const struct stored_tensor *catalog_take(struct catalog *catalog, const char *stem,
                                         const char *suffix) {
    char name[CATALOG_NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", stem, suffix);
    struct catalog_entry *entry = bsearch(&(struct catalog_entry){name}, catalog->entries,
                                          catalog->n_entries, sizeof *entry, by_name);
    if (entry)
        entry->is_used = true;
    return entry ? entry->tensor : NULL;
}

static bool is_part_of(const char *name, const char *module) {
    return module && str_starts_with(name, module) && name[strlen(module)] == '.';
}

/* Beside the parts that we run, a folder may hold heads for other tasks. */
static bool is_in_our_parts(const struct tensor_names *names, const struct model_config *config,
                            const char *name) {
    for (enum weight_role role = 0; role < FIRST_LAYER_ROLE; role++)
        if (is_part_of(name, names_role(names, role)))
            return true;
    if (!str_starts_with(name, names->layer))
        return false;
    size_t layer = strtoul(name + strlen(names->layer), NULL, 10);
    return layer < config->n_layers || layer >= config->n_layers + config->n_further_layers;
}

/* Files may hold weights for the keys and values that a layer takes from an earlier one. */
static bool is_superseded(const struct tensor_names *names, const struct model_config *config,
                          const char *name) {
    static const enum weight_role roles[] = {ROLE_KEY, ROLE_VALUE, ROLE_KEY_NORM};
    if (!str_starts_with(name, names->layer))
        return false;
    char *rest;
    size_t layer = strtoul(name + strlen(names->layer), &rest, 10);
    if (layer >= config->n_layers || !config->layers[layer].kv_distance || *rest != '.')
        return false;
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (is_part_of(rest + 1, names_role(names, roles[i])))
            return true;
    return false;
}

isotile_status catalog_refuse_unused(const struct catalog *catalog,
                                     const struct model_config *config, bool has_only_ours,
                                     isotile_error *err) {
    static const char *const buffers[] = {"inv_freq", ".attn.bias", ".attn.masked_bias"};
    for (size_t i = 0; i < catalog->n_entries; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        /* A GGUF file may have layers for predicting further tokens. */
        bool is_strict =
            has_only_ours && !(config->n_further_layers && str_starts_with(entry->name, "blk."));
        bool matters = is_strict || is_in_our_parts(catalog->names, config, entry->name);
        for (size_t j = 0; j < COUNT_OF(buffers); j++)
            matters &= !str_ends_with(entry->name, buffers[j]);
        matters &= !is_superseded(catalog->names, config, entry->name);
        if (matters && !entry->is_used && entry->tensor->n_bytes > 0)
            return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                             "%s has the tensor %.200s, which a %s model with this configuration "
                             "does not use; the files do not belong together, or this variant is "
                             "not supported",
                             entry->tensor->file->path, entry->tensor->name, config->arch->name);
    }
    return ISOTILE_OK;
}
