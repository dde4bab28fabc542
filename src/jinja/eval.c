/* Expressions. */
#include "jinja/eval.h"

#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/loop.h"
#include "jinja/macro.h"
#include "jinja/scope.h"
#include "jinja/str.h"

typedef struct value evaluator(struct run *run, struct value scope, const struct node *node);

#define EVALUATOR(name)                                                                            \
    static struct value name(struct run *run __attribute__((unused)),                              \
                             struct value scope __attribute__((unused)), const struct node *node)

EVALUATOR(eval_constant) {
    return node->value;
}

EVALUATOR(eval_name) {
    return jscope_get(run, scope, node->value);
}

EVALUATOR(eval_sequence) {
    struct value sequence = jv_empty(node->kind == NODE_LIST ? KIND_LIST : KIND_TUPLE);
    for (const struct node *item = node->items; item; item = item->next)
        jlist_add(run, &sequence, jinja_eval(run, scope, item));
    return sequence;
}

EVALUATOR(eval_dict) {
    struct value dict = jv_empty(KIND_DICT);
    for (const struct node *item = node->items; item; item = item->next->next) {
        struct value key = jinja_eval(run, scope, item);
        jdict_set(run, &dict, key, jinja_eval(run, scope, item->next));
    }
    return dict;
}

EVALUATOR(eval_attribute) {
    return jinja_dot(run, jinja_eval(run, scope, node->subject), node->value);
}

EVALUATOR(eval_subscript) {
    struct value subject = jinja_eval(run, scope, node->subject);
    return jinja_subscript(run, subject, jinja_eval(run, scope, node->operand));
}

EVALUATOR(eval_slice) {
    struct value subject = jinja_eval(run, scope, node->subject);
    struct value start = jinja_eval(run, scope, node->items);
    struct value stop = jinja_eval(run, scope, node->items->next);
    return jinja_slice(run, subject, start, stop, jinja_eval(run, scope, node->items->next->next));
}

/* ---- Calls ---- */

static void add_named(struct run *run, struct value *named, struct value name, struct value value) {
    if (jdict_find(run, *named, jv_string(run, name)))
        jinja_fail(run, "the argument '%.*s' is given twice", JSTR_ARGS(name));
    jdict_add(run, named, name, value);
}

static struct arguments eval_arguments(struct run *run, struct value scope,
                                       const struct node *item) {
    struct arguments arguments = {jv_empty(KIND_TUPLE), jv_empty(KIND_DICT)};
    for (; item; item = item->next) {
        if (item->kind == NODE_NAMED) {
            add_named(run, &arguments.named, item->value, jinja_eval(run, scope, item->operand));
        } else if (item->kind == NODE_SPREAD) {
            jlist_extend(run, &arguments.positional,
                         jv_iterate(run, jinja_eval(run, scope, item->operand)));
        } else if (item->kind == NODE_SPREAD_DICT) {
            struct value dict = jv_dict(run, jinja_eval(run, scope, item->operand));
            for (size_t i = 0; i < jdict_size(dict); i++)
                add_named(run, &arguments.named, jdict_key(dict, i), jdict_value(dict, i));
        } else {
            jlist_add(run, &arguments.positional, jinja_eval(run, scope, item));
        }
    }
    return arguments;
}

static struct value call_joiner(struct value joiner) {
    bool was_used = jv_truth(*jv_at(joiner, JOINER_USED));
    *jv_at(joiner, JOINER_USED) = jv_bool(true);
    return was_used ? *jv_at(joiner, JOINER_SEPARATOR) : jv_empty(KIND_STRING);
}

EVALUATOR(eval_call) {
    struct value callee = jinja_eval(run, scope, node->subject);
    struct arguments arguments = eval_arguments(run, scope, node->items);
    switch (callee.kind) {
    case KIND_FUNCTION:
        return jinja_apply(run, callee.builtin, jv_empty(KIND_NONE), arguments);
    case KIND_METHOD:
        return jinja_apply(run, jv_at(callee, METHOD_FUNCTION)->builtin,
                           *jv_at(callee, METHOD_SELF), arguments);
    case KIND_MACRO:
        return jmacro_call(run, callee, arguments);
    case KIND_LOOP:
        return jloop_recurse(run, callee, arguments);
    case KIND_JOINER:
        return call_joiner(callee);
    default:
        jv_fail_type(run, "something to call", callee);
    }
}

struct value jinja_eval_filter(struct run *run, struct value scope, const struct node *filter,
                               struct value subject) {
    const char *sort = filter->kind == NODE_FILTER ? "filter" : "test";
    const struct builtin *builtin =
        jinja_require_builtin(run, filter->builtin, sort, filter->value);
    return jinja_apply(run, builtin, subject, eval_arguments(run, scope, filter->items));
}

EVALUATOR(eval_filter) {
    return jinja_eval_filter(run, scope, node, jinja_eval(run, scope, node->subject));
}

/* ---- Operators ---- */

EVALUATOR(eval_sign) {
    return jop_sign(run, node->op, jinja_eval(run, scope, node->subject));
}

EVALUATOR(eval_binary) {
    struct value left = jinja_eval(run, scope, node->subject);
    return jop_apply(run, node->op, left, jinja_eval(run, scope, node->operand));
}

EVALUATOR(eval_compare) {
    struct value left = jinja_eval(run, scope, node->subject);
    for (const struct node *link = node->items; link; link = link->next) {
        struct value right = jinja_eval(run, scope, link->operand);
        if (!jop_holds(run, link->op, left, right))
            return jv_bool(false);
        left = right;
    }
    return jv_bool(true);
}

EVALUATOR(eval_not) {
    return jv_bool(!jv_truth(jinja_eval(run, scope, node->subject)));
}

EVALUATOR(eval_logic) {
    struct value left = jinja_eval(run, scope, node->subject);
    return jv_truth(left) == (node->kind == NODE_OR) ? left : jinja_eval(run, scope, node->operand);
}

EVALUATOR(eval_choice) {
    bool holds = jv_truth(jinja_eval(run, scope, node->condition));
    return jinja_eval(run, scope, holds ? node->subject : node->operand);
}

/* A table rather than a switch also keeps each level of recursion down to one small frame. */
static evaluator *const evaluators[] = {
    [NODE_CONSTANT] = eval_constant,
    [NODE_NAME] = eval_name,
    [NODE_LIST] = eval_sequence,
    [NODE_TUPLE] = eval_sequence,
    [NODE_DICT] = eval_dict,
    [NODE_ATTRIBUTE] = eval_attribute,
    [NODE_SUBSCRIPT] = eval_subscript,
    [NODE_SLICE] = eval_slice,
    [NODE_CALL] = eval_call,
    [NODE_FILTER] = eval_filter,
    [NODE_TEST] = eval_filter,
    [NODE_SIGN] = eval_sign,
    [NODE_BINARY] = eval_binary,
    [NODE_COMPARE] = eval_compare,
    [NODE_NOT] = eval_not,
    [NODE_AND] = eval_logic,
    [NODE_OR] = eval_logic,
    [NODE_CHOICE] = eval_choice,
    [NODE_MACRO] = jmacro_new,
};

struct value jinja_eval(struct run *run, struct value scope, const struct node *expression) {
    int outer_line = run->line;
    run->line = expression->line;
    jinja_enter(run);
    struct value value = evaluators[expression->kind](run, scope, expression);
    jinja_leave(run);
    run->line = outer_line;
    return value;
}
