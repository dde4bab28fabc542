/* json: Jansson, with our errors and with tolerance for what Python writes.
 * The caller owns each result and releases it with json_decref.
 *
 * When memory runs out, Jansson's json_load*, json_dumps, json_copy and json_object_update_missing
 * lose text or members without a word. Use the functions here in their place. */
#pragma once

#include "base/error.h"
#include "base/json_tree.h"

/* The first follows the strict rules of json_tree.h. `name` is for messages. */
isotile_status json_parse(const char *text, size_t n_bytes, const char *name, json_t **value,
                          isotile_error *err);
isotile_status json_parse_wide(const char *text, size_t n_bytes, const char *name,
                               enum json_wide wide, json_t **value, isotile_error *err);
isotile_status json_parse_by(const char *text, size_t n_bytes, const char *name,
                             struct json_rules rules, json_t **value, isotile_error *err);

/* For a caller that need not tell malformed text from a lack of memory. */
json_t *json_parse_or_null(const char *text, size_t n_bytes);

/* The text that Jansson's `flags` ask for, which the caller frees, or NULL. */
char *json_to_text(const json_t *value, size_t flags);

/* A new object that shares the members' values, or NULL. */
json_t *json_copy_members(const json_t *object);

/* Gives `object` the members that it lacks. False if memory runs out or either is NULL. */
bool json_add_missing(json_t *object, const json_t *defaults);

/* The sign and digits in a string of JSON_WIDE_AS_DIGITS, or NULL for any other value. */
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
