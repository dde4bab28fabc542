#include "formats/checkpoint.h"

#include "base/json.h"
#include "base/path.h"
#include "formats/directory.h"
#include "formats/safetensors.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define WHOLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"

/* One open file, in one of the two formats. */
struct source {
    struct gguf *gguf;
    struct safetensors *safetensors;
    const char *shard; /* its name in the index, while that is being read */
};

struct checkpoint {
    struct source *sources;
    size_t n_sources, sources_capacity;
    struct stored_tensor *tensors;
    size_t n_tensors, tensors_capacity;
};

/* The new source is empty, and stays in place until the next call. */
static struct source *add_source(struct checkpoint *checkpoint) {
    if (!ARRAY_RESERVE(checkpoint->sources, checkpoint->sources_capacity,
                       checkpoint->n_sources + 1))
        return NULL;
    struct source *source = &checkpoint->sources[checkpoint->n_sources++];
    *source = (struct source){0};
    return source;
}

static isotile_status add_tensors(struct checkpoint *checkpoint,
                                  const struct stored_tensor *tensors, size_t n_tensors,
                                  isotile_error *err) {
    if (!ARRAY_RESERVE(checkpoint->tensors, checkpoint->tensors_capacity,
                       checkpoint->n_tensors + n_tensors))
        return error_no_memory(err);
    for (size_t i = 0; i < n_tensors; i++)
        checkpoint->tensors[checkpoint->n_tensors++] = tensors[i];
    return ISOTILE_OK;
}

/* ---- GGUF ---- */

/* What a file's metadata says of its place in a split. A whole file is part 0 of 1. */
struct split {
    int64_t index, n_parts, n_tensors;
};

static isotile_status add_gguf(struct checkpoint *checkpoint, const char *path, struct split *split,
                               isotile_error *err) {
    *split = (struct split){.n_parts = 1, .n_tensors = -1};
    struct source *source = add_source(checkpoint);
    if (!source)
        return error_no_memory(err);
    TRY(gguf_open(path, &source->gguf, err));
    TRY(gguf_get_integer(source->gguf, "split.no", &split->index, err));
    TRY(gguf_get_integer(source->gguf, "split.count", &split->n_parts, err));
    TRY(gguf_get_integer(source->gguf, "split.tensors.count", &split->n_tensors, err));
    size_t n_tensors;
    const struct stored_tensor *tensors = gguf_tensors(source->gguf, &n_tensors);
    return add_tensors(checkpoint, tensors, n_tensors, err);
}

static isotile_status add_part(struct checkpoint *checkpoint, const char *path, size_t number,
                               const struct split *whole, isotile_error *err) {
    if (!path_is_file(path))
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s is missing: it is part %zu of the model's %" PRId64
                         "; download it into the same folder",
                         path, number, whole->n_parts);
    struct split split;
    TRY(add_gguf(checkpoint, path, &split, err));
    if (split.index != (int64_t)number - 1 || split.n_parts != whole->n_parts ||
        split.n_tensors != whole->n_tensors)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s is not part %zu of this model, whatever its name says; download all "
                         "parts again",
                         path, number);
    return ISOTILE_OK;
}

static isotile_status open_gguf(struct checkpoint *checkpoint, const char *path,
                                isotile_error *err) {
    struct split split;
    TRY(add_gguf(checkpoint, path, &split, err));
    if (split.n_parts <= 1) /* merging parts leaves a count of 0 */
        return ISOTILE_OK;

    struct path_part part;
    if (!path_parse_part(path, &part) || (int64_t)part.n_parts != split.n_parts ||
        (int64_t)part.number - 1 != split.index)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s is one of the %" PRId64 " parts of a split model but was renamed; "
                         "give each part its own name, as in NAME-00001-of-%05" PRId64 ".gguf",
                         path, split.n_parts, split.n_parts);
    for (size_t number = 1; number <= part.n_parts; number++) {
        if (number == part.number)
            continue;
        char *other = path_of_part(path, &part, number);
        isotile_status status =
            other ? add_part(checkpoint, other, number, &split, err) : error_no_memory(err);
        free(other);
        TRY(status);
    }
    if (split.n_tensors >= 0 && (uint64_t)split.n_tensors != checkpoint->n_tensors)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "the parts of %s should hold %" PRId64
                         " tensors but hold %zu; download all parts again",
                         path, split.n_tensors, checkpoint->n_tensors);
    if (part.number != 1) { /* the first part has the metadata */
        struct source given = checkpoint->sources[0];
        checkpoint->sources[0] = checkpoint->sources[1];
        checkpoint->sources[1] = given;
    }
    return ISOTILE_OK;
}

