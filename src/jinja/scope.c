#include "jinja/scope.h"

#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/str.h"

enum {
    SCOPE_PARENT,
    SCOPE_VARIABLES,
    N_SCOPE_FIELDS
};

struct value jscope_new(struct run *run, struct value parent) {
    struct value scope = jv_record(run, KIND_SCOPE, N_SCOPE_FIELDS);
    *jv_at(scope, SCOPE_PARENT) = parent;
    *jv_at(scope, SCOPE_VARIABLES) = jv_empty(KIND_DICT);
    return scope;
}

struct value jscope_root(struct run *run, struct value variables) {
    struct value scope = jscope_new(run, jv_empty(KIND_NONE));
    *jv_at(scope, SCOPE_VARIABLES) = variables;
    return scope;
}

struct value jscope_get(struct run *run, struct value scope, struct value name) {
    for (size_t n = 1; scope.kind == KIND_SCOPE; scope = *jv_at(scope, SCOPE_PARENT), n++) {
        jinja_spend(run, n % 8 == 0);
        const struct value *found = jdict_find(run, *jv_at(scope, SCOPE_VARIABLES), name);
        if (found)
            return *found;
    }
    const struct builtin *global = jinja_find_builtin(jinja_globals, name);
    return global ? (struct value){.kind = KIND_FUNCTION, .builtin = global}
                  : jv_recast(name, KIND_UNDEFINED, FLAVOUR_PLAIN);
}

void jscope_set(struct run *run, struct value scope, struct value name, struct value value) {
    jdict_set(run, jv_at(scope, SCOPE_VARIABLES), name, value);
}

static void unpack(struct run *run, struct value scope, const struct node *targets,
                   struct value value) {
    struct value items = jv_iterate(run, value);
    size_t n_targets = 0;
    for (const struct node *target = targets; target; target = target->next)
        n_targets++;
    if (n_targets != items.size)
        jinja_fail(run, "cannot unpack %u values into %zu names", items.size, n_targets);
    jinja_enter(run);
    for (size_t i = 0; targets; targets = targets->next)
        jscope_assign(run, scope, targets, *jv_at(items, i++));
    jinja_leave(run);
}

void jscope_assign(struct run *run, struct value scope, const struct node *target,
                   struct value value) {
    if (target->kind == NODE_NAME) {
        jscope_set(run, scope, target->value, value);
    } else if (target->kind == NODE_TUPLE) {
        unpack(run, scope, target->items, value);
    } else {
        struct value owner = jscope_get(run, scope, target->subject->value);
        if (owner.kind != KIND_NAMESPACE)
            jv_fail_type(run, "a namespace to assign to", owner);
        jdict_set(run, jv_at(owner, NAMESPACE_MEMBERS), target->value, value);
    }
}
