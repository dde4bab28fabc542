#include "text/onig.h"

#include "base/ascii.h"
#include "base/utf8.h"
#include "text/unicode.h"

#include <string.h>

enum {
    MAX_DEPTH = 32,
    NOT_A_CHARACTER = -1
};

struct parser {
    const char *at, *end;
    bool list_recent;
    bool ignores_case;
    int depth;
    isotile_error *err;
};

/* A set of characters: the union of what fits between brackets and of what does not. */
struct set {
    struct buf members;
    struct buf others; /* expressions that match one character, each after a '|' */
};

/* Classes that Oniguruma writes as one letter. The capital letter is the complement. */
static const struct shorthand {
    char letter;
    const char *members;
    const char *properties[6];
} shorthands[] = {
    {'s', "\\t-\\r \\x{85}\\x{a0}\\x{1680}\\x{2000}-\\x{200a}\\x{2028}\\x{2029}\\x{202f}\\x{205f}"
          "\\x{3000}"},
    {'d', "", {"Nd"}},
    {'h', "0-9A-Fa-f"},
    {'w', UNICODE_ALPHABETIC_SYMBOLS, {"L", "M", "Nd", "Nl", "Pc"}},
};

/* Outside brackets, Oniguruma also counts Latin-1's superscripts and fractions as \w. */
#define LATIN1_WORD_EXTRAS "\\x{b2}\\x{b3}\\x{b9}\\x{bc}-\\x{be}"

#define DIGIT_GROUPS "\\d{1,3}(?=(?:\\d{3})*\\b)"

static isotile_status refuse(const struct parser *parser, const char *what) {
    return error_set(parser->err, ISOTILE_ERR_UNSUPPORTED, "%s is not supported", what);
}

static isotile_status refuse_depth(const struct parser *parser) {
    return error_set(parser->err, ISOTILE_ERR_UNSUPPORTED,
                     "nesting more than %d deep is not supported", MAX_DEPTH);
}

static isotile_status refuse_spelled(const struct parser *parser, const char *start) {
    return error_set(parser->err, ISOTILE_ERR_UNSUPPORTED, "%.*s is not supported",
                     (int)min_size((size_t)(parser->at - start), 40), start);
}

static isotile_status damaged(const struct parser *parser, const char *what) {
    return error_set(parser->err, ISOTILE_ERR_FORMAT, "%s", what);
}

static bool sees(const struct parser *parser, const char *text) {
    size_t n_bytes = strlen(text);
    return (size_t)(parser->end - parser->at) >= n_bytes && !memcmp(parser->at, text, n_bytes);
}

static bool take(struct parser *parser, const char *text) {
    bool found = sees(parser, text);
    parser->at += found ? strlen(text) : 0;
    return found;
}

/* Takes up to `max_digits` digits. Returns -1 if there are fewer than `min_digits`. */
static long take_number(struct parser *parser, int base, size_t min_digits, size_t max_digits) {
    long number = 0;
    size_t n_digits = 0;
    for (;
         n_digits < max_digits && parser->at < parser->end && ascii_digit_value(*parser->at) < base;
         n_digits++)
        number = number * base + ascii_digit_value(*parser->at++);
    return n_digits < min_digits ? -1 : number;
}

static void append_buf(struct buf *out, const struct buf *part) {
    buf_append(out, part->data, part->size);
    out->failed |= part->failed;
}

/* ---- Sets ---- */

static void set_free(struct set *set) {
    buf_free(&set->members);
    buf_free(&set->others);
}

static void set_write(const struct set *set, bool negated, struct buf *out) {
    if (set->others.size)
        buf_puts(out, negated ? "(?:(?!" : "(?>");
    buf_puts(out, !set->members.size ? "(?!)" : negated && !set->others.size ? "[^" : "[");
    append_buf(out, &set->members);
    buf_puts(out, set->members.size ? "]" : "");
    append_buf(out, &set->others);
    if (set->others.size)
        buf_puts(out, negated ? ")(?s:.))" : ")");
}

/* Adds `part` or its complement, and frees it. */
static void set_absorb(struct set *set, struct set *part, bool negated) {
    if (negated) {
        buf_putc(&set->others, '|');
        set_write(part, true, &set->others);
    } else {
        append_buf(&set->members, &part->members);
        append_buf(&set->others, &part->others);
    }
    set_free(part);
}

/* Writes the set and frees it. */
static void set_finish(struct set *set, struct buf *out) {
    set_write(set, false, out);
    set_free(set);
}

