/* The methods of strings. */
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/format.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

BUILTIN(string_recase) {
    return jstr_recase(run, call->self, call->variant);
}

BUILTIN(string_is_class) {
    return jv_bool(jstr_is_class(run, call->self, call->variant));
}

BUILTIN(string_strip) {
    return jstr_strip(run, call->self, call->arg[0], call->variant);
}

BUILTIN(string_split) {
    return jstr_split(run, call->self, call->arg[0], jinja_integer_or(run, call->arg[1], -1),
                      call->variant);
}

BUILTIN(string_splitlines) {
    return jstr_lines(run, call->self, jv_truth(call->arg[0]));
}

BUILTIN(string_replace) {
    return jstr_replace(run, call->self, jv_string(run, call->arg[0]),
                        jstr_adapt(run, call->self, jv_string(run, call->arg[1])),
                        jinja_integer_or(run, call->arg[2], -1));
}

BUILTIN(string_join) {
    return jstr_join(run, call->self, jv_iterate(run, call->arg[0]));
}

BUILTIN(string_format) {
    return jformat_braces(run, call->self, call->rest);
}

BUILTIN(string_format_map) {
    struct arguments arguments = {jv_empty(KIND_TUPLE), jv_dict(run, call->arg[0])};
    return jformat_braces(run, call->self, arguments);
}

/* ---- Searching ---- */

/* The part between the `start` and `end` arguments, which follow the first. It returns false if
 * they leave no place even for an empty string. */
static bool searched_part(struct run *run, const struct call *call, struct value *part) {
    struct value self = call->self, start = call->arg[1], end = call->arg[2];
    *part = jinja_slice(run, self, start, end, jv_empty(KIND_NONE));
    if (part->size > 0 || !jv_is_given(start))
        return true;
    return start.integer <= (int64_t)jstr_length(run, self) &&
           (!jv_is_given(end) || part->offset - self.offset == jstr_offset(run, self, end.integer));
}

static size_t find_from(struct run *run, struct value text, struct value needle, enum side side) {
    return side == SIDE_LEFT ? jstr_find(run, text, needle, 0) : jstr_find_last(run, text, needle);
}

BUILTIN(string_find) {
    struct value part, needle = jv_string(run, call->arg[0]);
    size_t at = searched_part(run, call, &part) ? find_from(run, part, needle, call->variant)
                                                : JSTR_NOT_FOUND;
    if (at == JSTR_NOT_FOUND)
        return jv_int(-1);
    struct value before = jv_part(call->self, 0, part.offset - call->self.offset + at);
    return jv_int((int64_t)jstr_length(run, before));
}

BUILTIN(string_index) {
    struct value index = string_find(run, call);
    if (index.integer < 0)
        jinja_fail(run, "the string does not hold '%.*s'", JSTR_ARGS(call->arg[0]));
    return index;
}

BUILTIN(string_count) {
    struct value part, needle = jv_string(run, call->arg[0]);
    if (!searched_part(run, call, &part))
        return jv_int(0);
    if (needle.size == 0)
        return jv_int((int64_t)jstr_length(run, part) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = jstr_find(run, part, needle, at)) != JSTR_NOT_FOUND; count++)
        at += needle.size;
    return jv_int(count);
}

static bool has_affix(struct run *run, struct value text, struct value affix, enum side side) {
    if (jv_string(run, affix).size > text.size)
        return false;
    size_t from = side == SIDE_LEFT ? 0 : text.size - affix.size;
    return jv_equal(run, jv_part(text, from, from + affix.size), affix);
}

BUILTIN(string_has_affix) {
    struct value part, affixes = call->arg[0];
    bool has_place = searched_part(run, call, &part);
    if (affixes.kind != KIND_TUPLE)
        return jv_bool(has_affix(run, part, affixes, call->variant) && has_place);
    jinja_spend(run, affixes.size);
    for (size_t i = 0; i < affixes.size; i++)
        if (has_affix(run, part, *jv_at(affixes, i), call->variant))
            return jv_bool(has_place);
    return jv_bool(false);
}

BUILTIN(string_remove_affix) {
    struct value self = call->self, affix = call->arg[0];
    if (!has_affix(run, self, affix, call->variant))
        return self;
    return call->variant == SIDE_LEFT ? jstr_from(self, affix.size)
                                      : jv_part(self, 0, self.size - affix.size);
}

BUILTIN(string_partition) {
    struct value self = call->self, separator = jv_string(run, call->arg[0]);
    if (separator.size == 0)
        jinja_fail(run, "cannot split at an empty separator");
    size_t at = find_from(run, self, separator, call->variant), end = at + separator.size;
    if (at == JSTR_NOT_FOUND)
        at = end = call->variant == SIDE_LEFT ? self.size : 0;
    struct value parts = jlist_pair(run, jv_part(self, 0, at), jv_part(self, at, end));
    jlist_add(run, &parts, jstr_from(self, end));
    return parts;
}