/* ---- Safetensors ---- */

/* Gives the tensors of a file in the folder, which it opens if that has not happened yet. */
static isotile_status open_shard(struct checkpoint *checkpoint, const char *folder,
                                 const char *shard, const struct stored_tensor **tensors,
                                 size_t *n_tensors, isotile_error *err) {
    for (size_t i = checkpoint->n_sources; i-- > 0;) {
        if (strcmp(checkpoint->sources[i].shard, shard) == 0) {
            *tensors = safetensors_tensors(checkpoint->sources[i].safetensors, n_tensors);
            return ISOTILE_OK;
        }
    }
    struct source *source = add_source(checkpoint);
    char *path = str_format("%s/%s", folder, shard);
    isotile_status status =
        source && path ? safetensors_open(path, &source->safetensors, err) : error_no_memory(err);
    if (status == ISOTILE_ERR_NOT_FOUND)
        error_write(err, status, "%s is missing, and the model needs it; download it again", path);
    free(path);
    TRY(status);
    source->shard = shard;
    *tensors = safetensors_tensors(source->safetensors, n_tensors);
    return ISOTILE_OK;
}

static isotile_status add_indexed_tensors(struct checkpoint *checkpoint, const char *folder,
                                          json_t *map, isotile_error *err) {
    if (json_object_size(map) == 0)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s/" INDEX_FILE " has no weight_map with tensors; download it again",
                         folder);
    for (void *it = json_object_iter(map); it; it = json_object_iter_next(map, it)) {
        const char *name = json_object_iter_key(it);
        const json_t *value = json_object_iter_value(it);
        const char *shard = json_string_value(value);
        if (!shard || strlen(shard) != json_string_length(value) || !path_stays_inside(shard))
            return error_set(err, ISOTILE_ERR_FORMAT,
                             "%s/" INDEX_FILE " must give a file inside its folder for tensor %s; "
                             "correct it or download it again",
                             folder, name);
        const struct stored_tensor *tensors;
        size_t n_tensors;
        TRY(open_shard(checkpoint, folder, shard, &tensors, &n_tensors, err));
        const struct stored_tensor *tensor = directory_find(tensors, n_tensors, name);
        if (!tensor)
            return error_set(err, ISOTILE_ERR_FORMAT,
                             "%s/%s lacks the tensor %s, which " INDEX_FILE
                             " places there; download the model again",
                             folder, shard, name);
        TRY(add_tensors(checkpoint, tensor, 1, err));
    }
    return ISOTILE_OK;
}

/* What a folder may hold in place of the files that we read, the most telling first. */
static const struct {
    const char *suffix;
    isotile_status status;
    const char *advice;
} other_weights[] = {
    {".safetensors", ISOTILE_ERR_NOT_FOUND,
     "get the index if that is a shard, or else rename it to " WHOLE_FILE},
    {".gguf", ISOTILE_ERR_INVALID, "give the path of a .gguf file in place of the folder"},
    {".bin", ISOTILE_ERR_UNSUPPORTED,
     "PyTorch pickles cannot be read, so convert it with save_pretrained() of transformers"},
    {".pth", ISOTILE_ERR_UNSUPPORTED,
     "PyTorch pickles cannot be read, so get the model in Hugging Face layout or as GGUF"},
};

