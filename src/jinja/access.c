#include "jinja/access.h"

#include "base/ascii.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/loop.h"
#include "jinja/macro.h"
#include "jinja/number.h"
#include "jinja/str.h"

#include <string.h>

static const struct builtin *const method_tables[KIND_COUNT] = {
    [KIND_STRING] = jinja_string_methods, [KIND_LIST] = jinja_list_methods,
    [KIND_TUPLE] = jinja_tuple_methods,   [KIND_RANGE] = jinja_tuple_methods,
    [KIND_DICT] = jinja_dict_methods,     [KIND_LOOP] = jinja_loop_methods,
    [KIND_CYCLER] = jinja_cycler_methods,
};

static struct value or_absent(const struct value *found) {
    return found ? *found : jv_empty(KIND_ABSENT);
}

static struct value or_missing(struct value found, struct value name) {
    if (found.kind != KIND_ABSENT)
        return found;
    return name.kind == KIND_STRING ? jv_recast(name, KIND_UNDEFINED, FLAVOUR_MEMBER)
                                    : jv_empty(KIND_UNDEFINED);
}

static struct value find_field(struct run *run, struct value subject, struct value name) {
    if (subject.kind == KIND_NAMESPACE)
        return or_absent(jdict_find(run, *jv_at(subject, NAMESPACE_MEMBERS), name));
    if (subject.kind == KIND_FUNCTION && strcmp(subject.builtin->name, "dict") == 0 &&
        jstr_is(name, "fromkeys"))
        return jinja_attribute(run, jv_empty(KIND_DICT), name);
    if (subject.kind == KIND_LOOP)
        return jloop_attribute(run, subject, name);
    if (subject.kind == KIND_MACRO)
        return jmacro_attribute(run, subject, name);
    if (subject.kind == KIND_CYCLER && jstr_is(name, "current"))
        return *jv_at(*jv_at(subject, CYCLER_ITEMS),
                      (size_t)jv_at(subject, CYCLER_POSITION)->integer);
    if (subject.flavour == FLAVOUR_GROUP && (jstr_is(name, "grouper") || jstr_is(name, "list")))
        return *jv_at(subject, jstr_is(name, "list"));
    return jv_empty(KIND_ABSENT);
}

static struct value find_attribute(struct run *run, struct value subject, struct value name) {
    const struct builtin *table = method_tables[subject.kind];
    const struct builtin *builtin = table ? jinja_find_builtin(table, name) : NULL;
    if (!builtin)
        return find_field(run, subject, name);
    if (!builtin->apply)
        return jv_recast(name, KIND_UNDEFINED, FLAVOUR_MUTATOR);
    struct value method = jv_record(run, KIND_METHOD, 2);
    *jv_at(method, METHOD_SELF) = subject;
    *jv_at(method, METHOD_FUNCTION) = (struct value){.kind = KIND_FUNCTION, .builtin = builtin};
    return method;
}

static bool is_indexable(struct value value) {
    return value.kind >= KIND_STRING && value.kind <= KIND_RANGE;
}

static struct value find_character(struct run *run, struct value string, int64_t index) {
    if (index >= 0) {
        size_t at = jstr_offset(run, string, index);
        return at < string.size ? jv_part(string, at, jstr_next(string, at))
                                : jv_empty(KIND_ABSENT);
    }
    size_t end = index == -1 ? string.size : jstr_offset(run, string, index + 1);
    return end > 0 ? jv_part(string, jstr_previous(string, end), end) : jv_empty(KIND_ABSENT);
}

static struct value find_item(struct run *run, struct value subject, struct value key) {
    if (subject.kind == KIND_DICT)
        return or_absent(jdict_find(run, subject, key));
    if (!is_indexable(subject) || !jv_is_integer(key))
        return jv_empty(KIND_ABSENT);
    if (subject.kind == KIND_STRING)
        return find_character(run, subject, key.integer);
    int64_t index = key.integer < 0 ? key.integer + subject.size : key.integer;
    return or_absent(index >= 0 && index < subject.size ? jv_at(subject, (size_t)index) : NULL);
}

struct value jinja_attribute(struct run *run, struct value subject, struct value name) {
    jv_require_defined(run, subject);
    return or_missing(find_attribute(run, subject, name), name);
}

