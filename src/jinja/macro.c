#include "jinja/macro.h"

#include "jinja/collection.h"
#include "jinja/eval.h"
#include "jinja/scope.h"
#include "jinja/str.h"

enum {
    MACRO_NODE,
    MACRO_SCOPE,
    N_MACRO_FIELDS
};

struct value jmacro_new(struct run *run, struct value scope, const struct node *node) {
    struct value macro = jv_record(run, KIND_MACRO, N_MACRO_FIELDS);
    *jv_at(macro, MACRO_NODE) = jv_node(node);
    *jv_at(macro, MACRO_SCOPE) = scope;
    return macro;
}

/* Removes a named argument and returns it, or else absent. */
static struct value take_named(struct run *run, struct value *named, struct value name) {
    const struct value *found = jdict_find(run, *named, name);
    if (!found)
        return jv_empty(KIND_ABSENT);
    size_t end = (size_t)(found + 1 - jv_at(*named, 0));
    struct value after = jv_part(*named, end, named->size);
    *named = jv_part(*named, 0, end - 2);
    jlist_extend(run, named, after);
    return *found;
}

static struct value or_undefined(struct value argument, struct value name) {
    return jv_or(argument, jv_recast(name, KIND_UNDEFINED, FLAVOUR_PLAIN));
}

/* Hands the arguments that no parameter took to `caller`, `varargs` and `kwargs`. */
static void bind_rest(struct run *run, struct value scope, const struct node *node,
                      struct arguments rest) {
    if (node->uses & USES_CALLER) {
        struct value name = jstr_own(run, "caller");
        jscope_set(run, scope, name, or_undefined(take_named(run, &rest.named, name), name));
    }
    if (node->uses & USES_VARARGS)
        jscope_set(run, scope, jstr_own(run, "varargs"), rest.positional);
    else if (rest.positional.size > 0)
        jinja_fail(run, "the macro '%.*s' was given too many arguments", JSTR_ARGS(node->value));
    if (node->uses & USES_KWARGS)
        jscope_set(run, scope, jstr_own(run, "kwargs"), rest.named);
    else if (rest.named.size > 0)
        jinja_fail(run, "the macro '%.*s' cannot take the argument '%.*s'", JSTR_ARGS(node->value),
                   JSTR_ARGS(jdict_key(rest.named, 0)));
}

static void bind(struct run *run, struct value scope, const struct node *node,
                 struct arguments arguments) {
    struct value *positional = &arguments.positional, defaulted = jv_empty(KIND_LIST);
    for (const struct node *parameter = node->items; parameter; parameter = parameter->next) {
        struct value argument = positional->size > 0
                                    ? jlist_take(positional)
                                    : take_named(run, &arguments.named, parameter->value);
        jscope_set(run, scope, parameter->value, or_undefined(argument, parameter->value));
        if (argument.kind == KIND_ABSENT && parameter->operand)
            jlist_add(run, &defaulted, jv_node(parameter));
    }
    bind_rest(run, scope, node, arguments);
    /* Defaults come last, since they may read the other parameters. */
    for (size_t i = 0; i < defaulted.size; i++) {
        const struct node *parameter = jv_at(defaulted, i)->node;
        jscope_set(run, scope, parameter->value, jinja_eval(run, scope, parameter->operand));
    }
}

struct value jmacro_call(struct run *run, struct value macro, struct arguments arguments) {
    const struct node *node = jv_at(macro, MACRO_NODE)->node;
    struct value scope = jscope_new(run, *jv_at(macro, MACRO_SCOPE));
    bind(run, scope, node, arguments);
    struct value outer_output = jinja_begin_capture(run);
    jinja_exec(run, scope, node->body);
    return jinja_end_capture(run, outer_output);
}

struct value jmacro_attribute(struct run *run, struct value macro, struct value name) {
    const struct node *node = jv_at(macro, MACRO_NODE)->node;
    if (jstr_is(name, "name"))
        return node->value;
    if (jstr_is(name, "arguments")) {
        struct value names = jv_empty(KIND_TUPLE);
        for (const struct node *parameter = node->items; parameter; parameter = parameter->next)
            jlist_add(run, &names, parameter->value);
        return names;
    }
    unsigned use = jstr_is(name, "catch_varargs")  ? USES_VARARGS
                   : jstr_is(name, "catch_kwargs") ? USES_KWARGS
                   : jstr_is(name, "caller")       ? USES_CALLER
                                                   : 0;
    return use ? jv_bool(node->uses & use) : jv_empty(KIND_ABSENT);
}
