/* value: the Python values that a template computes with.
 *
 * A value is small and is passed by copy. Strings, lists and dicts are views of a heap block and
 * never change once built, so a slice shares its block. Appending to a view that ends where its
 * block's content ends uses the block's spare room, which no other view can see: building a value
 * piece by piece takes linear time, in our code and in a template's `ns.x = ns.x + y` alike. */
#pragma once

#include "base/util.h"
#include "jinja/heap.h"

struct builtin;
struct node;

enum kind {
    KIND_ABSENT, /* an argument that was not given; templates never see it */
    KIND_NONE,
    KIND_BOOL,
    KIND_INT,
    KIND_FLOAT,
    KIND_FUNCTION,
    KIND_NODE, /* a piece of the template, as a field of a record */
    /* From here on, values refer to a block, which is NULL for an empty view. */
    KIND_UNDEFINED, /* views the name that was looked for, as a string does */
    KIND_STRING,
    KIND_LIST,
    KIND_TUPLE,
    KIND_RANGE,
    KIND_VIEW, /* what a dict's keys(), values() and items() give */
    KIND_DICT, /* keys and values alternate, in the order of insertion */
    /* From here on, values are records: a fixed number of fields, which may change. */
    KIND_GENERATOR,
    KIND_NAMESPACE,
    KIND_METHOD,
    KIND_MACRO,
    KIND_LOOP,
    KIND_CYCLER,
    KIND_JOINER,
    KIND_SCOPE,
    KIND_COUNT
};

enum flavour {
    FLAVOUR_PLAIN,
    FLAVOUR_MARKUP,  /* a string marked safe: it escapes what is added to it */
    FLAVOUR_GROUP,   /* a tuple from groupby, with named fields */
    FLAVOUR_KEYS,    /* a view */
    FLAVOUR_VALUES,  /* a view */
    FLAVOUR_ITEMS,   /* a view */
    FLAVOUR_MEMBER,  /* undefined: a missing attribute or item */
    FLAVOUR_MUTATOR, /* undefined: a method that the sandbox withholds */
};

struct value {
    uint8_t kind, flavour;
    bool is_data; /* marks the digits, brackets and quotes that spell the value */
    uint32_t offset, size;
    union {
        int64_t integer; /* also a bool */
        double real;
        struct block *block;
        const struct builtin *builtin;
        const struct node *node;
    };
};

/* The fields of records. Those of loops, macros and scopes are private to their files. */
enum {
    GENERATOR_REST = 0, /* the list of items not yet taken */
    NAMESPACE_MEMBERS = 0,
    METHOD_SELF = 0,
    METHOD_FUNCTION = 1,
    CYCLER_ITEMS = 0,
    CYCLER_POSITION = 1,
    JOINER_SEPARATOR = 0,
    JOINER_USED = 1,
    RANGE_HEAD = 3 /* a range's block holds start, stop and step before the items */
};

/* None, undefined, or an empty string, list, tuple or dict. */
static inline struct value jv_empty(enum kind kind) {
    return (struct value){.kind = kind};
}

static inline struct value jv_bool(bool truth) {
    return (struct value){.kind = KIND_BOOL, .integer = truth};
}

static inline struct value jv_int(int64_t integer) {
    return (struct value){.kind = KIND_INT, .integer = integer};
}

static inline struct value jv_float(double real) {
    return (struct value){.kind = KIND_FLOAT, .real = real};
}

static inline struct value jv_node(const struct node *node) {
    return (struct value){.kind = KIND_NODE, .node = node};
}

static inline struct value jv_marked(struct value value, bool is_data) {
    value.is_data = is_data;
    return value;
}

/* The same view as a value of another kind. */
static inline struct value jv_recast(struct value value, enum kind kind, enum flavour flavour) {
    value.kind = kind;
    value.flavour = flavour;
    return value;
}

/* The bytes or items in [from, to) of a view. */
static inline struct value jv_part(struct value view, size_t from, size_t to) {
    view.offset += (uint32_t)from;
    view.size = (uint32_t)(to - from);
    return view;
}

static inline bool jv_is_integer(struct value value) {
    return value.kind == KIND_BOOL || value.kind == KIND_INT;
}

static inline bool jv_is_number(struct value value) {
    return jv_is_integer(value) || value.kind == KIND_FLOAT;
}

/* Whether jv_at gives the value's items. */
static inline bool jv_has_items(struct value value) {
    return value.kind >= KIND_LIST && value.kind <= KIND_VIEW;
}

/* Whether an optional argument has a value other than None. */
static inline bool jv_is_given(struct value value) {
    return value.kind != KIND_ABSENT && value.kind != KIND_NONE;
}

static inline struct value jv_or(struct value argument, struct value fallback) {
    return argument.kind == KIND_ABSENT ? fallback : argument;
}

/* An item of a list or a field of a record. */
static inline struct value *jv_at(struct value value, size_t index) {
    return (struct value *)(void *)value.block->data + value.offset + index;
}

struct value jv_record(struct run *run, enum kind kind, size_t n_fields);

/* Python's name for the value's type. */
const char *jv_type(struct value value);

bool jv_truth(struct value value);
bool jv_equal(struct run *run, struct value a, struct value b);

enum order {
    ORDER_LESS,
    ORDER_EQUAL,
    ORDER_GREATER,
    ORDER_NONE /* a NaN took part */
};
enum order jv_compare(struct run *run, struct value a, struct value b);

/* These fail the render if the value is not of the sort that they ask for. */
void jv_require_defined(struct run *run, struct value value);
void jv_require_hashable(struct run *run, struct value value);
_Noreturn void jv_fail_type(struct run *run, const char *expected, struct value value);
struct value jv_string(struct run *run, struct value value);
struct value jv_dict(struct run *run, struct value value);
int64_t jv_integer(struct run *run, struct value value);
double jv_real(struct run *run, struct value value);
size_t jv_length(struct run *run, struct value value);

bool jv_is_iterable(struct value value);

/* The list of what a for loop would visit. This uses up a generator. */
struct value jv_iterate(struct run *run, struct value value);

/* Like Python's, a generator is always true, has no length and can be visited once. Unlike them,
 * it has computed its items already. */
struct value jv_generator(struct run *run, struct value list);

/* Takes over a dict that nothing else holds. */
struct value jv_namespace(struct run *run, struct value members);
