/* Filters that take a sequence. Those that are generators in Jinja2 give generators here. */
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/operators.h"
#include "jinja/repr.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

static const struct value absent = {.kind = KIND_ABSENT};

BUILTIN(filter_length) {
    return jv_int((int64_t)jv_length(run, call->self));
}

BUILTIN(filter_list) {
    return jv_iterate(run, call->self);
}

BUILTIN(filter_first) {
    struct value self = call->self;
    if (self.kind == KIND_STRING)
        self = jv_part(self, 0, jstr_offset(run, self, 1));
    struct value items = jv_iterate(run, self);
    if (items.size == 0)
        return jv_empty(KIND_UNDEFINED);
    if (self.kind == KIND_GENERATOR)
        *jv_at(self, GENERATOR_REST) = jv_part(items, 1, items.size);
    return *jv_at(items, 0);
}

BUILTIN(filter_last) {
    if (jv_length(run, call->self) == 0)
        return jv_empty(KIND_UNDEFINED);
    struct value items = call->self.kind == KIND_STRING ? call->self : jv_iterate(run, call->self);
    return jinja_subscript(run, items, jv_int(-1));
}

BUILTIN(filter_reverse) {
    if (call->self.kind == KIND_STRING)
        return jinja_slice(run, call->self, absent, absent, jv_int(-1));
    struct value reversed = jlist_reversed(run, jv_iterate(run, call->self));
    return call->self.kind == KIND_GENERATOR ? reversed : jv_generator(run, reversed);
}

BUILTIN(filter_items) {
    if (call->self.kind == KIND_UNDEFINED)
        return jv_generator(run, jv_empty(KIND_LIST));
    struct value pairs = jdict_view(run, jv_dict(run, call->self), FLAVOUR_ITEMS);
    return jv_generator(run, jv_iterate(run, pairs));
}

BUILTIN(filter_join) {
    struct value items = jv_iterate(run, call->self), texts = jv_empty(KIND_LIST);
    for (size_t i = 0; i < items.size; i++)
        jlist_add(run, &texts,
                  jv_to_string(run, jinja_follow(run, *jv_at(items, i), call->arg[1], absent)));
    struct value separator = jv_to_string(run, jv_or(call->arg[0], jv_empty(KIND_STRING)));
    return jstr_join(run, jstr_plain(separator), texts);
}

BUILTIN(filter_sum) {
    struct value items = jv_iterate(run, call->self), sum = jv_or(call->arg[1], jv_int(0));
    if (sum.kind == KIND_STRING)
        jinja_fail(run, "sum cannot add strings; use join");
    for (size_t i = 0; i < items.size; i++)
        sum =
            jop_apply(run, OP_ADD, sum, jinja_follow(run, *jv_at(items, i), call->arg[0], absent));
    return sum;
}

/* ---- Rows and columns ---- */

BUILTIN(filter_batch) {
    struct value items = jv_iterate(run, call->self), rows = jv_empty(KIND_LIST);
    int64_t width = jv_integer(run, call->arg[0]);
    if (width < 1)
        jinja_fail(run, "batch needs a positive size");
    for (size_t at = 0; at < items.size; at += (size_t)width) {
        struct value row = jv_part(items, at, min_size(at + (size_t)width, items.size));
        while (jv_is_given(call->arg[1]) && row.size < width)
            jlist_add(run, &row, call->arg[1]);
        jlist_add(run, &rows, row);
    }
    return jv_generator(run, rows);
}

BUILTIN(filter_slice) {
    struct value items = jv_iterate(run, call->self), columns = jv_empty(KIND_LIST);
    int64_t n_columns = jv_integer(run, call->arg[0]);
    if (n_columns < 1)
        jinja_fail(run, "slice needs a positive number of slices");
    for (int64_t i = 0, at = 0; i < n_columns; i++) {
        bool is_long = i < items.size % n_columns;
        int64_t end = at + items.size / n_columns + is_long;
        struct value column = jv_part(items, (size_t)at, (size_t)end);
        if (jv_is_given(call->arg[1]) && !is_long)
            jlist_add(run, &column, call->arg[1]);
        jlist_add(run, &columns, column);
        at = end;
    }
    return jv_generator(run, columns);
}

