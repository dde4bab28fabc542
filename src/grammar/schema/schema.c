#include "grammar/schema/schema.h"

#include "base/buf.h"
#include "base/json.h"
#include "grammar/schema/bare.h"
#include "grammar/schema/members.h"
#include "grammar/schema/satisfy.h"
#include "grammar/schema/validate.h"
#include "grammar/source.h"
#include "grammar/spelling.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_INDENT = 20
};

json_t *schema_parse_json(struct draft *draft, const char *text) {
    struct source source = source_open(draft, (struct span){text, strlen(text)});
    source_take(&source, "\xef\xbb\xbf");
    json_t *json;
    if (json_parse_wide(source.at, (size_t)(source.end - source.at), "it", JSON_WIDE_AS_DIGITS,
                        &json, &draft->failure) == ISOTILE_OK)
        return draft_keep(draft, json);
    if (draft->failure.status == ISOTILE_ERR_FORMAT)
        draft->failure.status = ISOTILE_ERR_INVALID;
    draft_throw(draft);
}

/* White space stands only where a formatter would put it. */
struct schema *schema_open(struct draft *draft, const json_t *json, bool is_lenient) {
    struct schema *schema = DRAFT_NEW(draft, struct schema);
    *schema = (struct schema){draft, .is_lenient = is_lenient};
    document_init(&schema->document, draft, json);
    schema->focus = schema->document.root;
    struct expr *indent = expr_repeat(draft, expr_ascii(draft, "  \t\t"), 0, MOST_INDENT);
    schema->gap = expr_optional(draft, CHOICE(draft, expr_text(draft, " "),
                                              SEQUENCE(draft, expr_text(draft, "\n"), indent)));
    schema->comma = SEQUENCE(draft, expr_text(draft, ","), schema->gap);
    return schema;
}

static struct clause *of_types(struct schema *schema, struct clause *clause, unsigned types) {
    if (types == TYPE_ANY)
        return clause;
    struct place *place = DRAFT_NEW(schema->draft, struct place);
    *place = (struct place){json_true(), .base = ""};
    subschema_at(schema, place)->limits.types = types;
    return clause_and(schema, clause, clause_at(schema, place));
}

/* The limits on work are met far below, where no place is known. */
static void run_in_focus(struct schema *schema, void (*work)(void *context), void *context) {
    if (draft_try(schema->draft, work, context) == ISOTILE_OK)
        return;
    isotile_error *failure = &schema->draft->failure;
    if (str_starts_with(failure->message, "too large"))
        error_prefix(failure, "at %s", document_pointer(schema->focus).text);
    draft_throw(schema->draft);
}

struct rooting {
    struct schema *schema;
    unsigned types;
    struct clause *root;
};

static void find_root(void *context) {
    struct rooting *rooting = context;
    struct schema *schema = rooting->schema;
    rooting->root = of_types(schema, clause_at(schema, schema->document.root), rooting->types);
    if (satisfying_types(schema, rooting->root, SURELY))
        return;
    struct refutation why = rooting->root->verdicts[SURELY].refutation;
    draft_fail(schema->draft, ISOTILE_ERR_INVALID, "unsatisfiable at %s: %s%s%s%s",
               document_pointer(why.place).text, why.reason,
               why.other ? document_pointer(why.other).text : "",
               why.alternatives ? ", and no other branch has a value at " : "",
               why.alternatives ? document_pointer(why.alternatives).text : "");
}

struct clause *schema_root(struct schema *schema, unsigned types) {
    struct rooting rooting = {schema, types};
    run_in_focus(schema, find_root, &rooting);
    return rooting.root;
}

const char *schema_excuse(struct schema *schema) {
    if (!schema->endless)
        return "unsatisfiable at #: no value that this model can write fits it";
    return draft_format(
        schema->draft,
        "unsatisfiable at %s: through `$ref`, each value has to hold another one without end",
        document_pointer(schema->endless).text);
}

struct expr *schema_values(struct schema *schema, struct clause *clause, unsigned types) {
    clause = of_types(schema, clause, types);
    if (!clause->rule) {
        clause->rule = expr_rule(schema->draft, NULL);
        LIST_PUSH(schema->draft, schema->unwritten, clause);
    }
    return clause->rule;
}

/* ---- Values that the schema lists ---- */

static struct span scalar_text(struct draft *draft, const json_t *value) {
    const char *text = json_is_null(value) ? "null" : json_is_true(value) ? "true" : "false";
    if (decimal_is_number(value)) {
        struct decimal number = decimal_of_json(draft, value);
        text = json_wide_digits(value) ? json_wide_digits(value) : decimal_text(draft, &number);
    } else if (json_is_string(value)) {
        return spell_json_string(
            draft, (struct span){json_string_value(value), json_string_length(value)});
    }
    return (struct span){text, strlen(text)};
}