/* ---- Padding ---- */

BUILTIN(string_pad) {
    struct value fill = jv_string(run, jv_or(call->arg[1], jstr_own(run, " ")));
    if (jstr_length(run, fill) != 1)
        jinja_fail(run, "the fill must be one character");
    return jstr_pad(run, call->self, jv_integer(run, call->arg[0]), fill, call->variant);
}

BUILTIN(string_zfill) {
    struct value self = call->self;
    int64_t width = jv_integer(run, call->arg[0]);
    bool has_sign = width > 0 && (jstr_has_at(self, 0, "+") || jstr_has_at(self, 0, "-"));
    struct value result = jv_part(self, 0, has_sign), digits = jstr_from(self, has_sign);
    jstr_append(run, &result,
                jstr_pad(run, digits, width - has_sign, jstr_own(run, "0"), SIDE_LEFT));
    return result;
}

BUILTIN(string_expandtabs) {
    struct value self = call->self, result = jv_part(self, 0, 0);
    int64_t tab_size = jinja_integer_or(run, call->arg[0], 8), column = 0;
    jinja_spend(run, self.size / 2);
    for (size_t at = 0; at < self.size; at = jstr_next(self, at)) {
        int32_t code = jstr_code(self, at);
        if (code != '\t')
            jstr_append(run, &result, jv_part(self, at, jstr_next(self, at)));
        else if (tab_size > 0)
            jstr_repeat(run, &result, jstr_new(run, " ", 1, jstr_is_data(self, at)),
                        tab_size - column % tab_size);
        /* A tab ends on a tab stop, which is as good as the first column. */
        column = code == '\t' || code == '\n' || code == '\r' ? 0 : column + 1;
    }
    return result;
}

const struct builtin jinja_string_methods[] = {
    {"capitalize", string_recase, "", CASE_CAPITAL},
    {"casefold", string_recase, "", CASE_FOLD},
    {"center", string_pad, "width fillchar?", SIDE_BOTH},
    {"count", string_count, "sub start? end?"},
    {"endswith", string_has_affix, "suffix start? end?", SIDE_RIGHT},
    {"expandtabs", string_expandtabs, "tabsize?"},
    {"find", string_find, "sub start? end?", SIDE_LEFT},
    {"format", string_format, "*"},
    {"format_map", string_format_map, "mapping"},
    {"index", string_index, "sub start? end?", SIDE_LEFT},
    {"isalnum", string_is_class, "", CLASS_ALNUM},
    {"isalpha", string_is_class, "", CLASS_ALPHA},
    {"isascii", string_is_class, "", CLASS_ASCII},
    {"isdecimal", string_is_class, "", CLASS_DECIMAL},
    {"isdigit", string_is_class, "", CLASS_DIGIT},
    {"isidentifier", string_is_class, "", CLASS_IDENTIFIER},
    {"islower", string_is_class, "", CLASS_LOWER},
    {"isnumeric", string_is_class, "", CLASS_NUMERIC},
    {"isprintable", string_is_class, "", CLASS_PRINTABLE},
    {"isspace", string_is_class, "", CLASS_SPACE},
    {"istitle", string_is_class, "", CLASS_TITLE},
    {"isupper", string_is_class, "", CLASS_UPPER},
    {"join", string_join, "iterable"},
    {"ljust", string_pad, "width fillchar?", SIDE_RIGHT},
    {"lower", string_recase, "", CASE_LOWER},
    {"lstrip", string_strip, "chars?", SIDE_LEFT},
    {"partition", string_partition, "sep", SIDE_LEFT},
    {"removeprefix", string_remove_affix, "prefix", SIDE_LEFT},
    {"removesuffix", string_remove_affix, "suffix", SIDE_RIGHT},
    {"replace", string_replace, "old new count?"},
    {"rfind", string_find, "sub start? end?", SIDE_RIGHT},
    {"rindex", string_index, "sub start? end?", SIDE_RIGHT},
    {"rjust", string_pad, "width fillchar?", SIDE_LEFT},
    {"rpartition", string_partition, "sep", SIDE_RIGHT},
    {"rsplit", string_split, "sep? maxsplit?", SIDE_RIGHT},
    {"rstrip", string_strip, "chars?", SIDE_RIGHT},
    {"split", string_split, "sep? maxsplit?", SIDE_LEFT},
    {"splitlines", string_splitlines, "keepends?"},
    {"startswith", string_has_affix, "prefix start? end?", SIDE_LEFT},
    {"strip", string_strip, "chars?", SIDE_BOTH},
    {"swapcase", string_recase, "", CASE_SWAP},
    {"title", string_recase, "", CASE_TITLE},
    {"upper", string_recase, "", CASE_UPPER},
    {"zfill", string_zfill, "width"},
    {0},
};
