#include "grammar/schema/keys.h"

#include "base/json.h"
#include "base/utf8.h"
#include "grammar/regex.h"
#include "grammar/schema/satisfy.h"
#include "grammar/schema/validate.h"

#include <string.h>

enum {
    MOST_NAME_BYTES = DFA_MAX_STATES / 2
};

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
        for (size_t j = 0; j < json_array_size(required); j++) {
            const json_t *name = json_array_get(required, j);
            draft_spend(census->schema->draft, 8 + json_string_length(name) / 4);
            if (json_object_set(census->required, json_string_value(name), json_true()) != 0)
                draft_fail_for_memory(census->schema->draft);
        }
    }
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct place *properties = clause->parts.items[i]->properties;
        json_object_foreach (properties ? (json_t *)properties->json : NULL, key, value)
            add_named(census, key);
    }
    json_object_foreach (census->required, key, value)
        add_named(census, key);
}

struct key_texts {
    struct draft *draft;
    const struct strings *strings;
    struct dfa dfa;
};

static void narrow_keys(void *context) {
    struct key_texts *keys = context;
    keys->dfa = dfa_with_length(keys->draft, keys->dfa, keys->strings->length.low,
                                keys->strings->length.high);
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
        struct key_texts keys = {draft, strings, strings->dfa};
        schema_attempt(schema, one->place,
                       strings->length.high == UNBOUNDED ? "minLength" : "maxLength", narrow_keys,
                       &keys);
        allowed = dfa_combine(draft, allowed, DFA_OR, keys.dfa);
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

/* If the names are too many for an automaton, a long one takes all keys that begin as it does. */
static struct dfa taken_keys(struct draft *draft, span_list names) {
    size_t n_bytes = 0;
    for (size_t i = 0; i < names.n; i++)
        n_bytes += names.items[i].n_bytes;
    size_t longest = n_bytes > MOST_NAME_BYTES ? max_size(4, MOST_NAME_BYTES / names.n) : n_bytes;
    struct expr *rest = expr_any_text(draft);
    expr_list ways = {0};
    for (size_t i = 0; i < names.n; i++) {
        struct span name = names.items[i];
        size_t n_kept = utf8_valid_length(name.bytes, min_size(name.n_bytes, longest));
        struct expr *start = regex_literal(draft, (struct span){name.bytes, n_kept});
        LIST_PUSH(draft, ways, n_kept < name.n_bytes ? SEQUENCE(draft, start, rest) : start);
    }
    return dfa_of_expr(draft, expr_join(draft, EXPR_CHOICE, ways.items, ways.n), DFA_WHOLE);
}

/* Whether the schema seems to list all members, though it does not forbid others. An empty list
 * within the arguments is how people write a free object. */
static bool seems_closed(const struct schema *schema, const struct clause *clause) {
    bool has_list = false;
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        if (part->other_members || part->keys || part->patterned.n > 0)
            return false;
        has_list |= part->properties && (json_object_size(part->properties->json) > 0 ||
                                         part->place == schema->document.root);
    }
    return has_list && clause->limits.n_members.low == 0;
}

struct roster roster_of(struct schema *schema, struct clause *clause, struct dfa writable) {
    struct draft *draft = schema->draft;
    struct census census = {schema, clause, clause_of_keys(schema, clause),
                            .required = draft_keep(draft, json_object())};
    add_all_named(&census);
    if (schema->is_of_arguments && seems_closed(schema, clause))
        return census.roster;
    member_class_list classes = {0};
    add_class(schema, &classes, dfa_combine(draft, writable, DFA_AND, allowed_keys(&census)),
              clause_at(schema, NULL), NULL);
    for (size_t i = 0; i < clause->parts.n; i++) {
        member_class_list before = classes;
        classes = (member_class_list){0};
        for (size_t j = 0; j < before.n; j++)
            split_class(schema, before.items[j], clause->parts.items[i], &classes);
    }
    struct dfa named = classes.n ? taken_keys(draft, census.names) : (struct dfa){0};
    for (size_t i = 0; i < classes.n; i++)
        add_class(schema, &census.roster.others,
                  dfa_combine(draft, classes.items[i].keys, DFA_MINUS, named),
                  classes.items[i].clause, NULL);
    return census.roster;
}

size_t roster_n_possible(struct schema *schema, const struct roster *roster) {
    size_t n = 0;
    for (size_t i = 0; i < roster->named.n; i++)
        n += satisfying_types(schema, roster->named.items[i].clause, SURELY) != 0;
    return n;
}
