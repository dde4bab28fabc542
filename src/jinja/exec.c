/* Statements. */
#include "jinja/eval.h"

#include "jinja/loop.h"
#include "jinja/macro.h"
#include "jinja/repr.h"
#include "jinja/scope.h"
#include "jinja/str.h"

struct value jinja_begin_capture(struct run *run) {
    struct value outer_output = run->output;
    run->output = jv_empty(KIND_STRING);
    return outer_output;
}

struct value jinja_end_capture(struct run *run, struct value outer_output) {
    struct value captured = run->output;
    run->output = outer_output;
    return captured;
}

/* The value of a capture inside any number of filters. A `break` or `continue` in the captured
 * body abandons it. */
static enum flow eval_capture(struct run *run, struct value scope, const struct node *node,
                              struct value *value) {
    if (node->kind == NODE_CAPTURE) {
        struct value outer_output = jinja_begin_capture(run);
        enum flow flow = jinja_exec(run, scope, node->body);
        *value = jinja_end_capture(run, outer_output);
        return flow;
    }
    jinja_enter(run);
    enum flow flow = eval_capture(run, scope, node->subject, value);
    jinja_leave(run);
    if (flow == FLOW_ON)
        *value = jinja_eval_filter(run, scope, node, *value);
    return flow;
}

/* Prints or assigns a value. */
static enum flow exec_value(struct run *run, struct value scope, const struct node *node) {
    struct value value;
    if (node->captures) {
        enum flow flow = eval_capture(run, jscope_new(run, scope), node->subject, &value);
        if (flow != FLOW_ON)
            return flow;
    } else {
        value = jinja_eval(run, scope, node->subject);
    }
    run->line = node->line;
    if (node->kind == NODE_SET)
        jscope_assign(run, scope, node->target, value);
    else
        jstr_append(run, &run->output, jv_to_string(run, value));
    return FLOW_ON;
}

static enum flow exec_with(struct run *run, struct value scope, const struct node *node) {
    struct value inner = jscope_new(run, scope);
    for (const struct node *item = node->items; item; item = item->next)
        jscope_assign(run, inner, item->target, jinja_eval(run, scope, item->subject));
    return jinja_exec(run, inner, node->body);
}

static enum flow exec_statement(struct run *run, struct value scope, const struct node *node) {
    switch (node->kind) {
    case NODE_PRINT:
    case NODE_SET:
        return exec_value(run, scope, node);
    case NODE_IF:
        return jinja_exec(run, scope,
                          jv_truth(jinja_eval(run, scope, node->condition)) ? node->body
                                                                            : node->otherwise);
    case NODE_FOR:
        return jloop_exec(run, scope, node);
    case NODE_MACRO:
        jscope_set(run, scope, node->value, jmacro_new(run, scope, node));
        return FLOW_ON;
    case NODE_WITH:
        return exec_with(run, scope, node);
    case NODE_BLOCK:
        return exec_with(run, run->top_scope, node);
    case NODE_BREAK:
        return FLOW_BREAK;
    case NODE_CONTINUE:
        return FLOW_CONTINUE;
    default:
        jinja_fail(run, "%.*s", JSTR_ARGS(node->value));
    }
}

enum flow jinja_exec(struct run *run, struct value scope, const struct node *statements) {
    enum flow flow = FLOW_ON;
    jinja_enter(run);
    for (const struct node *node = statements; node && flow == FLOW_ON; node = node->next) {
        run->line = node->line;
        jinja_spend(run, 1);
        flow = exec_statement(run, scope, node);
    }
    jinja_leave(run);
    return flow;
}