struct value jinja_dot(struct run *run, struct value subject, struct value name) {
    jv_require_defined(run, subject);
    struct value found = find_attribute(run, subject, name);
    return or_missing(found.kind == KIND_ABSENT ? find_item(run, subject, name) : found, name);
}

struct value jinja_subscript(struct run *run, struct value subject, struct value key) {
    jv_require_defined(run, subject);
    struct value found = find_item(run, subject, key);
    if (found.kind == KIND_ABSENT && key.kind == KIND_STRING)
        found = find_attribute(run, subject, key);
    return or_missing(found, key);
}

/* ---- Slices ---- */

/* Going backwards, the place before the first item is -1. */
static int64_t clamp_bound(struct run *run, struct value bound, int64_t size, bool is_start,
                           bool is_backwards) {
    int64_t lowest = is_backwards ? -1 : 0, highest = size + lowest;
    if (!jv_is_given(bound))
        return is_start == is_backwards ? highest : lowest;
    int64_t index = jv_integer(run, bound);
    index += index < 0 ? size : 0;
    return index < lowest ? lowest : index > highest ? highest : index;
}

static struct value slice_items(struct run *run, struct value items, struct value start,
                                struct value stop, int64_t step) {
    int64_t at = clamp_bound(run, start, items.size, true, step < 0);
    int64_t end = clamp_bound(run, stop, items.size, false, step < 0);
    if (step == 1)
        return jv_part(items, (size_t)at, (size_t)(end > at ? end : at));
    struct value result = jv_part(items, 0, 0);
    while (step > 0 ? at < end : at > end) {
        jlist_add(run, &result, *jv_at(items, (size_t)at));
        if (__builtin_add_overflow(at, step, &at))
            break;
    }
    return result;
}

static struct value slice_string(struct run *run, struct value string, struct value start,
                                 struct value stop, int64_t step) {
    if (step != 1) {
        struct value characters = slice_items(run, jv_iterate(run, string), start, stop, step);
        struct value joined = jstr_join(run, jv_empty(KIND_STRING), characters);
        return jv_recast(joined, KIND_STRING, string.flavour);
    }
    size_t from = jv_is_given(start) ? jstr_offset(run, string, jv_integer(run, start)) : 0;
    size_t to = jv_is_given(stop) ? jstr_offset(run, string, jv_integer(run, stop)) : string.size;
    return jv_part(string, from, max_size(from, to));
}

struct value jinja_slice(struct run *run, struct value subject, struct value start,
                         struct value stop, struct value step) {
    if (!is_indexable(subject))
        jv_fail_type(run, "a string or list to slice", subject);
    int64_t stride = jv_is_given(step) ? jv_integer(run, step) : 1;
    if (stride == 0)
        jinja_fail(run, "a slice's step cannot be zero");
    if (subject.kind == KIND_STRING)
        return slice_string(run, subject, start, stop, stride);
    subject =
        jv_recast(subject, subject.kind == KIND_TUPLE ? KIND_TUPLE : KIND_LIST, FLAVOUR_PLAIN);
    return slice_items(run, subject, start, stop, stride);
}

/* ---- Paths ---- */

static struct value follow_key(struct run *run, struct value subject, struct value key,
                               struct value fallback) {
    struct value found = jinja_subscript(run, subject, key);
    return found.kind == KIND_UNDEFINED && jv_is_given(fallback) ? fallback : found;
}

struct value jinja_follow(struct run *run, struct value subject, struct value path,
                          struct value fallback) {
    jinja_spend(run, 1);
    if (path.kind != KIND_STRING)
        return jv_is_given(path) ? follow_key(run, subject, path, fallback) : subject;
    for (size_t from = 0, to = 0; from <= path.size; from = ++to) {
        while (to < path.size && jstr_text(path)[to] != '.')
            to++;
        jinja_spend(run, 1 + (to - from) / 8);
        struct value key = jv_part(path, from, to), index = jv_int(0);
        bool is_index =
            ascii_is_digit(jstr_code(key, 0)) && jnum_parse_int(run, key, 10, &index.integer);
        subject = follow_key(run, subject, is_index ? index : key, fallback);
    }
    return subject;
}
