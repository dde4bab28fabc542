#include "grammar/regex.h"

#include "base/ascii.h"
#include "grammar/dfa.h"
#include "grammar/regex_class.h"

struct regex_flags {
    bool ignores_case, dot_takes_all;
};

struct regex {
    struct source source;
    struct draft *draft;
    struct regex_flags flags;
    size_t n_assertions;
};

static struct expr *one_of(struct regex *regex, struct charset set) {
    set = regex->flags.ignores_case ? charset_fold_case(regex->draft, set) : set;
    return expr_chars(regex->draft, set, SPELLING_UTF8);
}

static struct expr *assertion(struct regex *regex, enum expr_kind kind, bool is_negated,
                              struct expr *body) {
    regex->n_assertions++;
    return expr_make(regex->draft, (struct expr){kind, is_negated, .body = body});
}

static struct expr *read_choice(struct regex *regex);

/* Reads the letters of (?i) or (?i-s:...). Returns whether a group follows. */
static bool read_flags(struct regex *regex, const char *opening) {
    for (bool is_on = true;;) {
        int32_t c = source_next(&regex->source);
        if (c == ':' || c == ')')
            return c == ':';
        if (c == 'i')
            regex->flags.ignores_case = is_on;
        else if (c == 's')
            regex->flags.dot_takes_all = is_on;
        else if (c == '-')
            is_on = false;
        else if (c != 'u')
            source_fail(&regex->source, opening,
                        "this kind of group is not supported, and of flags only `i` and `s` are");
    }
}

static void pass_group_name(struct source *source, const char *opening) {
    const char *name = source->at;
    int32_t c;
    do
        c = source_next(source);
    while (c > 0x7f || c == '_' || c == '$' || ascii_is_alnum(c));
    if (c != '>' || *name == '>')
        source_fail(source, opening, "expected the group's name, as in (?<name>...)");
}

static struct expr *read_group(struct regex *regex, const char *opening) {
    struct source *source = &regex->source;
    struct regex_flags outer = regex->flags;
    if (source_take(source, "?<=") || source_take(source, "?<!"))
        source_fail(source, opening, "a lookbehind cannot be enforced");
    if (source_take(source, "?P="))
        source_fail(source, opening, "a backreference cannot be enforced");
    bool is_negated = source_take(source, "?!"), looks = is_negated || source_take(source, "?=");
    if (!looks && (source_take(source, "?<") || source_take(source, "?P<"))) {
        pass_group_name(source, opening);
    } else if (!looks && source_take(source, "?") && !read_flags(regex, opening)) {
        return expr_empty(regex->draft);
    }
    source_nest(source);
    struct expr *inner = read_choice(regex);
    if (!source_take(source, ")"))
        source_fail(source, opening, "this `(` is never closed");
    source->depth--;
    regex->flags = outer;
    return looks ? assertion(regex, EXPR_LOOKAHEAD, is_negated, inner) : inner;
}

/* A brace that begins no counts stands for itself. */
static bool read_counts(struct source *source, uint32_t *low, uint32_t *high) {
    const char *start = source->at;
    if (source_take(source, "*") || source_take(source, "+") || source_take(source, "?")) {
        *low = *start == '+';
        *high = *start == '?' ? 1 : UNBOUNDED;
        return true;
    }
    if (!source_take(source, "{"))
        return false;
    *low = 0;
    bool has_count = source_count(source, low), has_comma = source_take(source, ",");
    *high = has_comma ? UNBOUNDED : *low;
    has_count |= has_comma && source_count(source, high);
    if (!has_count || !source_take(source, "}")) {
        source->at = start;
        return false;
    }
    if (*low > *high)
        source_fail(source, start, "the first count is above the second");
    return true;
}

