/* A rule ends where the next one's `name ::=` begins, so line breaks are free. That takes in all
 * that llama.cpp does, where they are allowed only in some places. */
#include "grammar/gbnf.h"

#include "base/ascii.h"
#include "base/utf8.h"
#include "grammar/source.h"

#include <string.h>

enum {
    MOST_STACKED_COUNTS = 4 /* as in x+?; each is a level of recursion, within each group */
};

struct named_rule {
    struct expr *rule;
    struct span first_use;
};

struct gbnf {
    struct source source;
    struct draft *draft;
    const struct trie *trie;
    struct memo names;
    LIST_OF(struct named_rule *) rules;
};

static void skip_space(struct source *source) {
    for (bool in_comment = false; source->at < source->end; source->at++) {
        char byte = *source->at;
        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        if (!in_comment && !ascii_is_space(byte))
            break;
    }
}

static bool take(struct source *source, const char *word) {
    skip_space(source);
    return source_take(source, word);
}

static bool is_name_byte(char byte) {
    return ascii_is_alnum(byte) || byte == '-' || byte == '_';
}

static struct span read_name(struct source *source) {
    const char *start = source->at;
    while (source->at < source->end && is_name_byte(*source->at))
        source->at++;
    return (struct span){start, (size_t)(source->at - start)};
}

static struct expr *rule_named(struct gbnf *gbnf, struct span name) {
    void **known = memo_at(gbnf->draft, &gbnf->names, name.bytes, name.n_bytes);
    if (!*known) {
        struct named_rule *named = *known = DRAFT_NEW(gbnf->draft, struct named_rule);
        *named = (struct named_rule){expr_rule(gbnf->draft, NULL), name};
        LIST_PUSH(gbnf->draft, gbnf->rules, named);
    }
    return ((struct named_rule *)*known)->rule;
}

/* One character of the literal or class that begins at `opening`. */
static uint32_t read_char(struct source *source, const char *opening) {
    const char *start = source->at;
    int32_t c = source_next(source), escaped = c == '\\' ? source_next(source) : 0;
    if (c == SOURCE_END || escaped == SOURCE_END)
        source_fail(source, opening, "this `%c` is never closed", *opening);
    if (c != '\\')
        return (uint32_t)c;
    if (escaped == 'x' || escaped == 'u' || escaped == 'U')
        return source_hex(source, escaped == 'x' ? 2 : escaped == 'u' ? 4 : 8);
    if (escaped == 't' || escaped == 'r' || escaped == 'n')
        return escaped == 't' ? '\t' : escaped == 'r' ? '\r' : '\n';
    if (escaped < ' ' || escaped > '~' || (is_name_byte((char)escaped) && escaped != '-'))
        source_fail(source, start,
                    "there is no such escape; there are \\t, \\r, \\n, \\xHH, \\uHHHH, \\UHHHHHHHH "
                    "and those of punctuation");
    return (uint32_t)escaped;
}

static struct expr *read_literal(struct gbnf *gbnf, const char *opening) {
    struct source *source = &gbnf->source;
    LIST_OF(char) bytes = {0};
    while (!source_take(source, "\"")) {
        const char *start = source->at;
        uint32_t c = read_char(source, opening);
        if (!charset_has_range(charset_all, c, c))
            source_fail(source, start, "U+%04X is no character", c);
        char encoded[4];
        for (size_t i = 0, n = utf8_encode((int32_t)c, encoded); i < n; i++)
            LIST_PUSH(gbnf->draft, bytes, encoded[i]);
    }
    return expr_span(gbnf->draft, (struct span){bytes.items, bytes.n});
}

static struct expr *read_class(struct gbnf *gbnf, const char *opening) {
    struct source *source = &gbnf->source;
    bool is_negated = source_take(source, "^");
    range_list ranges = {0};
    while (!source_take(source, "]")) {
        uint32_t first = read_char(source, opening), last = first;
        struct source ahead = *source;
        if (!source_take(&ahead, "-]") && source_take(source, "-"))
            last = read_char(source, opening);
        LIST_PUSH(gbnf->draft, ranges, {first, last});
    }
    struct charset set = charset_of(gbnf->draft, ranges.items, ranges.n);
    return expr_chars(gbnf->draft, is_negated ? charset_invert(gbnf->draft, set) : set,
                      SPELLING_UTF8);
}

/* <[123]> is a token by its id, and <think> one by its text. */
static struct expr *read_token(struct gbnf *gbnf, bool is_negated) {
    struct source *source = &gbnf->source;
    const char *opening = source->at - 1;
    const char *closing = memchr(opening, '>', (size_t)(source->end - opening));
    if (!closing)
        source_fail(source, opening, "this `<` is never closed; text belongs in double quotes");
    uint32_t token;
    if (!source_take(source, "[") || !source_count(source, &token) || !source_take(source, "]>"))
        token = (uint32_t)trie_find(gbnf->trie,
                                    (struct span){opening, (size_t)(closing + 1 - opening)});
    source->at = closing + 1;
    draft_spend(gbnf->draft, gbnf->trie->controls.n_ids);
    if (token >= gbnf->trie->no_token || !mask_has(gbnf->trie->usable, token))
        source_fail(source, opening,
                    "the model has no such token, other than to end a reply; text belongs in "
                    "double quotes");
    return expr_make(gbnf->draft, (struct expr){EXPR_TOKEN, is_negated, .low = token});
}

