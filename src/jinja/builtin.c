#include "jinja/builtin.h"

#include "jinja/collection.h"
#include "jinja/str.h"

#include <string.h>

const struct builtin *jinja_find_builtin(const struct builtin *table, struct value name) {
    for (; name.size > 0 && table->name; table++)
        if (table->name[0] == jstr_text(name)[0] && jstr_is(name, table->name))
            return table;
    return NULL;
}

const struct builtin *jinja_find_filter(struct value name) {
    static const struct builtin *const tables[] = {jinja_value_filters, jinja_sequence_filters,
                                                   jinja_text_filters, jinja_layout_filters};
    const struct builtin *filter = NULL;
    for (size_t i = 0; !filter && i < COUNT_OF(tables); i++)
        filter = jinja_find_builtin(tables[i], name);
    return filter;
}

const struct builtin *jinja_require_builtin(struct run *run, const struct builtin *builtin,
                                            const char *sort, struct value name) {
    if (!builtin)
        jinja_fail(run, "there is no %s named '%.*s'", sort, JSTR_ARGS(name));
    return builtin;
}

int64_t jinja_integer_or(struct run *run, struct value argument, int64_t fallback) {
    return jv_is_given(argument) ? jv_integer(run, argument) : fallback;
}

static struct value find_named(struct value named, const char *name, size_t n_bytes) {
    for (size_t i = 0; i < jdict_size(named); i++) {
        struct value key = jdict_key(named, i);
        if (key.size == n_bytes && memcmp(jstr_text(key), name, n_bytes) == 0)
            return jdict_value(named, i);
    }
    return jv_empty(KIND_ABSENT);
}

struct value jinja_apply(struct run *run, const struct builtin *builtin, struct value self,
                         struct arguments arguments) {
    struct call call = {.self = self, .rest = arguments, .variant = builtin->variant};
    struct value *unused = &call.rest.positional;
    const char *parameter = builtin->parameters;
    size_t n_named = 0;
    for (struct value *arg = call.arg; *parameter && *parameter != '*'; arg++) {
        size_t n_bytes = strcspn(parameter, "? ");
        if (unused->size > 0) {
            *arg = jlist_take(unused);
        } else {
            jinja_spend(run, arguments.named.size / 16);
            *arg = find_named(arguments.named, parameter, n_bytes);
            n_named += arg->kind != KIND_ABSENT;
        }
        if (arg->kind == KIND_ABSENT && parameter[n_bytes] != '?')
            jinja_fail(run, "%s() needs the argument '%.*s'", builtin->name, (int)n_bytes,
                       parameter);
        parameter += n_bytes + strspn(parameter + n_bytes, "? ");
    }
    if (*parameter != '*' && (unused->size > 0 || n_named < jdict_size(arguments.named)))
        jinja_fail(run, "%s(%s) was given an argument that it does not take", builtin->name,
                   builtin->parameters);
    jinja_enter(run); /* map("map", "map", ...) recurses without the evaluator */
    struct value result = builtin->apply(run, &call);
    jinja_leave(run);
    return result;
}
