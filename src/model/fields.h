/* fields: typed and range-checked reading of settings from a JSON object. The first problem is kept
 * and later reads give their defaults, so a reader checks `status` once. */
#pragma once

#include "base/json.h"

struct fields {
    const char *where;  /* the file, for messages */
    const char *prefix; /* of every key; may be NULL */
    isotile_status status;
    isotile_error *err;
};

#define FIELD_REQUIRED SIZE_MAX

/* Absent and null give the default. */
size_t fields_size(struct fields *fields, const json_t *object, const char *key, size_t fallback,
                   size_t lowest, size_t highest);
double fields_number(struct fields *fields, const json_t *object, const char *key, double fallback,
                     double lowest, double highest);
bool fields_bool(struct fields *fields, const json_t *object, const char *key, bool fallback);
const char *fields_string(struct fields *fields, const json_t *object, const char *key,
                          const char *fallback);

/* A size that is given once, or in a list with an entry for each layer. */
size_t fields_layer_size(struct fields *fields, const json_t *object, const char *key, size_t layer,
                         size_t fallback, size_t highest);

/* Python's NaN and Infinity reach us as null, which here does not pass for the default. */
double fields_constant(struct fields *fields, const json_t *json, const char *key, double fallback,
                       double lowest, double highest);

/* An array with an entry for each layer, or NULL. */
const json_t *fields_per_layer(struct fields *fields, const json_t *json, const char *key,
                               size_t n_layers);

/* Which of the words a value of `key` is. */
size_t fields_choice(struct fields *fields, const json_t *value, const char *key,
                     const char *const *words, size_t n_words);

/* Gives the object those members of a JSON text that it lacks. */
void fields_add_defaults(struct fields *fields, json_t *object, const char *defaults);

/* Records "<file>: <problem>". */
void fields_fail(struct fields *fields, isotile_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);
