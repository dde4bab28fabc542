/* json: Jansson, with our errors and with tolerance for what Python writes.
 * The caller owns each result and releases it with json_decref. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Parses strict JSON of any top-level type. Strings may hold NUL. `name` is for messages. */
isotile_status json_parse(const char *text, size_t n_bytes, const char *name, json_t **value,
                          isotile_error *err);

/* Jansson holds no integer past 64 bits. This makes a real number of one, or keeps its digits in a
 * marked string, which also survives being written out and parsed again. */
enum json_wide {
    JSON_WIDE_AS_REAL,
    JSON_WIDE_AS_DIGITS
};
isotile_status json_parse_wide(const char *text, size_t n_bytes, const char *name,
                               enum json_wide wide, json_t **value, isotile_error *err);

/* The sign and digits in such a string, or NULL for any other value. */
const char *json_wide_digits(const json_t *value);

/* Whether the value is a string that holds no NUL, and whether it is this one. */
bool json_is_c_string(const json_t *value);
bool json_is_word(const json_t *value, const char *word);

/* Reads a model's JSON file, which must hold an object. It accepts a byte order mark and what
 * Python's json module writes beyond the standard: an integer past 64 bits becomes a real number,
 * and NaN and Infinity become null. */
isotile_status json_read_object(const char *path, json_t **object, isotile_error *err);

/* The same for `name` in `folder`. If the file is absent, `*object` is NULL and that is no error.
 */
isotile_status json_read_optional(const char *folder, const char *name, json_t **object,
                                  isotile_error *err);

/* A member of an object, or NULL if it is absent or null, or `object` is no object. */
json_t *json_member(const json_t *object, const char *key);
