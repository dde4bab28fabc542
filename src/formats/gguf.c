#include "formats/gguf.h"

#include "base/arena.h"
#include "formats/directory.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are read as they are stored");

enum {
    /* Ten times the header of the largest vocabularies. In a file of many gigabytes, the file's
     * size alone would let a damaged count ask for as much memory. */
    MAX_HEADER_BYTES = 256 << 20,
    MAX_NESTING = 8,
    DEFAULT_ALIGNMENT = 32,
    WINDOW_BYTES = 64 << 10
};

struct gguf {
    struct file file;
    struct arena arena;
    struct gguf_value *values; /* sorted by key */
    size_t n_values, values_capacity;
    struct stored_tensor *tensors;
    size_t n_tensors, tensors_capacity;
};

/* The items of a GGUF_STRING value. String i and its NUL lie from starts[i] to starts[i + 1]. */
struct string_list {
    const char *bytes;
    uint32_t starts[];
};

/* By the format's type number. For a string or an array, `n_bytes` is the least that it takes. */
static const struct value_type {
    enum gguf_kind kind;
    uint8_t n_bytes;
    bool is_signed;
} value_types[] = {
    {GGUF_INTEGER, 1}, {GGUF_INTEGER, 1, true}, {GGUF_INTEGER, 2}, {GGUF_INTEGER, 2, true},
    {GGUF_INTEGER, 4}, {GGUF_INTEGER, 4, true}, {GGUF_FLOAT, 4},   {GGUF_BOOL, 1},
    {GGUF_STRING, 8},  {GGUF_NESTED, 12},       {GGUF_INTEGER, 8}, {GGUF_INTEGER, 8, true},
    {GGUF_FLOAT, 8},
};

static const char *const kind_names[] = {
    [GGUF_INTEGER] = "integer", [GGUF_FLOAT] = "float",  [GGUF_BOOL] = "boolean",
    [GGUF_STRING] = "string",   [GGUF_NESTED] = "array",
};

/* By the format's type number. Types that we lack have sizes, so that a cut file is noticed. */
static const struct tensor_type {
    const char *name;
    uint16_t block_values, block_bytes;
} tensor_types[] = {
    [0] = {"F32", 1, 4},         [1] = {"F16", 1, 2},         [2] = {"Q4_0", 32, 18},
    [3] = {"Q4_1", 32, 20},      [6] = {"Q5_0", 32, 22},      [7] = {"Q5_1", 32, 24},
    [8] = {"Q8_0", 32, 34},      [9] = {"Q8_1", 32, 36},      [10] = {"Q2_K", 256, 84},
    [11] = {"Q3_K", 256, 110},   [12] = {"Q4_K", 256, 144},   [13] = {"Q5_K", 256, 176},
    [14] = {"Q6_K", 256, 210},   [15] = {"Q8_K", 256, 292},   [16] = {"IQ2_XXS", 256, 66},
    [17] = {"IQ2_XS", 256, 74},  [18] = {"IQ3_XXS", 256, 98}, [19] = {"IQ1_S", 256, 50},
    [20] = {"IQ4_NL", 32, 18},   [21] = {"IQ3_S", 256, 110},  [22] = {"IQ2_S", 256, 82},
    [23] = {"IQ4_XS", 256, 136}, [24] = {"I8", 1, 1},         [25] = {"I16", 1, 2},
    [26] = {"I32", 1, 4},        [27] = {"I64", 1, 8},        [28] = {"F64", 1, 8},
    [29] = {"IQ1_M", 256, 56},   [30] = {"BF16", 1, 2},       [31] = {"Q4_0_4_4", 32, 18},
    [32] = {"Q4_0_4_8", 32, 18}, [33] = {"Q4_0_8_8", 32, 18}, [34] = {"TQ1_0", 256, 54},
    [35] = {"TQ2_0", 256, 66},   [39] = {"MXFP4", 32, 17},    [40] = {"NVFP4", 64, 36},
    [41] = {"Q1_0", 128, 18},
};

/* ---- Reading the header in order ---- */

struct reader {
    struct gguf *gguf;
    isotile_error *err;
    uint64_t at, end;
    uint64_t window_start, window_end;
    struct buf strings; /* gathers a list of strings until its size is known */
    char window[WINDOW_BYTES];
};

