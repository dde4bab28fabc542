/* Filters that change the characters of a text. They make a string of any other value first. */
#include "base/ascii.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/format.h"
#include "jinja/repr.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

static struct value plain_text(struct run *run, struct value value) {
    return jstr_plain(jv_to_string(run, value));
}

BUILTIN(filter_recase) {
    return jstr_recase(run, jv_to_string(run, call->self), call->variant);
}

static bool ends_word(int32_t code) {
    return jchar_is_space(code) || ascii_is_one_of(code, "-({[<");
}

/* Unlike str.title(), it leaves "it's" one word. */
BUILTIN(filter_title) {
    struct value text = plain_text(run, call->self), result = jv_empty(KIND_STRING);
    for (size_t start = 0, end; start < text.size; start = end) {
        size_t second = jstr_next(text, start);
        bool is_gap = ends_word(jstr_code(text, start));
        for (end = second; end < text.size && ends_word(jstr_code(text, end)) == is_gap;)
            end = jstr_next(text, end);
        jstr_append(run, &result, jstr_recase(run, jv_part(text, start, second), CASE_UPPER));
        jstr_append(run, &result, jstr_recase(run, jv_part(text, second, end), CASE_LOWER));
    }
    return result;
}

BUILTIN(filter_trim) {
    return jstr_strip(run, jv_to_string(run, call->self), call->arg[0], SIDE_BOTH);
}

BUILTIN(filter_replace) {
    return jstr_replace(run, plain_text(run, call->self), plain_text(run, call->arg[0]),
                        plain_text(run, call->arg[1]), jinja_integer_or(run, call->arg[2], -1));
}

BUILTIN(filter_format) {
    struct arguments values = call->rest;
    if (values.positional.size > 0 && values.named.size > 0)
        jinja_fail(run, "format takes either positional or named arguments");
    return jformat_percent(run, jv_to_string(run, call->self),
                           values.named.size > 0 ? values.named : values.positional);
}

BUILTIN(filter_wordcount) {
    struct value text = jv_to_string(run, call->self);
    int64_t n_words = 0;
    bool in_word = false;
    jinja_spend(run, text.size);
    for (size_t at = 0; at < text.size; at = jstr_next(text, at)) {
        bool was_in_word = in_word;
        in_word = jchar_is_word(jstr_code(text, at));
        n_words += in_word && !was_in_word;
    }
    return jv_int(n_words);
}

BUILTIN(filter_escape) {
    return jstr_escape(run, jv_to_string(run, call->self));
}

BUILTIN(filter_forceescape) {
    return jstr_escape(run, plain_text(run, call->self));
}

BUILTIN(filter_safe) {
    return jv_recast(jv_to_string(run, call->self), KIND_STRING, FLAVOUR_MARKUP);
}

static void add_quoted(struct run *run, struct value *url, struct value value, bool is_in_query) {
    struct value text = jv_to_string(run, value);
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = (uint8_t)jstr_text(text)[at];
        bool is_data = jstr_is_data(text, at);
        if (ascii_is_alnum(byte) || ascii_is_one_of(byte, is_in_query ? "_.-~" : "_.-~/"))
            jstr_add_char(run, url, byte, is_data);
        else if (byte == ' ' && is_in_query)
            jstr_puts(run, url, "+", is_data);
        else
            jstr_printf(run, url, is_data, "%%%02X", byte);
    }
}

BUILTIN(filter_urlencode) {
    struct value self = call->self, url = jv_empty(KIND_STRING);
    if (self.kind == KIND_STRING || !jv_is_iterable(self)) {
        add_quoted(run, &url, self, false);
        return url;
    }
    struct value pairs =
        self.kind == KIND_DICT ? jdict_view(run, self, FLAVOUR_ITEMS) : jv_iterate(run, self);
    for (size_t i = 0; i < pairs.size; i++) {
        struct value pair = jlist_as_pair(run, *jv_at(pairs, i));
        jstr_puts(run, &url, i > 0 ? "&" : "", false);
        add_quoted(run, &url, *jv_at(pair, 0), true);
        jstr_puts(run, &url, "=", false);
        add_quoted(run, &url, *jv_at(pair, 1), true);
    }
    return url;
}

const struct builtin jinja_text_filters[] = {
    {"capitalize", filter_recase, "", CASE_CAPITAL},
    {"e", filter_escape, ""},
    {"escape", filter_escape, ""},
    {"forceescape", filter_forceescape, ""},
    {"format", filter_format, "*"},
    {"lower", filter_recase, "", CASE_LOWER},
    {"replace", filter_replace, "old new count?"},
    {"safe", filter_safe, ""},
    {"title", filter_title, ""},
    {"trim", filter_trim, "chars?"},
    {"upper", filter_recase, "", CASE_UPPER},
    {"urlencode", filter_urlencode, ""},
    {"wordcount", filter_wordcount, ""},
    {0},
};
