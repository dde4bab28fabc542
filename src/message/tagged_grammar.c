#include "grammar/schema/members.h"
#include "grammar/schema/satisfy.h"
#include "grammar/schema/validate.h"
#include "message/call_format.h"
#include "message/tagged.h"

struct parameter {
    const char *key; /* NULL for those that the schema does not name */
    struct clause *clause;
    struct expr *rule;
};

struct tagging {
    struct schema *schema;
    LIST_OF(struct parameter) parameters;
    json_t *types; /* of each named key, and under "", which is no key, of the others */
    struct dfa strings[TYPE_ANY + 1]; /* that can be written beside values of these types */
};

static unsigned types_of(const struct tagging *tagging, const char *key) {
    return (unsigned)json_integer_value(json_object_get(tagging->types, key ? key : ""));
}

static void add_types(struct tagging *tagging, const char *key, unsigned types) {
    if (json_object_set_new(tagging->types, key ? key : "",
                            json_integer(types_of(tagging, key) | types)) != 0)
        draft_fail_for_memory(tagging->schema->draft);
}

static struct expr *line_breaks(struct draft *draft) {
    return expr_repeat(draft, expr_text(draft, "\n"), 0, MOST_PATTERN_SPACES);
}

static struct expr *note_parameter(void *context, const char *key, struct clause *clause) {
    struct tagging *tagging = context;
    struct draft *draft = tagging->schema->draft;
    struct expr *rule = expr_rule(draft, NULL);
    LIST_PUSH(draft, tagging->parameters, {key, clause, rule});
    add_types(tagging, key, satisfying_types(tagging->schema, clause, SURELY));
    return SEQUENCE(draft, rule, expr_text(draft, PARAMETER_CLOSER), line_breaks(draft));
}

static struct dfa writable_strings(struct tagging *tagging, unsigned types) {
    static const struct {
        unsigned types;
        const char *pattern;
    } looks[] = {{TYPE_NULL, "null"},
                 {TYPE_BOOLEAN, "true|false"},
                 {TYPE_NUMBER, "-?(0|[1-9]\\d*)(\\.\\d+)?([eE][+-]?\\d+)?"},
                 {TYPE_ARRAY, "\\[[^]*"},
                 {TYPE_OBJECT, "\\{[^]*"}};
    struct draft *draft = tagging->schema->draft;
    struct dfa *strings = &tagging->strings[types];
    if (strings->n_states > 0)
        return *strings;
    *strings = dfa_avoiding(draft, (const char *[]){PARAMETER_CLOSER}, 1);
    for (size_t i = 0; i < COUNT_OF(looks); i++)
        if (types & looks[i].types)
            *strings = dfa_combine(draft, *strings, DFA_MINUS,
                                   dfa_of_regex(draft, looks[i].pattern, DFA_WHOLE));
    return *strings;
}

static struct expr *on_own_line(struct draft *draft, struct expr *value) {
    return SEQUENCE(draft, value, expr_text(draft, "\n"));
}

static struct expr *listed_strings(struct schema *schema, struct clause *clause,
                                   struct dfa writable) {
    span_list words = {0};
    for (size_t i = 0; i < clause_n_listed(clause); i++) {
        const json_t *value = clause_listed(clause, i);
        struct span word = {json_string_value(value), json_string_length(value)};
        if (value_type(schema->draft, value) == TYPE_STRING && dfa_accepts(writable, word) &&
            validate_listed(schema, clause, i, SURELY))
            LIST_PUSH(schema->draft, words, word);
    }
    return on_own_line(schema->draft, expr_words(schema->draft, words));
}

struct bare_strings {
    struct tagging *tagging;
    struct strings strings;
    unsigned types;
    struct expr *expr;
};