/* Fails unless the header has room for so many more items. Precedes every allocation. */
static isotile_status expect(const struct reader *reader, uint64_t n_items, size_t item_bytes) {
    const struct file *file = &reader->gguf->file;
    if (n_items <= (reader->end - reader->at) / item_bytes)
        return ISOTILE_OK;
    if (n_items > (MAX_HEADER_BYTES - reader->at) / item_bytes)
        return error_damaged(reader->err, file,
                             "it has the impossible count %" PRIu64 " before byte %" PRIu64
                             ", in a header of at most %d bytes",
                             n_items, reader->at, MAX_HEADER_BYTES);
    return error_set(reader->err, ISOTILE_ERR_FORMAT,
                     "%s is cut short: its header alone should have at least %" PRIu64
                     " bytes but the file has %" PRIu64 "; download it again",
                     file->path, reader->at + n_items * item_bytes, file->size_bytes);
}

static isotile_status read_bytes(struct reader *reader, void *out, size_t n_bytes) {
    TRY(expect(reader, n_bytes, 1));
    uint64_t at = reader->at;
    reader->at += n_bytes;
    if (n_bytes > WINDOW_BYTES)
        return file_read_at(&reader->gguf->file, at, out, n_bytes, reader->err);
    if (reader->at > reader->window_end) {
        size_t n_window = min_size(WINDOW_BYTES, reader->end - at);
        TRY(file_read_at(&reader->gguf->file, at, reader->window, n_window, reader->err));
        reader->window_start = at;
        reader->window_end = at + n_window;
    }
    memcpy(out, reader->window + (at - reader->window_start), n_bytes);
    return ISOTILE_OK;
}

/* Reads how many items follow, each of which takes at least `item_bytes`. */
static isotile_status read_count(struct reader *reader, size_t item_bytes, size_t *n_items) {
    uint64_t count = 0;
    TRY(read_bytes(reader, &count, sizeof count));
    *n_items = count;
    return expect(reader, count, item_bytes);
}

static isotile_status read_name(struct reader *reader, const char **name) {
    size_t n_bytes;
    TRY(read_count(reader, 1, &n_bytes));
    char *text = arena_alloc(&reader->gguf->arena, n_bytes + 1);
    if (!text)
        return error_no_memory(reader->err);
    *name = text;
    TRY(read_bytes(reader, text, n_bytes));
    if (n_bytes == 0 || strlen(text) != n_bytes)
        return error_damaged(reader->err, &reader->gguf->file,
                             "it has a broken name before byte %" PRIu64, reader->at);
    return ISOTILE_OK;
}

/* ---- Metadata ---- */

static isotile_status read_value_type(struct reader *reader, const char *key, uint32_t *type) {
    TRY(read_bytes(reader, type, sizeof *type));
    if (*type >= COUNT_OF(value_types))
        return error_damaged(reader->err, &reader->gguf->file,
                             "the entry %s has the unknown type %" PRIu32, key, *type);
    return ISOTILE_OK;
}

static isotile_status read_strings(struct reader *reader, struct gguf_value *value) {
    struct arena *arena = &reader->gguf->arena;
    struct string_list *list =
        arena_alloc(arena, sizeof *list + (value->n_items + 1) * sizeof *list->starts);
    if (!list)
        return error_no_memory(reader->err);
    buf_truncate(&reader->strings, 0);
    for (size_t i = 0; i < value->n_items; i++) {
        size_t n_bytes;
        TRY(read_count(reader, 1, &n_bytes));
        char *text = buf_extend(&reader->strings, n_bytes + 1);
        if (!text)
            return error_no_memory(reader->err);
        TRY(read_bytes(reader, text, n_bytes));
        text[n_bytes] = '\0';
        list->starts[i + 1] = (uint32_t)reader->strings.size;
    }
    list->bytes = arena_copy(arena, reader->strings.data, reader->strings.size);
    value->items = list;
    return list->bytes ? ISOTILE_OK : error_no_memory(reader->err);
}

/* No model that we know of keeps anything in an array of arrays, so they are only stepped over. */
static isotile_status skip_items(struct reader *reader, const char *key, uint32_t type,
                                 size_t n_items, int depth) {
    const struct value_type *item = &value_types[type];
    if (depth > MAX_NESTING)
        return error_damaged(reader->err, &reader->gguf->file,
                             "the entry %s nests too deeply: more than %d arrays", key,
                             MAX_NESTING);
    if (item->kind != GGUF_STRING && item->kind != GGUF_NESTED) {
        reader->at += n_items * item->n_bytes;
        return ISOTILE_OK;
    }
    for (size_t i = 0; i < n_items; i++) {
        uint32_t inner_type = 0; /* a string is an array of bytes */
        size_t n_inner;
        if (item->kind == GGUF_NESTED)
            TRY(read_value_type(reader, key, &inner_type));
        TRY(read_count(reader, value_types[inner_type].n_bytes, &n_inner));
        TRY(skip_items(reader, key, inner_type, n_inner, depth + 1));
    }
    return ISOTILE_OK;
}