static void add_property(const struct parser *parser, const char *name, struct set *set) {
    /* A bare script name would take in the punctuation that the script shares with others. */
    bool is_script = strlen(name) > 2 || !ascii_is_one_of(name[0], "CLMNPSZ");
    buf_printf(&set->members, is_script ? "\\p{sc=%s}" : "\\p{%s}", name);
    if (parser->list_recent)
        unicode_list_recent(name, &set->members);
}

static void add_shorthand(const struct parser *parser, const struct shorthand *shorthand,
                          bool in_brackets, struct set *set) {
    buf_puts(&set->members, shorthand->members);
    for (const char *const *name = shorthand->properties; *name; name++)
        add_property(parser, *name, set);
    if (shorthand->letter == 'w' && !in_brackets)
        buf_puts(&set->members, LATIN1_WORD_EXTRAS);
}

static const struct shorthand *find_shorthand(int32_t letter) {
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (shorthands[i].letter == (letter | 0x20))
            return &shorthands[i];
    return NULL;
}

/* ---- Characters ---- */

/* What one character or escape stands for: `code`, or else `set` or its complement. */
struct item {
    int32_t code;
    struct set set;
    bool negated;
};

static isotile_status parse_property(struct parser *parser, struct item *item) {
    char name[40] = {0};
    item->negated ^= take(parser, "^");
    for (size_t i = 0; i + 1 < sizeof name && parser->at < parser->end; i++) {
        if (!ascii_is_letter(*parser->at) && *parser->at != '_')
            break;
        name[i] = *parser->at++;
    }
    if (!name[0] || !take(parser, "}"))
        return damaged(parser, "a \\p{...} is malformed");
    if (parser->ignores_case)
        return refuse(parser, "\\p{...} under (?i)");
    add_property(parser, name, &item->set);
    return ISOTILE_OK;
}

static isotile_status parse_escape(struct parser *parser, bool in_brackets, struct item *item) {
    static const char letters[] = "tnvfrae", controls[] = "\t\n\v\f\r\a\x1b";
    const char *start = parser->at - 1;
    if (parser->at == parser->end)
        return damaged(parser, "it ends in a backslash");
    int32_t letter;
    parser->at += utf8_decode(parser->at, (size_t)(parser->end - parser->at), &letter);
    if (!ascii_is_alnum(letter)) {
        item->code = letter;
        return ISOTILE_OK;
    }
    item->negated = letter < 'a';
    if (ascii_is_one_of(letter, "pP") && take(parser, "{"))
        return parse_property(parser, item);
    const struct shorthand *shorthand = find_shorthand(letter);
    if (shorthand) {
        add_shorthand(parser, shorthand, in_brackets, &item->set);
        return ISOTILE_OK;
    }

    long code = -1;
    if (ascii_is_one_of(letter, letters)) {
        code = (uint8_t)controls[strchr(letters, letter) - letters];
    } else if (letter == 'u') {
        code = take_number(parser, 16, 4, 4);
    } else if (letter == 'x' && take(parser, "{")) {
        code = take_number(parser, 16, 1, 6);
        code = take(parser, "}") ? code : -1;
    } else if (letter == 'x') {
        code = take_number(parser, 16, 1, 2);
        code = code < 0x80 ? code : -1; /* a higher one is a byte of UTF-8, not a character */
    }
    item->code = (int32_t)code;
    return code < 0 ? refuse_spelled(parser, start) : ISOTILE_OK;
}

/* An item owns memory only when this succeeds and `code` is NOT_A_CHARACTER. */
static isotile_status parse_item(struct parser *parser, bool in_brackets, struct item *item) {
    *item = (struct item){.code = NOT_A_CHARACTER};
    if (take(parser, "\\"))
        TRY(parse_escape(parser, in_brackets, item));
    else
        parser->at += utf8_decode(parser->at, (size_t)(parser->end - parser->at), &item->code);
    /* Oniguruma folds some characters to several, and PCRE2 does not. */
    if (parser->ignores_case && item->code >= 0x80 && unicode_is_word(item->code))
        return refuse(parser, "a letter outside ASCII under (?i)");
    return ISOTILE_OK;
}

/* ---- Bracket expressions ---- */

static isotile_status parse_brackets(struct parser *parser, struct set *set, bool *negated);

