#include "grammar/regex_class.h"

#include "base/ascii.h"

#include <string.h>

static const struct char_range spaces[] = {
    {'\t', '\r'},     {' ', ' '},       {0xa0, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a},
    {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};

static const char *const posix_classes[][2] = {
    {"[:alpha:]", "azAZ"},   {"[:digit:]", "09"},       {"[:alnum:]", "azAZ09"},
    {"[:upper:]", "AZ"},     {"[:lower:]", "az"},       {"[:space:]", "\t\r  "},
    {"[:blank:]", "\t\t  "}, {"[:punct:]", "!/:@[`{~"}, {"[:xdigit:]", "09afAF"},
    {"[:print:]", " ~"},     {"[:graph:]", "!~"},       {"[:word:]", "azAZ09__"},
};

/* A set, or one character, which may be a surrogate at the end of a range. */
struct member {
    bool is_set;
    uint32_t character;
    struct charset set;
};

static struct charset read_property(struct source *source, const char *start) {
    const char *name = source->at;
    bool has_braces = source_take(source, "{");
    int32_t c;
    do
        c = source_next(source);
    while (has_braces && (ascii_is_letter(c) || c == '_' || c == '=' || c == '-' || c == ' '));
    struct charset set;
    if ((has_braces ? c != '}' : !ascii_is_letter(c)) ||
        !charset_property(source->draft,
                          draft_copy(source->draft, name + has_braces,
                                     (size_t)(source->at - name) - (has_braces ? 2 : 0)),
                          &set))
        source_fail(source, start, "there is no such Unicode property");
    return set;
}

static uint32_t read_code(struct source *source, size_t n_digits) {
    const char *start = source->at;
    if (!source_take(source, "{"))
        return source_hex(source, n_digits);
    uint32_t code = 0;
    do
        code = code << 4 | source_hex(source, 1);
    while (code <= LAST_CHARACTER && !source_take(source, "}"));
    if (code > LAST_CHARACTER)
        source_fail(source, start, "there is no such character");
    return code;
}

static uint32_t read_utf16(struct source *source) {
    uint32_t high = read_code(source, 4);
    struct source ahead = *source;
    if (high < 0xd800 || high > 0xdbff || !source_take(&ahead, "\\u"))
        return high;
    uint32_t low = read_code(&ahead, 4);
    if (low < 0xdc00 || low > 0xdfff)
        return high;
    *source = ahead;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static uint32_t read_escaped_char(struct source *source, int32_t c, const char *start) {
    static const char letters[] = "tnvfrbae", controls[] = "\t\n\v\f\r\b\a\033";
    const char *found = ascii_is_letter(c) ? strchr(letters, c) : NULL;
    if (found)
        return (uint8_t)controls[found - letters];
    if (c == 'u')
        return read_utf16(source);
    if (c == 'x' || c == 'U')
        return read_code(source, c == 'x' ? 2 : 8);
    if (c == 'c' && ascii_is_letter(source_peek(source)))
        return (uint32_t)source_next(source) % 32;
    if (c == '0') {
        uint32_t code = 0;
        for (int i = 0; i < 2 && source_peek(source) >= '0' && source_peek(source) <= '7'; i++)
            code = 8 * code + (uint32_t)(source_next(source) - '0');
        return code;
    }
    if (c == 'k' || (c >= '1' && c <= '9'))
        source_fail(source, start, "a backreference cannot be enforced");
    if (c == SOURCE_END || ascii_is_letter(c))
        source_fail(source, start, "there is no such escape");
    return (uint32_t)c;
}

static struct member read_escaped(struct source *source) {
    struct draft *draft = source->draft;
    const char *start = source->at - 1;
    int32_t c = source_next(source), lower = ascii_is_letter(c) ? c | 0x20 : 0;
    if (!lower || !strchr("dwsp", lower))
        return (struct member){.character = read_escaped_char(source, c, start)};
    struct charset set = lower == 'p'   ? read_property(source, start)
                         : lower == 's' ? (struct charset){spaces, COUNT_OF(spaces)}
                                        : charset_ascii(draft, lower == 'd' ? "09" : "azAZ09__");
    return (struct member){true, .set = c == lower ? set : charset_invert(draft, set)};
}

struct charset regex_read_escape(struct source *source) {
    struct member member = read_escaped(source);
    return member.is_set ? member.set
                         : charset_range(source->draft, member.character, member.character);
}

static struct member read_member(struct source *source, const char *opening) {
    for (size_t i = 0; i < COUNT_OF(posix_classes); i++)
        if (source_take(source, posix_classes[i][0]))
            return (struct member){true, .set = charset_ascii(source->draft, posix_classes[i][1])};
    int32_t c = source_next(source);
    if (c == SOURCE_END)
        source_fail(source, opening, "this `[` is never closed");
    return c == '\\' ? read_escaped(source) : (struct member){.character = (uint32_t)c};
}

static void add_member(struct draft *draft, range_list *ranges, struct member member) {
    if (member.is_set)
        charset_append(draft, ranges, member.set);
    else
        LIST_PUSH(draft, *ranges, {member.character, member.character});
}

/* `[]` and `[^]` are whole classes in ECMA-262. Elsewhere the bracket is their first member, which
 * is what is meant if another one follows that would close nothing. */
static bool begins_with_bracket(const struct source *source) {
    if (source_peek(source) != ']')
        return false;
    for (const char *at = source->at + 1; at < source->end; at += 1 + (*at == '\\'))
        if (*at == ']' || (*at == '[' && at > source->at + 1))
            return *at == ']';
    return false;
}

struct charset regex_read_class(struct source *source, bool ignores_case) {
    struct draft *draft = source->draft;
    const char *opening = source->at - 1;
    bool is_negated = source_take(source, "^");
    range_list ranges = {0};
    for (bool must_read = begins_with_bracket(source); must_read || !source_take(source, "]");
         must_read = false) {
        const char *start = source->at;
        struct member first = read_member(source, opening);
        struct source ahead = *source;
        add_member(draft, &ranges, first);
        if (first.is_set || source_take(&ahead, "-]") || !source_take(source, "-"))
            continue;
        struct member last = read_member(source, opening);
        if (!last.is_set && last.character < first.character)
            source_fail(source, start, "the range runs backwards");
        add_member(draft, &ranges, last);
        LIST_PUSH(draft, ranges,
                  {last.is_set ? '-' : first.character, last.is_set ? '-' : last.character});
    }
    struct charset set = charset_of(draft, ranges.items, ranges.n);
    set = ignores_case ? charset_fold_case(draft, set) : set;
    return is_negated ? charset_invert(draft, set) : set;
}