static isotile_status read_value(struct reader *reader, struct gguf_value *value) {
    *value = (struct gguf_value){.n_items = 1};
    TRY(read_name(reader, &value->key));
    TRY(read_value_type(reader, value->key, &value->stored_type));
    value->is_array = value_types[value->stored_type].kind == GGUF_NESTED;
    if (value->is_array) {
        TRY(read_value_type(reader, value->key, &value->stored_type));
        TRY(read_count(reader, value_types[value->stored_type].n_bytes, &value->n_items));
    }
    const struct value_type *type = &value_types[value->stored_type];
    value->kind = type->kind;
    if (value->kind == GGUF_STRING)
        return read_strings(reader, value);
    if (value->kind == GGUF_NESTED)
        return skip_items(reader, value->key, value->stored_type, value->n_items, 0);
    void *items = arena_array(&reader->gguf->arena, value->n_items, type->n_bytes);
    if (!items)
        return error_no_memory(reader->err);
    value->items = items;
    return read_bytes(reader, items, value->n_items * type->n_bytes);
}

static int compare_keys(const void *left, const void *right) {
    const struct gguf_value *a = left, *b = right;
    return strcmp(a->key, b->key);
}

static isotile_status read_values(struct reader *reader, size_t n_values) {
    struct gguf *gguf = reader->gguf;
    for (; gguf->n_values < n_values; gguf->n_values++) {
        if (!ARRAY_RESERVE(gguf->values, gguf->values_capacity, gguf->n_values + 1))
            return error_no_memory(reader->err);
        TRY(read_value(reader, &gguf->values[gguf->n_values]));
    }
    if (n_values)
        qsort(gguf->values, n_values, sizeof *gguf->values, compare_keys);
    for (size_t i = 1; i < n_values; i++) {
        if (compare_keys(&gguf->values[i - 1], &gguf->values[i]) == 0)
            return error_damaged(reader->err, &gguf->file, "it has two entries called %s",
                                 gguf->values[i].key);
    }
    return ISOTILE_OK;
}

/* ---- Tensors ---- */

static isotile_status set_tensor_type(struct reader *reader, struct stored_tensor *tensor,
                                      uint32_t number) {
    if (number >= COUNT_OF(tensor_types) || !tensor_types[number].name) {
        char *name = str_format("type %" PRIu32, number);
        tensor->type_name = name ? arena_copy(&reader->gguf->arena, name, strlen(name)) : NULL;
        free(name);
        return tensor->type_name ? ISOTILE_OK : error_no_memory(reader->err);
    }
    const struct tensor_type *type = &tensor_types[number];
    tensor->type_name = type->name;
    tensor->is_supported = dtype_parse(type->name, &tensor->type);
    size_t row_values = tensor->n_dims ? tensor->shape[tensor->n_dims - 1] : 1;
    if (row_values % type->block_values != 0)
        return error_damaged(reader->err, tensor->file,
                             "tensor %s has rows of %zu values, but %s comes in blocks of %u",
                             tensor->name, row_values, type->name, type->block_values);
    if (!directory_tensor_bytes(tensor, type->block_values, type->block_bytes, &tensor->n_bytes))
        return error_damaged(reader->err, tensor->file, "tensor %s has an impossible shape",
                             tensor->name);
    return ISOTILE_OK;
}

static isotile_status read_tensor(struct reader *reader, struct stored_tensor *tensor) {
    *tensor = (struct stored_tensor){.file = &reader->gguf->file};
    uint32_t n_dims = 0, type = 0;
    TRY(read_name(reader, &tensor->name));
    TRY(read_bytes(reader, &n_dims, sizeof n_dims));
    if (n_dims > STORED_MAX_DIMS)
        return error_damaged(reader->err, tensor->file,
                             "tensor %s has %" PRIu32 " dimensions, and the most is %d",
                             tensor->name, n_dims, STORED_MAX_DIMS);
    tensor->n_dims = n_dims;
    for (size_t i = n_dims; i-- > 0;) { /* the format lists the innermost first */
        uint64_t length = 0;
        TRY(read_bytes(reader, &length, sizeof length));
        tensor->shape[i] = length;
    }
    TRY(read_bytes(reader, &type, sizeof type));
    TRY(read_bytes(reader, &tensor->offset, sizeof tensor->offset));
    return set_tensor_type(reader, tensor, type);
}