static struct expr *after_colon(struct draft *draft, struct expr *value) {
    return SEQUENCE(draft, expr_optional(draft, expr_text(draft, " ")), value);
}

static struct expr *constant_key(struct schema *schema, const char *key) {
    struct span text = {key, strlen(key)};
    return schema->bare ? bare_key(schema, text)
                        : expr_span(schema->draft, spell_json_string(schema->draft, text));
}

static bool is_bare_string(const struct schema *schema, const json_t *value) {
    return schema->bare && json_is_string(value) && !decimal_is_number(value);
}

static struct expr *constant(struct schema *schema, const json_t *value) {
    struct draft *draft = schema->draft;
    if (is_bare_string(schema, value))
        return bare_quoted(schema,
                           (struct span){json_string_value(value), json_string_length(value)});
    if (!json_is_array(value) && !json_is_object(value))
        return expr_span(draft, scalar_text(draft, value));
    expr_list items = {0};
    LIST_PUSH(draft, items, expr_text(draft, json_is_array(value) ? "[" : "{"));
    for (size_t i = 0; i < json_array_size(value); i++)
        LIST_PUSH(draft, items,
                  SEQUENCE(draft, i ? schema->comma : schema->gap,
                           constant(schema, json_array_get(value, i))));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        LIST_PUSH(draft, items,
                  SEQUENCE(draft, items.n > 1 ? schema->comma : schema->gap,
                           constant_key(schema, key), expr_text(draft, ":"),
                           after_colon(draft, constant(schema, member))));
    if (items.n > 1)
        LIST_PUSH(draft, items, schema->gap);
    LIST_PUSH(draft, items, expr_text(draft, json_is_array(value) ? "]" : "}"));
    return expr_join(draft, EXPR_SEQUENCE, items.items, items.n);
}

static void add_listed(struct schema *schema, struct clause *clause, span_list *words,
                       expr_list *ways) {
    for (size_t i = 0; i < clause_n_listed(clause); i++) {
        const json_t *value = clause_listed(clause, i);
        if (!validate_listed(schema, clause, i, SURELY))
            continue;
        if (json_is_array(value) || json_is_object(value) || is_bare_string(schema, value))
            LIST_PUSH(schema->draft, *ways, constant(schema, value));
        else
            LIST_PUSH(schema->draft, *words, scalar_text(schema->draft, value));
    }
}

/* ---- Values by their type ---- */

static const char *bound_name(struct draft *draft, const struct bound *bound) {
    return bound->is_set ? draft_format(draft, "%d%s", bound->is_exclusive,
                                        decimal_text(draft, &bound->value))
                         : "";
}

struct numbers {
    struct draft *draft;
    struct number_range range;
    bool is_integer;
    struct expr *expr;
};

static void write_numbers(void *context) {
    struct numbers *numbers = context;
    numbers->expr = expr_rule(numbers->draft,
                              number_expr(numbers->draft, &numbers->range, numbers->is_integer));
}

static struct expr *number(struct schema *schema, const struct clause *clause, bool is_integer) {
    struct draft *draft = schema->draft;
    struct numbers numbers = {draft, clause->limits.numbers, is_integer};
    const char *name = draft_format(draft, "%d %d %s %s %" PRIu64, schema->is_lenient, is_integer,
                                    bound_name(draft, &numbers.range.low),
                                    bound_name(draft, &numbers.range.high), numbers.range.multiple);
    void **known = memo_at(draft, &schema->draft->numbers, name, strlen(name));
    if (!*known &&
        !schema_attempt(schema, clause->place, numbers.range.multiple ? "multipleOf" : "minimum",
                        write_numbers, &numbers)) {
        numbers.range.multiple = 0;
        write_numbers(&numbers);
    }
    return *known = *known ? *known : numbers.expr;
}

static struct expr *string(struct schema *schema, struct clause *clause) {
    struct draft *draft = schema->draft;
    const struct strings *strings = clause_strings(schema, clause, SURELY);
    void **known = memo_at(draft, &schema->draft->strings, strings, sizeof *strings);
    if (*known)
        return *known;
    struct expr *quote = expr_text(draft, "\"");
    struct expr *text = dfa_is_anything(strings->dfa)
                            ? expr_repeat(draft, expr_chars(draft, charset_all, SPELLING_JSON),
                                          strings->length.low, strings->length.high)
                            : dfa_expr(draft, strings->dfa, SPELLING_JSON, strings->length.high);
    return *known = expr_called_rule(draft, SEQUENCE(draft, quote, text, quote));
}