/* Models do leave out the line break after a string, and would then be caught within it. */
static void write_strings(void *context) {
    struct bare_strings *bare = context;
    struct draft *draft = bare->tagging->schema->draft;
    struct count_range length = bare->strings.length;
    struct dfa dfa = dfa_combine(draft, bare->strings.dfa, DFA_AND,
                                 writable_strings(bare->tagging, bare->types));
    dfa = dfa_with_length(draft, dfa, length.low, UNBOUNDED);
    struct dfa unended =
        dfa_combine(draft, dfa, DFA_MINUS, dfa_of_regex(draft, "\\n$", DFA_ANYWHERE));
    bare->expr = CHOICE(draft, on_own_line(draft, dfa_expr(draft, dfa, SPELLING_UTF8, length.high)),
                        dfa_expr(draft, unended, SPELLING_UTF8, length.high));
}

static struct expr *bare_strings(struct tagging *tagging, struct clause *clause, unsigned types) {
    struct schema *schema = tagging->schema;
    if (!(writable_types(schema, clause) & TYPE_STRING))
        return expr_nothing(schema->draft);
    struct bare_strings bare = {tagging, *clause_strings(schema, clause, SURELY), types};
    uintptr_t key[] = {(uintptr_t)bare.strings.dfa.states, bare.strings.length.low,
                       bare.strings.length.high, types, schema->is_lenient};
    void **known = memo_at(schema->draft, &schema->draft->strings, key, sizeof key);
    if (!*known &&
        !schema_attempt(schema, clause->place, bare.strings.length.low ? "minLength" : "pattern",
                        write_strings, &bare)) {
        bare.strings = (struct strings){dfa_anything, {0, bare.strings.length.high}};
        write_strings(&bare);
    }
    return *known = *known ? *known : bare.expr;
}

static struct expr *value_expr(struct tagging *tagging, struct clause *clause, unsigned types) {
    struct schema *schema = tagging->schema;
    clause_list cases = clause_cases(schema, clause);
    expr_list ways = {0};
    LIST_PUSH(schema->draft, ways,
              on_own_line(schema->draft, schema_values(schema, clause, TYPE_ANY & ~TYPE_STRING)));
    for (size_t i = 0; i < cases.n && (types & TYPE_STRING); i++)
        LIST_PUSH(schema->draft, ways,
                  cases.items[i]->listing
                      ? listed_strings(schema, cases.items[i], writable_strings(tagging, types))
                      : bare_strings(tagging, cases.items[i], types));
    return expr_join(schema->draft, EXPR_CHOICE, ways.items, ways.n);
}

/* In a union of objects, a key that one names can be an unnamed one of another. */
static void share_types(struct tagging *tagging) {
    for (size_t i = 0; i < tagging->parameters.n && types_of(tagging, NULL); i++)
        add_types(tagging, NULL, types_of(tagging, tagging->parameters.items[i].key));
    for (size_t i = 0; i < tagging->parameters.n; i++)
        add_types(tagging, tagging->parameters.items[i].key, types_of(tagging, NULL));
}

struct expr *tagged_expr(struct schema *schema, struct clause *arguments, json_t *types) {
    struct draft *draft = schema->draft;
    struct tagging tagging = {schema, .types = types};
    struct expr *empty = expr_empty(draft);
    struct member_syntax syntax = {empty,
                                   empty,
                                   empty,
                                   empty,
                                   PARAMETER_OPENER,
                                   ">\n",
                                   SPELLING_UTF8,
                                   dfa_of_regex(draft, "[^<>\\0-\\x1f]+", DFA_WHOLE),
                                   note_parameter,
                                   &tagging};
    clause_list cases = clause_cases(schema, arguments);
    expr_list ways = {0};
    for (size_t i = 0; i < cases.n; i++) {
        if (cases.items[i]->listing)
            schema_refuse(schema, cases.items[i]->listing->place,
                          cases.items[i]->listing->constant ? "const" : "enum",
                          "in this model's format of calls, give it for each member");
        if (writable_types(schema, cases.items[i]) & TYPE_OBJECT)
            LIST_PUSH(draft, ways, members_expr(schema, cases.items[i], &syntax));
    }
    if (cases.n > 1)
        share_types(&tagging);
    for (size_t i = 0; i < tagging.parameters.n; i++) {
        const struct parameter *parameter = &tagging.parameters.items[i];
        parameter->rule->body =
            value_expr(&tagging, parameter->clause, types_of(&tagging, parameter->key));
    }
    return expr_join(draft, EXPR_CHOICE, ways.items, ways.n);
}
