/* gguf: the metadata and tensor directory of one GGUF file (versions 2 and 3, little-endian).
 * Opening checks every count and offset against the file's size and reads no tensor data.
 * The handle owns all that it returns, and any thread may read it. */
#pragma once

#include "formats/stored_tensor.h"

struct gguf;

enum gguf_kind {
    GGUF_INTEGER,
    GGUF_FLOAT,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_NESTED
};

struct gguf_string {
    const char *text; /* followed by a NUL, and may hold some */
    size_t n_bytes;
};

/* A metadata entry. A scalar is read as item 0. */
struct gguf_value {
    const char *key;
    enum gguf_kind kind;
    bool is_array;
    size_t n_items;
    uint32_t stored_type; /* the format's type number of an item */
    const void *items;    /* read through the functions below */
};

isotile_status gguf_open(const char *path, struct gguf **gguf, isotile_error *err);
void gguf_close(struct gguf *gguf);

const struct file *gguf_file(const struct gguf *gguf);
const struct gguf_value *gguf_values(const struct gguf *gguf, size_t *n_values);
const struct stored_tensor *gguf_tensors(const struct gguf *gguf, size_t *n_tensors);

/* NULL if the key is absent. */
const struct gguf_value *gguf_find(const struct gguf *gguf, const char *key);

int64_t gguf_item_integer(const struct gguf_value *value, size_t index); /* integer or bool */
double gguf_item_float(const struct gguf_value *value, size_t index);    /* float or integer */
struct gguf_string gguf_item_string(const struct gguf_value *value, size_t index);

/* These leave `*out` as it is if the key is absent, and fail if its value is of another kind. */
isotile_status gguf_get_integer(const struct gguf *gguf, const char *key, int64_t *out,
                                isotile_error *err);
isotile_status gguf_get_bool(const struct gguf *gguf, const char *key, bool *out,
                             isotile_error *err);
isotile_status gguf_get_string(const struct gguf *gguf, const char *key, const char **out,
                               isotile_error *err);
isotile_status gguf_get_array(const struct gguf *gguf, const char *key, enum gguf_kind kind,
                              const struct gguf_value **out, isotile_error *err);