/* A rule for what follows each of the first items, from the last to the first. */
static struct expr *array(struct schema *schema, const struct clause *clause) {
    struct draft *draft = schema->draft;
    struct count_range count = clause->limits.n_items;
    if (count.high == 0)
        return expr_text(draft, "[]");
    uint32_t n_first = (uint32_t)min_size(max_size(1, clause_n_first_items(clause)), count.high);
    struct expr *end = SEQUENCE(draft, schema->gap, expr_text(draft, "]")), *rest = end;
    if (n_first < count.high) {
        struct expr *item =
            schema_values(schema, clause_of_item(schema, clause, n_first), TYPE_ANY);
        rest = SEQUENCE(draft,
                        expr_repeat(draft, SEQUENCE(draft, schema->comma, item),
                                    count.low - (uint32_t)min_size(count.low, n_first),
                                    count.high == UNBOUNDED ? UNBOUNDED : count.high - n_first),
                        end);
    }
    for (uint32_t i = n_first; i-- > 0;) {
        struct expr *item = schema_values(schema, clause_of_item(schema, clause, i), TYPE_ANY);
        rest = SEQUENCE(draft, i ? schema->comma : schema->gap, item, rest);
        rest = expr_rule(
            draft, i >= count.low ? CHOICE(draft, rest, i ? end : expr_text(draft, "]")) : rest);
    }
    return SEQUENCE(draft, expr_text(draft, "["), rest);
}

static struct expr *member_value(void *schema, const char *key UNUSED, struct clause *clause) {
    return after_colon(((struct schema *)schema)->draft, schema_values(schema, clause, TYPE_ANY));
}

static struct expr *object(struct schema *schema, struct clause *clause) {
    struct draft *draft = schema->draft;
    struct expr *brace = expr_text(draft, "}");
    struct member_syntax syntax = {.before_first = schema->gap,
                                   .between = schema->comma,
                                   .end = SEQUENCE(draft, schema->gap, brace),
                                   .end_if_empty = brace,
                                   .before_key = "\"",
                                   .after_key = "\":",
                                   .spelling = SPELLING_JSON,
                                   .keys = dfa_anything,
                                   .value = member_value,
                                   .context = schema};
    if (schema->bare) {
        syntax.before_key = "";
        syntax.after_key = ":";
        syntax.spelling = SPELLING_UTF8;
        syntax.keys = schema->bare->keys;
        syntax.quoted_key = bare_quoted;
        syntax.may_be_sorted = true;
    }
    return SEQUENCE(draft, expr_text(draft, "{"), members_expr(schema, clause, &syntax));
}

static void add_by_type(struct schema *schema, struct clause *clause, span_list *words,
                        expr_list *ways) {
    struct draft *draft = schema->draft;
    const json_t *few[] = {json_null(), json_true(), json_false()};
    unsigned types = writable_types(schema, clause);
    for (size_t i = 0; i < COUNT_OF(few); i++)
        if (validate(schema, clause, few[i], SURELY))
            LIST_PUSH(draft, *words, scalar_text(draft, few[i]));
    if (types & TYPE_NUMBER)
        LIST_PUSH(draft, *ways, number(schema, clause, !(types & TYPE_FRACTION)));
    if (types & TYPE_STRING)
        LIST_PUSH(draft, *ways, (schema->bare ? bare_strings : string)(schema, clause));
    if (types & TYPE_ARRAY)
        LIST_PUSH(draft, *ways, array(schema, clause));
    if (types & TYPE_OBJECT)
        LIST_PUSH(draft, *ways, object(schema, clause));
}

static struct expr *write_clause(struct schema *schema, struct clause *clause) {
    clause_list cases = clause_cases(schema, clause);
    span_list words = {0};
    expr_list ways = {0};
    for (size_t i = 0; i < cases.n; i++) {
        if (cases.items[i]->listing)
            add_listed(schema, cases.items[i], &words, &ways);
        else if (clause->is_plain)
            add_by_type(schema, clause, &words, &ways);
        else
            LIST_PUSH(schema->draft, ways, schema_values(schema, cases.items[i], TYPE_ANY));
    }
    LIST_PUSH(schema->draft, ways, expr_words(schema->draft, words));
    return expr_join(schema->draft, EXPR_CHOICE, ways.items, ways.n);
}

static void write_all(void *context) {
    struct schema *schema = context;
    for (size_t i = 0; i < schema->unwritten.n; i++) {
        struct clause *clause = schema->unwritten.items[i];
        schema->focus = clause->place;
        clause->rule->body = write_clause(schema, clause);
    }
    schema->unwritten.n = 0;
}

void schema_finish(struct schema *schema) {
    run_in_focus(schema, write_all, schema);
}