/* ---- Filters that compare items by a key ---- */

/* Unless told otherwise, these filters ignore the case of strings. */
static struct value fold(struct run *run, struct value key, struct value case_sensitive) {
    bool ignores_case = key.kind == KIND_STRING && !jv_truth(case_sensitive);
    return ignores_case ? jstr_recase(run, key, CASE_LOWER) : key;
}

static struct value keys_of(struct run *run, struct value items, struct value path,
                            struct value fallback, struct value case_sensitive) {
    struct value keys = jv_empty(KIND_LIST);
    for (size_t i = 0; i < items.size; i++)
        jlist_add(run, &keys,
                  fold(run, jinja_follow(run, *jv_at(items, i), path, fallback), case_sensitive));
    return keys;
}

BUILTIN(filter_sort) {
    struct value items = jv_iterate(run, call->self), keys = jv_empty(KIND_LIST);
    struct value paths = jv_empty(KIND_LIST);
    if (call->arg[2].kind == KIND_STRING)
        paths = jstr_split(run, call->arg[2], jstr_own(run, ","), -1, SIDE_LEFT);
    else
        jlist_add(run, &paths, call->arg[2]);
    for (size_t i = 0; i < items.size; i++) {
        struct value key = jv_empty(KIND_LIST);
        for (size_t j = 0; j < paths.size; j++) {
            struct value part = jinja_follow(run, *jv_at(items, i), *jv_at(paths, j), absent);
            jlist_add(run, &key, fold(run, part, call->arg[1]));
        }
        jlist_add(run, &keys, key);
    }
    return jlist_sorted(run, items, keys, jv_truth(call->arg[0]));
}

BUILTIN(filter_dictsort) {
    struct value by = jv_string(run, jv_or(call->arg[1], jstr_own(run, "key")));
    if (!jstr_is(by, "key") && !jstr_is(by, "value"))
        jinja_fail(run, "dictsort sorts by \"key\" or by \"value\"");
    struct value pairs = jdict_view(run, jv_dict(run, call->self), FLAVOUR_ITEMS);
    struct value keys = keys_of(run, pairs, jv_int(jstr_is(by, "value")), absent, call->arg[0]);
    return jlist_sorted(run, pairs, keys, jv_truth(call->arg[2]));
}

BUILTIN(filter_extreme) {
    struct value items = jv_iterate(run, call->self);
    struct value keys = keys_of(run, items, call->arg[1], absent, call->arg[0]);
    size_t best = 0;
    for (size_t i = 1; i < items.size; i++)
        if (jop_holds(run, call->variant, *jv_at(keys, i), *jv_at(keys, best)))
            best = i;
    return items.size > 0 ? *jv_at(items, best) : jv_empty(KIND_UNDEFINED);
}

BUILTIN(filter_unique) {
    struct value items = jv_iterate(run, call->self);
    struct value keys = keys_of(run, items, call->arg[1], absent, call->arg[0]);
    struct value firsts = jv_empty(KIND_DICT);
    for (size_t i = 0; i < items.size; i++)
        if (!jdict_find(run, firsts, *jv_at(keys, i)))
            jdict_set(run, &firsts, *jv_at(keys, i), *jv_at(items, i));
    return jv_generator(run, jv_iterate(run, jdict_view(run, firsts, FLAVOUR_VALUES)));
}

