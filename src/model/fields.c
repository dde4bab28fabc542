#include "model/fields.h"

#include "base/buf.h"
#include "base/c_locale.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fields_fail(struct fields *fields, isotile_status status, const char *format, ...) {
    if (fields->status != ISOTILE_OK)
        return;
    char problem[512];
    va_list args;
    va_start(args, format);
    vsnprintf(problem, sizeof problem, format, args);
    va_end(args);
    fields->status = error_set(fields->err, status, "%s: %s", fields->where, problem);
}

static void refuse(struct fields *fields, const char *key, const json_t *value,
                   const char *wanted) {
    char *found = value ? json_to_text(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9)) : NULL;
    if (value && !found)
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s%s\" must be %s, but is %.60s",
                fields->prefix ? fields->prefix : "", key, wanted, found ? found : "missing");
    free(found);
}

size_t fields_size(struct fields *fields, const json_t *object, const char *key, size_t fallback,
                   size_t lowest, size_t highest) {
    const json_t *value = json_member(object, key);
    if (!value && fallback != FIELD_REQUIRED)
        return fallback;
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (number >= (double)lowest && number <= (double)highest && number == floor(number))
        return (size_t)number;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a whole number from %zu to %zu", lowest, highest);
    refuse(fields, key, value, wanted);
    return lowest;
}

size_t fields_layer_size(struct fields *fields, const json_t *object, const char *key, size_t layer,
                         size_t fallback, size_t highest) {
    const json_t *list = json_member(object, key);
    if (!json_is_array(list))
        return fields_size(fields, object, key, fallback, 1, highest);
    json_int_t size = json_integer_value(json_array_get(list, layer));
    if (size >= 1 && (size_t)size <= highest)
        return (size_t)size;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a whole number from 1 to %zu for each layer", highest);
    refuse(fields, key, list, wanted);
    return 1;
}

double fields_number(struct fields *fields, const json_t *object, const char *key, double fallback,
                     double lowest, double highest) {
    const json_t *value = json_member(object, key);
    if (!value)
        return fallback;
    double number = json_number_value(value);
    if (json_is_number(value) && number >= lowest && number <= highest)
        return number;
    char wanted[80];
    locale_t callers = c_locale_enter();
    snprintf(wanted, sizeof wanted, "a number from %g to %g", lowest, highest);
    c_locale_leave(callers);
    refuse(fields, key, value, wanted);
    return fallback;
}

double fields_constant(struct fields *fields, const json_t *json, const char *key, double fallback,
                       double lowest, double highest) {
    if (json_is_null(json_object_get(json, key)))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must be a finite number", key);
    return fields_number(fields, json, key, fallback, lowest, highest);
}

bool fields_bool(struct fields *fields, const json_t *object, const char *key, bool fallback) {
    const json_t *value = json_member(object, key);
    if (value && !json_is_boolean(value))
        refuse(fields, key, value, "true or false");
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

const char *fields_string(struct fields *fields, const json_t *object, const char *key,
                          const char *fallback) {
    const json_t *value = json_member(object, key);
    if (value && !json_is_string(value))
        refuse(fields, key, value, "a string");
    return json_is_string(value) ? json_string_value(value) : fallback;
}

const json_t *fields_per_layer(struct fields *fields, const json_t *json, const char *key,
                               size_t n_layers) {
    const json_t *array = json_member(json, key);
    if (!array || json_array_size(array) >= n_layers)
        return array;
    fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must list all %zu layers", key, n_layers);
    return NULL;
}

void fields_add_defaults(struct fields *fields, json_t *object, const char *defaults) {
    json_t *json = json_parse_or_null(defaults, strlen(defaults));
    if (!json_add_missing(object, json))
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    json_decref(json);
}

size_t fields_choice(struct fields *fields, const json_t *value, const char *key,
                     const char *const *words, size_t n_words) {
    struct buf wanted = {0};
    for (size_t i = 0; i < n_words; i++)
        if (json_is_word(value, words[i]))
            return i;
    for (size_t i = 0; i < n_words; i++)
        buf_printf(&wanted, "%s%s", i == 0 ? "" : i + 1 < n_words ? ", " : " or ", words[i]);
    refuse(fields, key, value, wanted.failed ? "another word" : wanted.data);
    buf_free(&wanted);
    return 0;
}