static struct expr *read_atom(struct regex *regex) {
    static const struct char_range line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
    struct source *source = &regex->source;
    struct draft *draft = regex->draft;
    const char *start = source->at;
    if (read_counts(source, &(uint32_t){0}, &(uint32_t){0}))
        source_fail(source, start, "there is nothing to repeat");
    if (source_take(source, "("))
        return read_group(regex, start);
    if (source_take(source, "^") || source_take(source, "\\A"))
        return assertion(regex, EXPR_START, false, NULL);
    if (source_take(source, "$") || source_take(source, "\\Z") || source_take(source, "\\z"))
        return assertion(regex, EXPR_END, false, NULL);
    if (source_take(source, "\\b") || source_take(source, "\\B"))
        return assertion(regex, EXPR_WORD_EDGE, start[1] == 'B', NULL);
    if (source_take(source, "["))
        return expr_chars(draft, regex_read_class(source, regex->flags.ignores_case),
                          SPELLING_UTF8);
    if (source_take(source, ".")) {
        struct charset left_out = {line_ends, regex->flags.dot_takes_all ? 0 : COUNT_OF(line_ends)};
        return expr_chars(draft, charset_invert(draft, left_out), SPELLING_UTF8);
    }
    uint32_t c = (uint32_t)source_next(source);
    return one_of(regex, c == '\\' ? regex_read_escape(source) : charset_range(draft, c, c));
}

static struct expr *read_sequence(struct regex *regex) {
    struct source *source = &regex->source;
    expr_list items = {0};
    while (source->at < source->end && *source->at != '|' && *source->at != ')') {
        struct expr *item = read_atom(regex);
        uint32_t low, high;
        if (read_counts(source, &low, &high)) {
            item = expr_repeat(regex->draft, item, low, high);
            if (source_peek(source) == '+')
                source_fail(source, source->at, "a possessive count is not supported");
            source_take(source, "?"); /* a lazy count matches the same texts */
        }
        LIST_PUSH(regex->draft, items, item);
    }
    return expr_join(regex->draft, EXPR_SEQUENCE, items.items, items.n);
}

static struct expr *read_choice(struct regex *regex) {
    expr_list items = {0};
    do
        LIST_PUSH(regex->draft, items, read_sequence(regex));
    while (source_take(&regex->source, "|"));
    return expr_join(regex->draft, EXPR_CHOICE, items.items, items.n);
}

static struct expr *read_whole(struct regex *regex) {
    struct expr *whole = read_choice(regex);
    if (regex->source.at < regex->source.end)
        source_fail(&regex->source, regex->source.at, "this `)` closes nothing");
    return whole;
}

struct expr *regex_parse(struct draft *draft, struct span text) {
    return read_whole(&(struct regex){source_open(draft, text), draft});
}

/* Without assertions there is no need for a DFA, and so no limit on counts. */
struct expr *regex_language(struct draft *draft, struct span text) {
    struct regex regex = {source_open(draft, text), draft};
    struct expr *whole = read_whole(&regex);
    if (whole->kind == EXPR_SEQUENCE && whole->n_items > 1) {
        size_t has_start = whole->items[0]->kind == EXPR_START;
        size_t has_end = whole->items[whole->n_items - 1]->kind == EXPR_END;
        whole->items += has_start;
        whole->n_items -= has_start + has_end;
        regex.n_assertions -= has_start + has_end;
    }
    if (regex.n_assertions == 0)
        return whole;
    return dfa_expr(draft, dfa_of_expr(draft, whole, DFA_WHOLE), SPELLING_UTF8, UNBOUNDED);
}

struct expr *regex_literal(struct draft *draft, struct span text) {
    struct source source = source_open(draft, text);
    expr_list items = {0};
    for (int32_t c; (c = source_next(&source)) != SOURCE_END;)
        LIST_PUSH(draft, items,
                  expr_chars(draft, charset_range(draft, (uint32_t)c, (uint32_t)c), SPELLING_UTF8));
    return expr_join(draft, EXPR_SEQUENCE, items.items, items.n);
}