static struct expr *read_choice(struct gbnf *gbnf);

/* Returns NULL at the end of a sequence. */
static struct expr *read_atom(struct gbnf *gbnf) {
    struct source *source = &gbnf->source;
    skip_space(source);
    const char *start = source->at;
    if (source_take(source, "\""))
        return read_literal(gbnf, start);
    if (source_take(source, "["))
        return read_class(gbnf, start);
    if (source_take(source, "."))
        return expr_chars(gbnf->draft, charset_all, SPELLING_UTF8);
    if (source_take(source, "<") || source_take(source, "!<"))
        return read_token(gbnf, *start == '!');
    if (source_take(source, "(")) {
        source_nest(source);
        struct expr *inner = read_choice(gbnf);
        if (!take(source, ")"))
            source_fail(source, start, "this `(` is never closed");
        source->depth--;
        return inner;
    }
    struct span name = read_name(source);
    if (name.n_bytes > 0 && !take(source, "::="))
        return rule_named(gbnf, name);
    source->at = start;
    if (name.n_bytes == 0 && start < source->end && *start != '|' && *start != ')')
        source_fail(source, start,
                    "expected a rule's name, text in double quotes, a [class] or a (group)");
    return NULL;
}

static bool read_counts(struct source *source, uint32_t *low, uint32_t *high) {
    skip_space(source);
    const char *start = source->at;
    if (source_take(source, "*") || source_take(source, "+") || source_take(source, "?")) {
        *low = *start == '+';
        *high = *start == '?' ? 1 : UNBOUNDED;
        return true;
    }
    if (!source_take(source, "{"))
        return false;
    *low = 0;
    skip_space(source);
    bool has_count = source_count(source, low);
    *high = *low;
    if (take(source, ",")) {
        *high = UNBOUNDED;
        skip_space(source);
        has_count |= source_count(source, high);
    }
    if (!has_count || !take(source, "}"))
        source_fail(source, start, "expected counts such as {3}, {3,} or {3,5}");
    if (*low > *high)
        source_fail(source, start, "the first count is above the second");
    return true;
}

static struct expr *read_sequence(struct gbnf *gbnf) {
    expr_list items = {0};
    for (struct expr *item; (item = read_atom(gbnf));) {
        for (uint32_t n = 1, low, high; read_counts(&gbnf->source, &low, &high); n++) {
            if (n > MOST_STACKED_COUNTS)
                source_fail(&gbnf->source, gbnf->source.at - 1,
                            "more than %d counts follow one another", MOST_STACKED_COUNTS);
            item = expr_repeat(gbnf->draft, item, low, high);
        }
        LIST_PUSH(gbnf->draft, items, item);
    }
    return expr_join(gbnf->draft, EXPR_SEQUENCE, items.items, items.n);
}

static struct expr *read_choice(struct gbnf *gbnf) {
    expr_list items = {0};
    do
        LIST_PUSH(gbnf->draft, items, read_sequence(gbnf));
    while (take(&gbnf->source, "|"));
    return expr_join(gbnf->draft, EXPR_CHOICE, items.items, items.n);
}

struct expr *gbnf_parse(struct draft *draft, struct span text, const struct trie *trie) {
    struct gbnf gbnf = {source_open(draft, text), draft, trie};
    struct source *source = &gbnf.source;
    struct expr *root = rule_named(&gbnf, (struct span){"root", 4});
    source_take(source, "\xef\xbb\xbf");
    for (skip_space(source); source->at < source->end; skip_space(source)) {
        struct span name = read_name(source);
        if (name.n_bytes == 0 || !take(source, "::="))
            source_fail(source, name.bytes,
                        *name.bytes == ')' ? "this `)` closes nothing"
                                           : "expected a rule, as in: root ::= \"yes\" | \"no\"");
        struct expr *rule = rule_named(&gbnf, name);
        /* As in llama.cpp, a later rule replaces one of its name. */
        rule->body = read_choice(&gbnf);
    }
    if (!root->body)
        draft_fail(draft, ISOTILE_ERR_INVALID, "there is no rule named `root`, where it begins");
    for (size_t i = 0; i < gbnf.rules.n; i++) {
        struct span name = gbnf.rules.items[i]->first_use;
        if (!gbnf.rules.items[i]->rule->body)
            source_fail(source, name.bytes, "there is no rule named `%.*s`",
                        (int)min_size(name.n_bytes, 80), name.bytes);
    }
    return root;
}
