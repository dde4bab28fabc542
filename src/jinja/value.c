#include "jinja/value.h"

#include "jinja/collection.h"
#include "jinja/str.h"

#include <string.h>

static const char *const type_names[KIND_COUNT] = {
    [KIND_ABSENT] = "nothing",      [KIND_NONE] = "NoneType",
    [KIND_BOOL] = "bool",           [KIND_INT] = "int",
    [KIND_FLOAT] = "float",         [KIND_FUNCTION] = "function",
    [KIND_NODE] = "node",           [KIND_UNDEFINED] = "Undefined",
    [KIND_STRING] = "str",          [KIND_LIST] = "list",
    [KIND_TUPLE] = "tuple",         [KIND_RANGE] = "range",
    [KIND_VIEW] = "dict view",      [KIND_DICT] = "dict",
    [KIND_GENERATOR] = "generator", [KIND_NAMESPACE] = "Namespace",
    [KIND_METHOD] = "method",       [KIND_MACRO] = "Macro",
    [KIND_LOOP] = "LoopContext",    [KIND_CYCLER] = "Cycler",
    [KIND_JOINER] = "Joiner",       [KIND_SCOPE] = "scope",
};

const char *jv_type(struct value value) {
    return type_names[value.kind];
}

struct value jv_record(struct run *run, enum kind kind, size_t n_fields) {
    struct block *block = jheap_alloc(run, n_fields, true);
    block->used = block->capacity;
    memset(block->data, 0, n_fields * sizeof(struct value));
    return (struct value){.kind = kind, .size = block->used, .block = block};
}

struct value jv_generator(struct run *run, struct value list) {
    struct value generator = jv_record(run, KIND_GENERATOR, 1);
    *jv_at(generator, GENERATOR_REST) = list;
    return generator;
}

struct value jv_namespace(struct run *run, struct value members) {
    struct value space = jv_record(run, KIND_NAMESPACE, 1);
    *jv_at(space, NAMESPACE_MEMBERS) = members;
    return space;
}

bool jv_truth(struct value value) {
    switch (value.kind) {
    case KIND_ABSENT:
    case KIND_NONE:
    case KIND_UNDEFINED:
        return false;
    case KIND_BOOL:
    case KIND_INT:
        return value.integer != 0;
    case KIND_FLOAT:
        return value.real != 0;
    case KIND_FUNCTION:
        return true;
    default:
        return value.size > 0;
    }
}

/* ---- Comparison ---- */

#define ORDER_OF(a, b)                                                                             \
    ((a) < (b) ? ORDER_LESS : (a) > (b) ? ORDER_GREATER : (a) == (b) ? ORDER_EQUAL : ORDER_NONE)

static enum order compare_numbers(struct value a, struct value b) {
    if (jv_is_integer(a) && jv_is_integer(b))
        return ORDER_OF(a.integer, b.integer);
    double x = jv_is_integer(a) ? (double)a.integer : a.real;
    double y = jv_is_integer(b) ? (double)b.integer : b.real;
    if (x != y || jv_is_integer(a) == jv_is_integer(b))
        return ORDER_OF(x, y);
    /* The integer may have been rounded, even to a number that no integer reaches. */
    if (x == 0x1p63)
        return jv_is_integer(a) ? ORDER_LESS : ORDER_GREATER;
    return jv_is_integer(a) ? ORDER_OF(a.integer, (int64_t)y) : ORDER_OF((int64_t)x, b.integer);
}

/* UTF-8 sorts by bytes as its code points do. */
static enum order compare_strings(struct run *run, struct value a, struct value b) {
    size_t n_shared = min_size(a.size, b.size);
    jinja_spend(run, n_shared / BYTES_PER_STEP);
    int sign = memcmp(jstr_text(a), jstr_text(b), n_shared);
    return sign ? ORDER_OF(sign, 0) : ORDER_OF(a.size, b.size);
}

static size_t count_equal_items(struct run *run, struct value a, struct value b) {
    size_t n_equal = 0;
    jinja_enter(run);
    while (n_equal < a.size && n_equal < b.size &&
           jv_equal(run, *jv_at(a, n_equal), *jv_at(b, n_equal)))
        n_equal++;
    jinja_leave(run);
    return n_equal;
}

static bool dicts_equal(struct run *run, struct value a, struct value b) {
    bool equal = a.size == b.size;
    jinja_enter(run);
    for (size_t i = 0; equal && i < jdict_size(a); i++) {
        const struct value *other = jdict_find(run, b, jdict_key(a, i));
        equal = other && jv_equal(run, jdict_value(a, i), *other);
    }
    jinja_leave(run);
    return equal;
}

/* Keys and items compare as sets. */
static bool views_equal(struct run *run, struct value a, struct value b) {
    bool equal = a.size == b.size && a.flavour == b.flavour && a.flavour != FLAVOUR_VALUES;
    jinja_enter(run);
    for (size_t i = 0; equal && i < a.size; i++)
        equal = jlist_find(run, b, *jv_at(a, i)) < b.size;
    jinja_leave(run);
    return equal;
}