static isotile_status explain_missing_weights(const char *folder, isotile_error *err) {
    DIR *entries = opendir(folder);
    if (!entries)
        return file_error(err, "open", folder, errno);
    isotile_status status = error_set(err, ISOTILE_ERR_NOT_FOUND,
                                      "%s has no weights (" WHOLE_FILE " or " INDEX_FILE
                                      "); give the folder that holds the whole model",
                                      folder);
    size_t best = COUNT_OF(other_weights);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        for (size_t i = 0; i < best; i++) {
            if (!str_ends_with(entry->d_name, other_weights[i].suffix))
                continue;
            best = i;
            status = error_set(err, other_weights[i].status,
                               "%s has neither " WHOLE_FILE " nor " INDEX_FILE ", but has %s; %s",
                               folder, entry->d_name, other_weights[i].advice);
        }
    }
    closedir(entries);
    return status;
}

static isotile_status open_folder(struct checkpoint *checkpoint, const char *folder,
                                  isotile_error *err) {
    /* A whole file wins, as in transformers: saving a model anew can leave the old index. */
    if (folder_has(folder, WHOLE_FILE)) {
        const struct stored_tensor *tensors;
        size_t n_tensors;
        TRY(open_shard(checkpoint, folder, WHOLE_FILE, &tensors, &n_tensors, err));
        return add_tensors(checkpoint, tensors, n_tensors, err);
    }
    json_t *index;
    TRY(json_read_optional(folder, INDEX_FILE, &index, err));
    if (!index)
        return explain_missing_weights(folder, err);
    isotile_status status =
        add_indexed_tensors(checkpoint, folder, json_member(index, "weight_map"), err);
    json_decref(index);
    return status;
}

/* ---- Either ---- */

static isotile_status open_path(struct checkpoint *checkpoint, const char *path,
                                isotile_error *err) {
    if (path_is_folder(path))
        return open_folder(checkpoint, path, err);
    if (path_is_file(path) && (str_ends_with(path, ".safetensors") || str_ends_with(path, ".json")))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is only one file of a model; give the folder that holds it, with "
                         "config.json and the tokenizer",
                         path);
    return open_gguf(checkpoint, path, err);
}

static isotile_status finish(struct checkpoint *opened, isotile_status status,
                             struct checkpoint **checkpoint, isotile_error *err) {
    if (status == ISOTILE_OK)
        status = directory_sort(opened->tensors, opened->n_tensors, err);
    if (status != ISOTILE_OK)
        checkpoint_close(opened);
    *checkpoint = status == ISOTILE_OK ? opened : NULL;
    return status;
}

isotile_status checkpoint_open(const char *path, struct checkpoint **checkpoint,
                               isotile_error *err) {
    struct checkpoint *opened = calloc(1, sizeof *opened);
    return finish(opened, opened ? open_path(opened, path, err) : error_no_memory(err), checkpoint,
                  err);
}

isotile_status checkpoint_create(struct tensor_set set, struct checkpoint **checkpoint,
                                 isotile_error *err) {
    struct checkpoint *made = calloc(1, sizeof *made);
    return finish(made,
                  made ? add_tensors(made, set.tensors, set.n_tensors, err) : error_no_memory(err),
                  checkpoint, err);
}

void checkpoint_close(struct checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    for (size_t i = 0; i < checkpoint->n_sources; i++) {
        gguf_close(checkpoint->sources[i].gguf);
        safetensors_close(checkpoint->sources[i].safetensors);
    }
    free(checkpoint->sources);
    free(checkpoint->tensors);
    free(checkpoint);
}

const struct gguf *checkpoint_gguf(const struct checkpoint *checkpoint) {
    return checkpoint->n_sources ? checkpoint->sources[0].gguf : NULL;
}

const struct stored_tensor *checkpoint_tensors(const struct checkpoint *checkpoint,
                                               size_t *n_tensors) {
    *n_tensors = checkpoint->n_tensors;
    return checkpoint->tensors;
}

const struct stored_tensor *checkpoint_find(const struct checkpoint *checkpoint, const char *name) {
    return directory_find(checkpoint->tensors, checkpoint->n_tensors, name);
}