static isotile_status parse_member(struct parser *parser, struct set *set) {
    if (sees(parser, "[:"))
        return refuse(parser, "a POSIX class such as [:punct:]");
    struct item first = {0}, last;
    if (take(parser, "[")) {
        isotile_status status = parse_brackets(parser, &first.set, &first.negated);
        set_absorb(set, &first.set, first.negated);
        return status;
    }
    TRY(parse_item(parser, true, &first));
    if (first.code == NOT_A_CHARACTER) {
        set_absorb(set, &first.set, first.negated);
        return ISOTILE_OK;
    }
    buf_printf(&set->members, "\\x{%x}", (unsigned)first.code);
    if (parser->end - parser->at < 2 || sees(parser, "-]") || sees(parser, "-&&") ||
        !take(parser, "-"))
        return ISOTILE_OK;
    if (sees(parser, "["))
        return refuse(parser, "a range that ends in a class");
    TRY(parse_item(parser, true, &last));
    set_free(&last.set);
    if (last.code < first.code)
        return damaged(parser, "a range of characters is malformed");
    buf_printf(&set->members, "-\\x{%x}", (unsigned)last.code);
    return ISOTILE_OK;
}

static isotile_status parse_union(struct parser *parser, struct set *set) {
    do {
        if (parser->at == parser->end)
            return damaged(parser, "a [ is not closed");
        TRY(parse_member(parser, set));
    } while (!sees(parser, "]") && !sees(parser, "&&"));
    return ISOTILE_OK;
}

/* Parses what follows a '[' into an empty set. */
static isotile_status parse_brackets(struct parser *parser, struct set *set, bool *negated) {
    if (++parser->depth > MAX_DEPTH)
        return refuse_depth(parser);
    *negated = take(parser, "^");
    TRY(parse_union(parser, set));
    while (take(parser, "&&")) {
        struct set filter = {0}, both = {0};
        isotile_status status = parse_union(parser, &filter);
        buf_puts(&both.others, "|(?=");
        set_finish(&filter, &both.others);
        buf_putc(&both.others, ')');
        set_finish(set, &both.others);
        *set = both;
        TRY(status);
    }
    parser->at++;
    parser->depth--;
    return ISOTILE_OK;
}

/* ---- Expressions ---- */

static isotile_status parse_alternatives(struct parser *parser, struct buf *out);

static isotile_status parse_group(struct parser *parser, struct buf *out) {
    static const char *const kinds[] = {"?:", "?=", "?!", "?<=", "?<!", "?>", "?i:", "?-i:"};
    const char *kind = NULL, *start = parser->at - 1;
    for (size_t i = 0; i < COUNT_OF(kinds) && !kind; i++)
        kind = take(parser, kinds[i]) ? kinds[i] : NULL;
    if (!kind && take(parser, "?")) {
        parser->at += parser->at < parser->end;
        return refuse_spelled(parser, start);
    }
    if (++parser->depth > MAX_DEPTH)
        return refuse_depth(parser);
    bool ignored_case = parser->ignores_case;
    if (kind && strchr(kind, 'i'))
        parser->ignores_case = kind[1] == 'i';
    buf_printf(out, "(%s", kind ? kind : "?:");
    TRY(parse_alternatives(parser, out));
    if (!take(parser, ")"))
        return damaged(parser, "a ( is not closed");
    buf_putc(out, ')');
    parser->ignores_case = ignored_case;
    parser->depth--;
    return ISOTILE_OK;
}

static void write_word_boundary(const struct parser *parser, bool negated, struct buf *out) {
    struct set set = {0};
    struct buf word = {0};
    add_shorthand(parser, find_shorthand('w'), false, &set);
    set_finish(&set, &word);
    out->failed |= word.failed;
    if (!word.failed)
        buf_printf(out, "(?(?<=%s)(?%c%s)|(?%c%s))", word.data, negated ? '=' : '!', word.data,
                   negated ? '!' : '=', word.data);
    buf_free(&word);
}

/* Under (?i), Oniguruma matches these pairs to one ligature or to a sharp s. */
static bool sees_ligature(const struct parser *parser) {
    if (parser->end - parser->at < 2)
        return false;
    int first = parser->at[0] | 0x20, second = parser->at[1] | 0x20;
    return (first == 's' && ascii_is_one_of(second, "st")) ||
           (first == 'f' && ascii_is_one_of(second, "fil"));
}