BUILTIN(filter_groupby) {
    struct value path = call->arg[0], fallback = call->arg[1], groups = jv_empty(KIND_LIST);
    struct value items = jv_iterate(run, call->self);
    struct value keys = keys_of(run, items, path, fallback, call->arg[2]);
    items = jlist_sorted(run, items, keys, false);
    keys = jlist_sorted(run, keys, keys, false);
    for (size_t start = 0, end; start < items.size; start = end) {
        end = start + 1;
        while (end < items.size && jv_equal(run, *jv_at(keys, start), *jv_at(keys, end)))
            end++;
        struct value grouper = jinja_follow(run, *jv_at(items, start), path, fallback);
        struct value group = jlist_pair(run, grouper, jv_part(items, start, end));
        jlist_add(run, &groups, jv_recast(group, KIND_TUPLE, FLAVOUR_GROUP));
    }
    return groups;
}

/* ---- Filters that apply another filter or a test ---- */

/* These filters take anything false, such as None, for an empty sequence. */
static struct value items_or_none(struct run *run, struct value value) {
    return jv_truth(value) ? jv_iterate(run, value) : jv_empty(KIND_LIST);
}

BUILTIN(map_attribute) {
    return jinja_follow(run, call->self, call->arg[0], call->arg[1]);
}

BUILTIN(filter_map) {
    static const struct builtin by_attribute = {"map", map_attribute, "attribute default?"};
    struct value items = items_or_none(run, call->self), results = jv_empty(KIND_LIST);
    struct arguments arguments = call->rest;
    const struct builtin *filter = &by_attribute;
    if (arguments.positional.size > 0 && items.size > 0) {
        struct value name = jv_string(run, jlist_take(&arguments.positional));
        filter = jinja_require_builtin(run, jinja_find_filter(name), "filter", name);
    }
    for (size_t i = 0; i < items.size; i++)
        jlist_add(run, &results, jinja_apply(run, filter, *jv_at(items, i), arguments));
    return jv_generator(run, results);
}

/* The variant says whether to keep the items that pass. Only the "attr" rows have a parameter. */
BUILTIN(filter_select) {
    struct value items = items_or_none(run, call->self), kept = jv_empty(KIND_LIST);
    struct arguments arguments = call->rest;
    const struct builtin *test = NULL;
    if (arguments.positional.size > 0 && items.size > 0) {
        struct value name = jv_string(run, jlist_take(&arguments.positional));
        test = jinja_require_builtin(run, jinja_find_builtin(jinja_tests, name), "test", name);
    }
    for (size_t i = 0; i < items.size; i++) {
        struct value subject = jinja_follow(run, *jv_at(items, i), call->arg[0], absent);
        if (jv_truth(test ? jinja_apply(run, test, subject, arguments) : subject) == call->variant)
            jlist_add(run, &kept, *jv_at(items, i));
    }
    return jv_generator(run, kept);
}

const struct builtin jinja_sequence_filters[] = {
    {"batch", filter_batch, "linecount fill_with?"},
    {"count", filter_length, ""},
    {"dictsort", filter_dictsort, "case_sensitive? by? reverse?"},
    {"first", filter_first, ""},
    {"groupby", filter_groupby, "attribute default? case_sensitive?"},
    {"items", filter_items, ""},
    {"join", filter_join, "d? attribute?"},
    {"last", filter_last, ""},
    {"length", filter_length, ""},
    {"list", filter_list, ""},
    {"map", filter_map, "*"},
    {"max", filter_extreme, "case_sensitive? attribute?", OP_GREATER},
    {"min", filter_extreme, "case_sensitive? attribute?", OP_LESS},
    {"reject", filter_select, "*", false},
    {"rejectattr", filter_select, "attribute *", false},
    {"reverse", filter_reverse, ""},
    {"select", filter_select, "*", true},
    {"selectattr", filter_select, "attribute *", true},
    {"slice", filter_slice, "slices fill_with?"},
    {"sort", filter_sort, "reverse? case_sensitive? attribute?"},
    {"sum", filter_sum, "attribute? start?"},
    {"unique", filter_unique, "case_sensitive? attribute?"},
    {0},
};
