#include "jinja/loop.h"

#include "jinja/collection.h"
#include "jinja/scope.h"
#include "jinja/str.h"

enum {
    LOOP_NODE,
    LOOP_SCOPE,      /* the one around the loop */
    LOOP_ITEMS,      /* those known to pass the loop's condition */
    LOOP_CANDIDATES, /* those not yet tested */
    LOOP_INDEX,
    LOOP_DEPTH,
    LOOP_LAST_CHANGED,
    N_LOOP_FIELDS
};

static size_t loop_index(struct value loop) {
    return (size_t)jv_at(loop, LOOP_INDEX)->integer;
}

/* Whether the loop has an item with this index. It tests no more candidates than it must, because
 * the condition may read a namespace that the body changes. */
static bool has_item(struct run *run, struct value loop, size_t index) {
    const struct node *node = jv_at(loop, LOOP_NODE)->node;
    struct value *items = jv_at(loop, LOOP_ITEMS), *candidates = jv_at(loop, LOOP_CANDIDATES);
    struct epoch epoch = jheap_epoch(run);
    while (index >= items->size && candidates->size > 0) {
        struct value item = jlist_take(candidates);
        struct value scope = jscope_new(run, *jv_at(loop, LOOP_SCOPE));
        jscope_assign(run, scope, node->target, item);
        if (jv_truth(jinja_eval(run, scope, node->condition)))
            jlist_add(run, items, item);
        jheap_collect(run, &epoch);
    }
    return index < items->size;
}

static enum flow run_loop(struct run *run, struct value scope, const struct node *node,
                          struct value iterable, int64_t depth) {
    struct value loop = jv_record(run, KIND_LOOP, N_LOOP_FIELDS), name = jstr_own(run, "loop");
    *jv_at(loop, LOOP_NODE) = jv_node(node);
    *jv_at(loop, LOOP_SCOPE) = scope;
    *jv_at(loop, LOOP_DEPTH) = jv_int(depth);
    *jv_at(loop, LOOP_ITEMS) = *jv_at(loop, LOOP_CANDIDATES) = jv_empty(KIND_LIST);
    *jv_at(loop, node->condition ? LOOP_CANDIDATES : LOOP_ITEMS) = jv_iterate(run, iterable);

    /* Jinja2 runs `else` unless some iteration reached the end of the body. */
    bool reached_end = false;
    enum flow flow = FLOW_ON;
    struct epoch epoch = jheap_epoch(run);
    for (size_t i = 0; flow != FLOW_BREAK && has_item(run, loop, i); i++) {
        struct value inner = jscope_new(run, scope);
        run->line = node->line;
        *jv_at(loop, LOOP_INDEX) = jv_int((int64_t)i);
        jscope_set(run, inner, name, loop);
        jscope_assign(run, inner, node->target, *jv_at(*jv_at(loop, LOOP_ITEMS), i));
        flow = jinja_exec(run, inner, node->body);
        reached_end |= flow == FLOW_ON;
        jheap_collect(run, &epoch);
    }
    if (reached_end || !node->otherwise)
        return FLOW_ON;
    return jinja_exec(run, jscope_new(run, scope), node->otherwise);
}

enum flow jloop_exec(struct run *run, struct value scope, const struct node *node) {
    return run_loop(run, scope, node, jinja_eval(run, scope, node->subject), 0);
}

struct value jloop_recurse(struct run *run, struct value loop, struct arguments arguments) {
    const struct node *node = jv_at(loop, LOOP_NODE)->node;
    if (!node->is_recursive || arguments.positional.size != 1)
        jinja_fail(run, "loop() takes one argument, in a loop that is marked 'recursive'");
    struct value outer_output = jinja_begin_capture(run);
    run_loop(run, *jv_at(loop, LOOP_SCOPE), node, *jv_at(arguments.positional, 0),
             jv_at(loop, LOOP_DEPTH)->integer + 1);
    return jinja_end_capture(run, outer_output);
}

/* ---- The `loop` variable ---- */

static int64_t count_items(struct run *run, struct value loop) {
    has_item(run, loop, SIZE_MAX);
    return jv_at(loop, LOOP_ITEMS)->size;
}

static struct value get_index(struct run *run, struct value loop, int offset) {
    (void)run;
    return jv_int((int64_t)loop_index(loop) + offset);
}

static struct value get_reverse_index(struct run *run, struct value loop, int offset) {
    return jv_int(count_items(run, loop) - 1 - (int64_t)loop_index(loop) + offset);
}

static struct value get_length(struct run *run, struct value loop, int offset) {
    return jv_int(count_items(run, loop) + offset);
}

static struct value get_depth(struct run *run, struct value loop, int offset) {
    (void)run;
    return jv_int(jv_at(loop, LOOP_DEPTH)->integer + offset);
}

static bool has_neighbour(struct run *run, struct value loop, int offset) {
    int64_t index = (int64_t)loop_index(loop) + offset;
    return index >= 0 && has_item(run, loop, (size_t)index);
}

static struct value get_is_end(struct run *run, struct value loop, int offset) {
    return jv_bool(!has_neighbour(run, loop, offset));
}

static struct value get_neighbour(struct run *run, struct value loop, int offset) {
    if (!has_neighbour(run, loop, offset))
        return jv_empty(KIND_UNDEFINED);
    return *jv_at(*jv_at(loop, LOOP_ITEMS), (size_t)((int64_t)loop_index(loop) + offset));
}

struct value jloop_attribute(struct run *run, struct value loop, struct value name) {
    static const struct {
        const char *name;
        struct value (*get)(struct run *run, struct value loop, int offset);
        int offset;
    } attributes[] = {
        {"index0", get_index, 0},
        {"index", get_index, 1},
        {"first", get_is_end, -1},
        {"last", get_is_end, 1},
        {"previtem", get_neighbour, -1},
        {"nextitem", get_neighbour, 1},
        {"length", get_length, 0},
        {"revindex0", get_reverse_index, 0},
        {"revindex", get_reverse_index, 1},
        {"depth0", get_depth, 0},
        {"depth", get_depth, 1},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (jstr_is(name, attributes[i].name))
            return attributes[i].get(run, loop, attributes[i].offset);
    return jv_empty(KIND_ABSENT);
}

BUILTIN(loop_cycle) {
    struct value choices = call->rest.positional;
    if (choices.size == 0)
        jinja_fail(run, "loop.cycle() needs something to cycle through");
    return *jv_at(choices, loop_index(call->self) % choices.size);
}

BUILTIN(loop_changed) {
    struct value *last = jv_at(call->self, LOOP_LAST_CHANGED);
    bool has_changed = !jv_equal(run, *last, call->rest.positional);
    *last = call->rest.positional;
    return jv_bool(has_changed);
}

const struct builtin jinja_loop_methods[] = {
    {"cycle", loop_cycle, "*"},
    {"changed", loop_changed, "*"},
    {0},
};
