#include "grammar/schema/bare.h"

#include "grammar/schema/schema.h"

#include <string.h>

/* A bare key ends at a colon, and must not begin as an object's end, a quote or JSON's key does. */
void schema_write_bare(struct schema *schema, const char *quote_text, struct expr *quote) {
    struct draft *draft = schema->draft;
    schema->bare = DRAFT_NEW(draft, struct bare_notation);
    *schema->bare =
        (struct bare_notation){quote_text, quote, dfa_avoiding(draft, &quote_text, 1),
                               dfa_of_regex(draft, "[^:<}\"\\0-\\x20][^:\\0-\\x1f]*", DFA_WHOLE)};
}

struct expr *bare_quoted(struct schema *schema, struct span text) {
    const struct bare_notation *bare = schema->bare;
    if (memmem(text.bytes, text.n_bytes, bare->quote_text, strlen(bare->quote_text)))
        return expr_nothing(schema->draft);
    return SEQUENCE(schema->draft, bare->quote, expr_span(schema->draft, text), bare->quote);
}

struct expr *bare_key(struct schema *schema, struct span key) {
    return dfa_accepts(schema->bare->keys, key) ? expr_span(schema->draft, key)
                                                : bare_quoted(schema, key);
}

struct writing {
    struct schema *schema;
    struct strings strings;
    struct expr *expr;
};

static void write_strings(void *context) {
    struct writing *writing = context;
    struct draft *draft = writing->schema->draft;
    const struct bare_notation *bare = writing->schema->bare;
    struct count_range length = writing->strings.length;
    struct dfa dfa =
        dfa_with_length(draft, dfa_combine(draft, writing->strings.dfa, DFA_AND, bare->strings),
                        length.low, UNBOUNDED);
    writing->expr = expr_called_rule(
        draft, SEQUENCE(draft, bare->quote, dfa_expr(draft, dfa, SPELLING_UTF8, length.high),
                        bare->quote));
}

struct expr *bare_strings(struct schema *schema, struct clause *clause) {
    struct writing writing = {schema, *clause_strings(schema, clause, SURELY)};
    struct count_range length = writing.strings.length;
    uintptr_t key[] = {(uintptr_t)writing.strings.dfa.states, length.low, length.high,
                       schema->is_lenient};
    void **known = memo_at(schema->draft, &schema->draft->strings, key, sizeof key);
    if (!*known && !schema_attempt(schema, clause->place, length.low ? "minLength" : "pattern",
                                   write_strings, &writing)) {
        writing.strings = (struct strings){dfa_anything, {0, length.high}};
        write_strings(&writing);
    }
    return *known = *known ? *known : writing.expr;
}
