#include "jinja/shadow.h"

#include "jinja/collection.h"

#include <assert.h>

struct frame {
    struct run *run;
    struct frame *parent;
    struct value mentioned; /* a dict whose keys are names */
    struct value inner;     /* a list of the nodes that open scopes directly inside this one */
    struct node **start;
};

/* Returns true if neither this scope nor one around it has mentioned the name before. */
static bool mention(struct frame *frame, struct value name) {
    for (const struct frame *around = frame; around; around = around->parent)
        if (jdict_find(frame->run, around->mentioned, name))
            return false;
    jdict_add(frame->run, &frame->mentioned, name, jv_empty(KIND_NONE));
    return true;
}

static struct node *new_node(struct run *run, enum node_kind kind, struct value value) {
    struct node *node = jinja_syntax_alloc(run, sizeof *node);
    node->kind = kind;
    node->value = value;
    return node;
}

static void assign(struct frame *frame, struct value name, bool is_certain) {
    if (!mention(frame, name) || !is_certain)
        return;
    struct node *reset = new_node(frame->run, NODE_SET, name);
    reset->target = new_node(frame->run, NODE_NAME, name);
    reset->subject =
        new_node(frame->run, NODE_CONSTANT, jv_recast(name, KIND_UNDEFINED, FLAVOUR_PLAIN));
    reset->next = *frame->start;
    *frame->start = reset;
}

static void visit(struct frame *frame, const struct node *nodes, bool is_certain);

static void visit_targets(struct frame *frame, const struct node *target, bool is_certain) {
    jinja_enter(frame->run);
    for (; target; target = target->next) {
        if (target->kind == NODE_NAME)
            assign(frame, target->value, is_certain);
        visit(frame, target->subject, false);
        visit_targets(frame, target->items, is_certain);
    }
    jinja_leave(frame->run);
}

/* Goes through what runs in the frame's own scope, and notes the scopes inside it. */
static void visit(struct frame *frame, const struct node *nodes, bool is_certain) {
    jinja_enter(frame->run);
    for (const struct node *node = nodes; node; node = node->next) {
        frame->run->line = node->line;
        if (node->kind == NODE_NAME)
            mention(frame, node->value);
        visit(frame, node->subject, false);
        visit(frame, node->operand, false);
        if (node->kind == NODE_WITH)
            for (const struct node *item = node->items; item; item = item->next)
                visit(frame, item->subject, false);
        else if (node->kind == NODE_MACRO)
            assign(frame, node->value, is_certain);
        else
            visit(frame, node->items, false);
        if (node->kind != NODE_FOR) {
            visit(frame, node->condition, false);
            visit_targets(frame, node->target, is_certain);
        }
        if (node->kind == NODE_IF) {
            visit(frame, node->body, false);
            visit(frame, node->otherwise, false);
        } else if (node->body || node->otherwise) {
            jlist_add(frame->run, &frame->inner, jv_node(node));
        }
    }
    jinja_leave(frame->run);
}

/* `opener` is the statement whose body this is, if it binds names of its own. */
static void shadow_scope(struct run *run, struct frame *parent, const struct node *opener,
                         struct node **statements) {
    struct frame frame = {run, parent, jv_empty(KIND_DICT), jv_empty(KIND_LIST), statements};
    jinja_enter(run);
    if (opener)
        visit_targets(&frame, opener->target, false);
    for (const struct node *item = opener ? opener->items : NULL; item; item = item->next) {
        if (item->kind == NODE_NAMED)
            mention(&frame, item->value);
        visit(&frame, item->operand, false);
        visit_targets(&frame, item->target, false);
    }
    visit(&frame, *statements, true);
    for (size_t i = 0; i < frame.inner.size; i++) {
        struct node *node = (struct node *)jv_at(frame.inner, i)->node;
        assert(node);
        shadow_scope(run, &frame, node, &node->body);
        shadow_scope(run, &frame, NULL, &node->otherwise);
    }
    jinja_leave(run);
}

void jinja_shadow_names(struct run *run, struct node **statements) {
    shadow_scope(run, NULL, NULL, statements);
}