bool jv_equal(struct run *run, struct value a, struct value b) {
    jinja_spend(run, 1);
    if (jv_is_number(a) && jv_is_number(b))
        return compare_numbers(a, b) == ORDER_EQUAL;
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case KIND_NONE:
    case KIND_UNDEFINED:
        return true;
    case KIND_FUNCTION:
        return a.builtin == b.builtin;
    case KIND_STRING:
        return a.size == b.size && compare_strings(run, a, b) == ORDER_EQUAL;
    case KIND_LIST:
    case KIND_TUPLE:
    case KIND_RANGE:
        return a.size == b.size && count_equal_items(run, a, b) == a.size;
    case KIND_VIEW:
        return views_equal(run, a, b);
    case KIND_DICT:
        return dicts_equal(run, a, b);
    default:
        return a.block == b.block;
    }
}

enum order jv_compare(struct run *run, struct value a, struct value b) {
    jinja_spend(run, 1);
    if (jv_is_number(a) && jv_is_number(b))
        return compare_numbers(a, b);
    if (a.kind == b.kind && a.kind == KIND_STRING)
        return compare_strings(run, a, b);
    if (a.kind == b.kind && (a.kind == KIND_LIST || a.kind == KIND_TUPLE)) {
        size_t at = count_equal_items(run, a, b);
        if (at == a.size || at == b.size)
            return ORDER_OF(a.size, b.size);
        jinja_enter(run);
        enum order order = jv_compare(run, *jv_at(a, at), *jv_at(b, at));
        jinja_leave(run);
        return order;
    }
    jv_require_defined(run, a);
    jv_require_defined(run, b);
    jinja_fail(run, "cannot order %s and %s", jv_type(a), jv_type(b));
}

/* ---- Demands on a value's type ---- */

void jv_require_defined(struct run *run, struct value value) {
    if (value.kind != KIND_UNDEFINED)
        return;
    if (value.size == 0)
        jinja_fail(run, "a value is undefined");
    if (value.flavour == FLAVOUR_MUTATOR)
        jinja_fail(run, "'%.*s' would change a list or dict, which templates may not do",
                   JSTR_ARGS(value));
    if (value.flavour == FLAVOUR_MEMBER)
        jinja_fail(run, "the attribute '%.*s' is undefined", JSTR_ARGS(value));
    jinja_fail(run, "'%.*s' is undefined", JSTR_ARGS(value));
}

void jv_fail_type(struct run *run, const char *expected, struct value value) {
    jv_require_defined(run, value);
    jinja_fail(run, "expected %s, not %s", expected, jv_type(value));
}

void jv_require_hashable(struct run *run, struct value value) {
    if (value.kind == KIND_LIST || value.kind == KIND_DICT ||
        (value.kind == KIND_VIEW && value.flavour != FLAVOUR_VALUES))
        jinja_fail(run, "a %s cannot be a key", jv_type(value));
    jinja_enter(run);
    for (size_t i = 0; value.kind == KIND_TUPLE && i < value.size; i++)
        jv_require_hashable(run, *jv_at(value, i));
    jinja_leave(run);
}

struct value jv_string(struct run *run, struct value value) {
    if (value.kind != KIND_STRING)
        jv_fail_type(run, "a string", value);
    return value;
}

struct value jv_dict(struct run *run, struct value value) {
    if (value.kind != KIND_DICT)
        jv_fail_type(run, "a dict", value);
    return value;
}

int64_t jv_integer(struct run *run, struct value value) {
    if (!jv_is_integer(value))
        jv_fail_type(run, "an integer", value);
    return value.integer;
}

double jv_real(struct run *run, struct value value) {
    if (!jv_is_number(value))
        jv_fail_type(run, "a number", value);
    return jv_is_integer(value) ? (double)value.integer : value.real;
}

size_t jv_length(struct run *run, struct value value) {
    if (jv_has_items(value))
        return value.size;
    switch (value.kind) {
    case KIND_UNDEFINED:
        return 0;
    case KIND_STRING:
        return jstr_length(run, value);
    case KIND_DICT:
        return jdict_size(value);
    default:
        jv_fail_type(run, "something with a length", value);
    }
}

/* ---- Iteration ---- */

bool jv_is_iterable(struct value value) {
    return value.kind >= KIND_UNDEFINED && value.kind <= KIND_GENERATOR;
}

struct value jv_iterate(struct run *run, struct value value) {
    struct value list = jv_empty(KIND_LIST);
    if (jv_has_items(value))
        return jv_recast(value, KIND_LIST, FLAVOUR_PLAIN);
    switch (value.kind) {
    case KIND_UNDEFINED:
        return list;
    case KIND_STRING:
        for (size_t at = 0, next; at < value.size; at = next) {
            next = jstr_next(value, at);
            jlist_add(run, &list, jstr_plain(jv_part(value, at, next)));
        }
        return list;
    case KIND_DICT:
        return jv_recast(jdict_view(run, value, FLAVOUR_KEYS), KIND_LIST, FLAVOUR_PLAIN);
    case KIND_GENERATOR: {
        struct value rest = *jv_at(value, GENERATOR_REST);
        *jv_at(value, GENERATOR_REST) = list;
        return rest;
    }
    default:
        jv_fail_type(run, "something iterable", value);
    }
}