static isotile_status read_tensors(struct reader *reader, size_t n_tensors) {
    struct gguf *gguf = reader->gguf;
    int64_t alignment = DEFAULT_ALIGNMENT;
    TRY(gguf_get_integer(gguf, "general.alignment", &alignment, reader->err));
    if (alignment <= 0 || alignment > UINT32_MAX || (alignment & (alignment - 1)))
        return error_damaged(reader->err, &gguf->file,
                             "its alignment of %" PRId64 " is no power of two", alignment);
    for (; gguf->n_tensors < n_tensors; gguf->n_tensors++) {
        if (!ARRAY_RESERVE(gguf->tensors, gguf->tensors_capacity, gguf->n_tensors + 1))
            return error_no_memory(reader->err);
        TRY(read_tensor(reader, &gguf->tensors[gguf->n_tensors]));
    }
    uint64_t data_start = round_up(reader->at, (size_t)alignment);
    for (size_t i = 0; i < n_tensors; i++) {
        struct stored_tensor *tensor = &gguf->tensors[i];
        if (tensor->offset % (uint64_t)alignment != 0 || tensor->offset > INT64_MAX)
            return error_damaged(reader->err, &gguf->file, "tensor %s has an impossible offset",
                                 tensor->name);
        tensor->offset += data_start;
    }
    TRY(directory_check_extents(gguf->tensors, n_tensors, reader->err));
    return directory_sort(gguf->tensors, n_tensors, reader->err);
}

/* ---- The file ---- */

/* What people have in place of a GGUF file, by its first four bytes. */
static const struct {
    const char *magic, *advice;
} lookalikes[] = {
    {"lmgg", "it is in the older GGML format, so get a GGUF conversion of the model"},
    {"fmgg", "it is in the older GGMF format, so get a GGUF conversion of the model"},
    {"tjgg", "it is in the older GGJT format, so get a GGUF conversion of the model"},
    {"PK\3\4", "it is a ZIP archive or a PyTorch pickle, so get safetensors or GGUF weights"},
    {"<!DO", "it is a web page, so download the file itself or give its Hugging Face name"},
    {"<!do", "it is a web page, so download the file itself or give its Hugging Face name"},
    {"<htm", "it is a web page, so download the file itself or give its Hugging Face name"},
};

static isotile_status read_signature(struct reader *reader) {
    const struct file *file = &reader->gguf->file;
    if (file->size_bytes == 0)
        return error_set(reader->err, ISOTILE_ERR_FORMAT, "%s is empty; download it again",
                         file->path);
    char magic[4] = {0};
    TRY(read_bytes(reader, magic, min_size(sizeof magic, file->size_bytes)));
    if (memcmp(magic, "GGUF", sizeof magic) != 0) {
        const char *advice = "give a .gguf file, a model's folder or a Hugging Face name";
        for (size_t i = 0; i < COUNT_OF(lookalikes); i++) {
            if (memcmp(magic, lookalikes[i].magic, sizeof magic) == 0)
                advice = lookalikes[i].advice;
        }
        return error_set(reader->err, ISOTILE_ERR_FORMAT, "%s is not a GGUF file; %s", file->path,
                         advice);
    }
    uint32_t version = 0;
    TRY(read_bytes(reader, &version, sizeof version));
    if (version == 2 || version == 3)
        return ISOTILE_OK;
    if (version == 2u << 24 || version == 3u << 24)
        return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED,
                         "%s is a big-endian GGUF file; get the little-endian one", file->path);
    return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED,
                     "%s has GGUF version %" PRIu32 "; get a conversion to version 2 or 3",
                     file->path, version);
}

static isotile_status read_header(struct reader *reader) {
    enum {
        LEAST_TENSOR_BYTES = 24,
        LEAST_VALUE_BYTES = 13
    };
    size_t n_tensors, n_values;
    TRY(read_signature(reader));
    TRY(read_count(reader, LEAST_TENSOR_BYTES, &n_tensors));
    TRY(read_count(reader, LEAST_VALUE_BYTES, &n_values));
    TRY(read_values(reader, n_values));
    return read_tensors(reader, n_tensors);
}

isotile_status gguf_open(const char *path, struct gguf **gguf, isotile_error *err) {
    struct gguf *opened = calloc(1, sizeof *opened);
    struct reader *reader = calloc(1, sizeof *reader);
    isotile_status status =
        opened && reader ? file_open(path, &opened->file, err) : error_no_memory(err);
    if (status == ISOTILE_OK) {
        reader->gguf = opened;
        reader->err = err;
        reader->end = min_size(opened->file.size_bytes, MAX_HEADER_BYTES);
        status = read_header(reader);
        buf_free(&reader->strings);
    }
    free(reader);
    if (status != ISOTILE_OK)
        gguf_close(opened);
    *gguf = status == ISOTILE_OK ? opened : NULL;
    return status;
}

