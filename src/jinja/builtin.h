/* builtin: the filters, tests, methods and global functions. Each is one row of a table. */
#pragma once

#include "jinja/run.h"

/* The arguments of a call, as the template wrote them. */
struct arguments {
    struct value positional; /* a tuple */
    struct value named;      /* a dict */
};

enum {
    MAX_PARAMETERS = 4
};

/* The arguments of a call, matched to a builtin's parameters. */
struct call {
    struct value self;                /* what is filtered or tested, or a method's object */
    struct value arg[MAX_PARAMETERS]; /* absent if not given */
    struct arguments rest;            /* those that no parameter took */
    int variant;
};

struct builtin {
    const char *name; /* NULL ends a table */
    /* NULL for a method that would change its object: the sandbox withholds those. */
    struct value (*apply)(struct run *run, const struct call *call);
    /* Names with spaces between them. "?" after a name makes it optional, and "*" at the end
     * accepts any further arguments. */
    const char *parameters;
    int variant; /* tells apart rows that share a function */
};

/* Defines the function of a row. Many have no use for one of its parameters. */
#define BUILTIN(name)                                                                              \
    static struct value name(struct run *run __attribute__((unused)),                              \
                             const struct call *call __attribute__((unused)))

extern const struct builtin jinja_text_filters[], jinja_layout_filters[], jinja_sequence_filters[],
    jinja_value_filters[], jinja_tests[], jinja_globals[], jinja_string_methods[],
    jinja_list_methods[], jinja_tuple_methods[], jinja_dict_methods[], jinja_loop_methods[],
    jinja_cycler_methods[];

/* These two return NULL for an unknown name. */
const struct builtin *jinja_find_builtin(const struct builtin *table, struct value name);
const struct builtin *jinja_find_filter(struct value name);

/* Fails for a NULL builtin. `sort` is "filter" or "test". */
const struct builtin *jinja_require_builtin(struct run *run, const struct builtin *builtin,
                                            const char *sort, struct value name);

struct value jinja_apply(struct run *run, const struct builtin *builtin, struct value self,
                         struct arguments arguments);

/* An optional integer argument. */
int64_t jinja_integer_or(struct run *run, struct value argument, int64_t fallback);