static isotile_status parse_atom(struct parser *parser, struct buf *out) {
    static const char *const unchanged[] = {".", "^", "$", "\\A", "\\z", "\\Z"};
    for (size_t i = 0; i < COUNT_OF(unchanged); i++) {
        if (take(parser, unchanged[i])) {
            buf_puts(out, unchanged[i]);
            return ISOTILE_OK;
        }
    }
    if (take(parser, "("))
        return parse_group(parser, out);
    if (take(parser, "\\b") || take(parser, "\\B")) {
        write_word_boundary(parser, parser->at[-1] == 'B', out);
        return ISOTILE_OK;
    }
    if (ascii_is_one_of(*parser->at, "*+?"))
        return damaged(parser, "a repetition has nothing to repeat");
    if (parser->ignores_case && sees_ligature(parser))
        return refuse(parser, "ss, st, ff, fi or fl under (?i)");

    struct item item = {.code = NOT_A_CHARACTER};
    isotile_status status = take(parser, "[") ? parse_brackets(parser, &item.set, &item.negated)
                                              : parse_item(parser, false, &item);
    if (item.code == NOT_A_CHARACTER)
        set_write(&item.set, item.negated, out);
    else
        buf_printf(out, "\\x{%x}", (unsigned)item.code);
    set_free(&item.set);
    return status;
}

/* Takes {n}, {n,}, {,m} or {n,m}. Any other brace is an ordinary character. */
static bool take_interval(struct parser *parser, struct buf *out) {
    struct parser ahead = *parser;
    if (!take(&ahead, "{"))
        return false;
    long low = take_number(&ahead, 10, 1, 7);
    bool is_range = take(&ahead, ",");
    long high = take_number(&ahead, 10, 1, 7);
    if ((low < 0 && high < 0) || !take(&ahead, "}"))
        return false;
    *parser = ahead;
    buf_printf(out, is_range ? "{%ld," : "{%ld", low < 0 ? 0 : low);
    if (high >= 0)
        buf_printf(out, "%ld", high);
    buf_puts(out, is_range && take(parser, "?") ? "}?" : "}");
    return true;
}

static bool take_quantifier(struct parser *parser, struct buf *out) {
    if (parser->at == parser->end || !ascii_is_one_of(*parser->at, "*+?"))
        return take_interval(parser, out);
    buf_putc(out, *parser->at++);
    if (parser->at < parser->end && ascii_is_one_of(*parser->at, "+?"))
        buf_putc(out, *parser->at++);
    return true;
}

/* A further quantifier repeats all before it: x{1,3}+ is (?:x{1,3})+, and not possessive. */
static void parse_quantifiers(struct parser *parser, size_t atom_start, struct buf *out) {
    if (!take_quantifier(parser, out))
        return;
    struct buf next = {0};
    while (take_quantifier(parser, &next) && buf_extend(out, 3)) {
        char *atom = out->data + atom_start;
        memmove(atom + 3, atom, out->size - 3 - atom_start);
        atom[0] = '(';
        atom[1] = '?';
        atom[2] = ':';
        buf_putc(out, ')');
        append_buf(out, &next);
        buf_truncate(&next, 0);
    }
    buf_free(&next);
}

static isotile_status parse_alternatives(struct parser *parser, struct buf *out) {
    while (parser->at < parser->end && !sees(parser, ")")) {
        if (take(parser, "|")) {
            buf_putc(out, '|');
            continue;
        }
        size_t atom_start = out->size;
        TRY(parse_atom(parser, out));
        parse_quantifiers(parser, atom_start, out);
    }
    return ISOTILE_OK;
}

/* Cohere's pattern groups digits from the right, and looks to the end of the number for each group.
 * Two alternatives put before it give the same matches in linear time: what follows a group is a
 * group of three, and a number that runs into a word has no groups. */
static isotile_status write_digit_group_shortcuts(const struct parser *parser, struct buf *out) {
    static const char source[] = "(?<=\\d)\\d{3}|\\d++(?=\\w)";
    struct parser shortcuts = *parser;
    shortcuts.at = source;
    shortcuts.end = source + strlen(source);
    buf_puts(out, "\\G");
    TRY(parse_alternatives(&shortcuts, out));
    buf_puts(out, "(*SKIP)(*FAIL)|");
    return ISOTILE_OK;
}

isotile_status onig_translate(const char *source, size_t n_bytes, bool list_recent, struct buf *out,
                              isotile_error *err) {
    struct parser parser = {source, source + n_bytes, .list_recent = list_recent, .err = err};
    /* Anywhere else, the two dialects disagree on how far (?i) reaches. */
    parser.ignores_case = take(&parser, "(?i)");
    buf_puts(out, parser.ignores_case ? "(*LF)(?i)" : "(*LF)");
    if (n_bytes == strlen(DIGIT_GROUPS) && sees(&parser, DIGIT_GROUPS))
        TRY(write_digit_group_shortcuts(&parser, out));
    TRY(parse_alternatives(&parser, out));
    if (parser.at < parser.end)
        return damaged(&parser, "a ) closes nothing");
    return out->failed ? error_no_memory(err) : ISOTILE_OK;
}
