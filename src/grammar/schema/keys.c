#include "grammar/schema/keys.h"

#include "base/json.h"
#include "grammar/schema/satisfy.h"
#include "grammar/schema/validate.h"

#include <string.h>

struct census {
    struct schema *schema;
    struct clause *clause, *keys;
    struct roster roster;
    struct memo seen;
    span_list names;
    json_t *required;
};

static void add_named(struct census *census, const char *key) {
    struct schema *schema = census->schema;
    struct span name = {key, strlen(key)};
    void **seen = memo_at(schema->draft, &census->seen, name.bytes, name.n_bytes);
    if (*seen)
        return;
    *seen = census;
    LIST_PUSH(schema->draft, census->names, name);
    bool is_allowed =
        census->keys->facts.n == 0 ||
        validate(schema, census->keys, draft_keep(schema->draft, json_string(key)), SURELY);
    if (is_allowed)
        LIST_PUSH(schema->draft, census->roster.named,
                  {key, clause_of_member(schema, census->clause, key),
                   json_object_get(census->required, key) != NULL});
}

static void add_all_named(struct census *census) {
    const struct clause *clause = census->clause;
    const char *key;
    json_t *value;
    for (size_t i = 0; i < clause->parts.n; i++) {
        const json_t *required = clause->parts.items[i]->required;
        for (size_t j = 0; j < json_array_size(required); j++)
            if (json_object_set(census->required, json_string_value(json_array_get(required, j)),
                                json_true()) != 0)
                draft_fail(census->schema->draft, ISOTILE_ERR_MEMORY, "out of memory");
    }
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct place *properties = clause->parts.items[i]->properties;
        json_object_foreach (properties ? (json_t *)properties->json : NULL, key, value)
            add_named(census, key);
    }
    json_object_foreach (census->required, key, value)
        add_named(census, key);
}

/* Keys that `propertyNames` lists become named ones, so that none can come twice. */
static struct dfa allowed_keys(struct census *census) {
    struct schema *schema = census->schema;
    struct draft *draft = schema->draft;
    clause_list cases = clause_cases(schema, census->keys);
    struct dfa allowed = {0};
    for (size_t i = 0; i < cases.n; i++) {
        struct clause *one = cases.items[i];
        for (size_t j = 0; one->listing && j < clause_n_listed(one); j++)
            if (json_is_c_string(clause_listed(one, j)))
                add_named(census, json_string_value(clause_listed(one, j)));
        if (one->listing || !(writable_types(schema, one) & TYPE_STRING))
            continue;
        const struct strings *strings = clause_strings(schema, one, SURELY);
        allowed = dfa_combine(
            draft, allowed, DFA_OR,
            dfa_with_length(draft, strings->dfa, strings->length.low, strings->length.high));
    }
    return allowed;
}

static void add_class(struct schema *schema, member_class_list *classes, struct dfa keys,
                      const struct clause *clause, struct place *further) {
    struct clause *both = clause_and(schema, clause, clause_at(schema, further));
    if (keys.n_states > 0 && satisfying_types(schema, both, SURELY))
        LIST_PUSH(schema->draft, *classes, {keys, both});
}

/* Parts a class by which of a subschema's patterns its keys match. */
static void split_class(struct schema *schema, struct member_class whole,
                        const struct subschema *part, member_class_list *classes) {
    struct draft *draft = schema->draft;
    member_class_list matched = {0};
    for (size_t i = 0; i < part->patterned.n; i++) {
        struct keyed_pattern pattern = part->patterned.items[i];
        member_class_list before = matched;
        matched = (member_class_list){0};
        for (const struct member_class *one = before.items; one && one < before.items + before.n;
             one++) {
            add_class(schema, &matched, dfa_combine(draft, one->keys, DFA_AND, pattern.keys),
                      one->clause, pattern.schema);
            add_class(schema, &matched, dfa_combine(draft, one->keys, DFA_MINUS, pattern.keys),
                      one->clause, NULL);
        }
        add_class(schema, &matched, dfa_combine(draft, whole.keys, DFA_AND, pattern.keys),
                  whole.clause, pattern.schema);
        whole.keys = dfa_combine(draft, whole.keys, DFA_MINUS, pattern.keys);
    }
    for (size_t i = 0; i < matched.n; i++)
        LIST_PUSH(draft, *classes, matched.items[i]);
    add_class(schema, classes, whole.keys, whole.clause, part->other_members);
}

struct roster roster_of(struct schema *schema, struct clause *clause, struct dfa writable) {
    struct draft *draft = schema->draft;
    struct census census = {schema, clause, clause_of_keys(schema, clause),
                            .required = draft_keep(draft, json_object())};
    add_all_named(&census);
    member_class_list classes = {0};
    add_class(schema, &classes, dfa_combine(draft, writable, DFA_AND, allowed_keys(&census)),
              clause_at(schema, NULL), NULL);
    for (size_t i = 0; i < clause->parts.n; i++) {
        member_class_list before = classes;
        classes = (member_class_list){0};
        for (size_t j = 0; j < before.n; j++)
            split_class(schema, before.items[j], clause->parts.items[i], &classes);
    }
    struct dfa named = classes.n ? dfa_of_words(draft, census.names) : (struct dfa){0};
    for (size_t i = 0; i < classes.n; i++)
        add_class(schema, &census.roster.others,
                  dfa_combine(draft, classes.items[i].keys, DFA_MINUS, named),
                  classes.items[i].clause, NULL);
    return census.roster;
}