void gguf_close(struct gguf *gguf) {
    if (!gguf)
        return;
    file_close(&gguf->file);
    arena_free(&gguf->arena);
    free(gguf->values);
    free(gguf->tensors);
    free(gguf);
}

/* ---- Queries ---- */

const struct file *gguf_file(const struct gguf *gguf) {
    return &gguf->file;
}

const struct gguf_value *gguf_values(const struct gguf *gguf, size_t *n_values) {
    *n_values = gguf->n_values;
    return gguf->values;
}

const struct stored_tensor *gguf_tensors(const struct gguf *gguf, size_t *n_tensors) {
    *n_tensors = gguf->n_tensors;
    return gguf->tensors;
}

const struct gguf_value *gguf_find(const struct gguf *gguf, const char *key) {
    struct gguf_value wanted = {.key = key};
    if (gguf->n_values == 0)
        return NULL;
    return bsearch(&wanted, gguf->values, gguf->n_values, sizeof wanted, compare_keys);
}

int64_t gguf_item_integer(const struct gguf_value *value, size_t index) {
    assert((value->kind == GGUF_INTEGER || value->kind == GGUF_BOOL) && index < value->n_items);
    const struct value_type *type = &value_types[value->stored_type];
    uint64_t bits = 0;
    memcpy(&bits, (const char *)value->items + index * type->n_bytes, type->n_bytes);
    if (!type->is_signed)
        return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
    uint64_t sign = (uint64_t)1 << (8 * type->n_bytes - 1);
    return (int64_t)((bits ^ sign) - sign);
}

double gguf_item_float(const struct gguf_value *value, size_t index) {
    if (value->kind != GGUF_FLOAT)
        return (double)gguf_item_integer(value, index);
    assert(index < value->n_items);
    if (value_types[value->stored_type].n_bytes == sizeof(float))
        return ((const float *)value->items)[index];
    return ((const double *)value->items)[index];
}

struct gguf_string gguf_item_string(const struct gguf_value *value, size_t index) {
    assert(value->kind == GGUF_STRING && index < value->n_items);
    const struct string_list *list = value->items;
    uint32_t start = list->starts[index];
    return (struct gguf_string){list->bytes + start, list->starts[index + 1] - start - 1};
}

/* Gives NULL if the key is absent. */
static isotile_status find_kind(const struct gguf *gguf, const char *key, enum gguf_kind kind,
                                bool is_array, const struct gguf_value **found,
                                isotile_error *err) {
    const struct gguf_value *value = *found = gguf_find(gguf, key);
    if (!value || (value->kind == kind && value->is_array == is_array))
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_FORMAT,
                     "%s: the entry %s is of type %s%s but should be of type %s%s; get another "
                     "conversion of the model",
                     gguf->file.path, key, kind_names[value->kind], value->is_array ? " array" : "",
                     kind_names[kind], is_array ? " array" : "");
}

isotile_status gguf_get_integer(const struct gguf *gguf, const char *key, int64_t *out,
                                isotile_error *err) {
    const struct gguf_value *value;
    TRY(find_kind(gguf, key, GGUF_INTEGER, false, &value, err));
    if (value)
        *out = gguf_item_integer(value, 0);
    return ISOTILE_OK;
}

isotile_status gguf_get_bool(const struct gguf *gguf, const char *key, bool *out,
                             isotile_error *err) {
    const struct gguf_value *value;
    TRY(find_kind(gguf, key, GGUF_BOOL, false, &value, err));
    if (value)
        *out = gguf_item_integer(value, 0) != 0;
    return ISOTILE_OK;
}

isotile_status gguf_get_string(const struct gguf *gguf, const char *key, const char **out,
                               isotile_error *err) {
    const struct gguf_value *value;
    TRY(find_kind(gguf, key, GGUF_STRING, false, &value, err));
    if (value)
        *out = gguf_item_string(value, 0).text;
    return ISOTILE_OK;
}

isotile_status gguf_get_array(const struct gguf *gguf, const char *key, enum gguf_kind kind,
                              const struct gguf_value **out, isotile_error *err) {
    const struct gguf_value *value;
    TRY(find_kind(gguf, key, kind, true, &value, err));
    if (value)
        *out = value;
    return ISOTILE_OK;
}
