#include "jinja/format.h"

#include "base/ascii.h"
#include "jinja/access.h"
#include "jinja/collection.h"
#include "jinja/format_field.h"
#include "jinja/number.h"
#include "jinja/repr.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

#include <string.h>

enum {
    MAX_WIDTH = 100000000
};

/* The scanning functions take what they read off the front of `*rest`. */

static int32_t take_one_of(struct value *rest, const char *choices) {
    int32_t code = jstr_code(*rest, 0);
    if (!ascii_is_one_of(code, choices))
        return 0;
    *rest = jstr_from(*rest, 1);
    return code;
}

static struct value take_until(struct run *run, struct value *rest, const char *stops) {
    const char *text = jstr_text(*rest);
    size_t end = 0;
    while (end < rest->size && !ascii_is_one_of(text[end], stops))
        end++;
    jinja_spend(run, 1 + end / 4);
    struct value taken = jv_part(*rest, 0, end);
    *rest = jstr_from(*rest, end);
    return taken;
}

static int checked_width(struct run *run, int64_t width) {
    if (width > MAX_WIDTH || width < -MAX_WIDTH)
        jinja_fail(run, "a format's width or precision is too large");
    return (int)width;
}

static int take_width(struct run *run, struct value *rest) {
    int width = 0;
    for (int32_t digit; (digit = take_one_of(rest, "0123456789"));)
        width = checked_width(run, width * 10 + (digit - '0'));
    return width;
}

/* `conversion` is s, r or a. */
static struct value convert(struct run *run, struct value value, int32_t conversion) {
    if (conversion == 's')
        return jv_to_string(run, value);
    return jv_repr(run, value, conversion == 'a' ? REPR_ASCII : REPR_PLAIN);
}

/* ---- pattern % values ---- */

static struct value take_value(struct run *run, struct value *values) {
    if (values->size == 0)
        jinja_fail(run, "a format has more fields than values");
    return jlist_take(values);
}

static int take_percent_width(struct run *run, struct value *rest, struct value *values) {
    return take_one_of(rest, "*") ? checked_width(run, jv_integer(run, take_value(run, values)))
                                  : take_width(run, rest);
}

static struct field_spec take_percent_spec(struct run *run, struct value *rest,
                                           struct value *values) {
    struct field_spec spec = {.align = '>'};
    bool pads_with_zeros = false;
    for (int32_t flag; (flag = take_one_of(rest, "-+ #0"));) {
        spec.align = flag == '-' ? '<' : spec.align;
        spec.sign = flag == '+' || (flag == ' ' && !spec.sign) ? flag : spec.sign;
        spec.is_alternate |= flag == '#';
        pads_with_zeros |= flag == '0';
    }
    spec.width = take_percent_width(run, rest, values);
    if (spec.width < 0) {
        spec.width = -spec.width;
        spec.align = '<';
    }
    spec.has_precision = take_one_of(rest, ".");
    spec.precision = spec.has_precision ? take_percent_width(run, rest, values) : 0;
    spec.precision = spec.precision < 0 ? 0 : spec.precision;
    take_one_of(rest, "hlL");
    spec.type = take_one_of(rest, "srac"
                                  "diuoxX"
                                  "eEfFgG");
    if (!spec.type)
        jinja_fail(run, "a format has a '%%' that no known type follows");
    if (pads_with_zeros && spec.align != '<' && !strchr("srac", spec.type)) {
        spec.fill = jstr_own(run, "0");
        spec.align = '=';
    }
    return spec;
}

static struct value format_percent_field(struct run *run, struct value pattern, struct value value,
                                         struct field_spec spec) {
    bool is_character = spec.type == 'c' && value.kind == KIND_STRING && jv_length(run, value) == 1;
    if (is_character || strchr("sra", spec.type)) {
        struct value text = is_character ? value : convert(run, value, spec.type);
        spec.type = 's';
        return jformat_string(run, jstr_adapt(run, pattern, text), &spec);
    }
    if (strchr("diu", spec.type)) {
        spec.type = 'd';
        if (value.kind == KIND_FLOAT)
            value = jv_marked(jv_int(jnum_truncate(run, value.real)), value.is_data);
    }
    return jformat_number(run, value, &spec);
}

static struct value named_value(struct run *run, struct value dict, struct value name) {
    const struct value *found = dict.kind == KIND_DICT ? jdict_find(run, dict, name) : NULL;
    if (!found)
        jinja_fail(run, "a format has no value for '%.*s'", JSTR_ARGS(name));
    return *found;
}

struct value jformat_percent(struct run *run, struct value pattern, struct value values) {
    struct value result = jv_part(pattern, 0, 0), rest = pattern, unused = values;
    if (values.kind != KIND_TUPLE) {
        unused = jv_empty(KIND_TUPLE);
        jlist_add(run, &unused, values);
    }
    jinja_spend(run, pattern.size / 4);
    for (;;) {
        jstr_append(run, &result, take_until(run, &rest, "%"));
        if (!take_one_of(&rest, "%"))
            break;
        if (jstr_has_at(rest, 0, "%")) {
            jstr_append(run, &result, jv_part(rest, 0, 1));
            rest = jstr_from(rest, 1);
            continue;
        }
        if (take_one_of(&rest, "(")) {
            unused = jv_empty(KIND_TUPLE);
            jlist_add(run, &unused, named_value(run, values, take_until(run, &rest, ")")));
            take_one_of(&rest, ")");
        }
        struct field_spec spec = take_percent_spec(run, &rest, &unused);
        jstr_append(run, &result,
                    format_percent_field(run, pattern, take_value(run, &unused), spec));
    }
    /* Python lets anything that takes subscripts go unused, in case it was meant for names. */
    bool may_go_unused = values.kind == KIND_DICT || values.kind == KIND_LIST ||
                         values.kind == KIND_RANGE || values.kind == KIND_UNDEFINED;
    if (unused.size > 0 && !may_go_unused)
        jinja_fail(run, "a format has more values than fields");
    return result;
}

/* ---- pattern.format(...) ---- */

struct filler {
    struct run *run;
    struct arguments arguments;
    int64_t n_automatic; /* fields so far that named no argument */
};

static struct value fill_in(struct filler *filler, struct value pattern);

/* Digits make an index, and anything else is a name. */
static struct value as_key(struct run *run, struct value text) {
    struct value index = jv_int(0);
    bool is_index =
        jstr_is_class(run, text, CLASS_DECIMAL) && jnum_parse_int(run, text, 10, &index.integer);
    return is_index ? index : text;
}

/* Reads a path such as "0", "name.attribute" or "[key]". */
static struct value take_argument(struct filler *filler, struct value *rest) {
    struct run *run = filler->run;
    struct value name = take_until(run, rest, ".[!:}"), value;
    struct value key = name.size ? as_key(run, name) : jv_int(filler->n_automatic++);
    if (key.kind == KIND_STRING)
        value = named_value(run, filler->arguments.named, key);
    else if (key.integer < filler->arguments.positional.size)
        value = *jv_at(filler->arguments.positional, (size_t)key.integer);
    else
        jinja_fail(run, "a format has more fields than values");
    for (int32_t opener; (opener = take_one_of(rest, ".["));) {
        if (opener == '.') {
            value = jinja_dot(run, value, take_until(run, rest, ".[!:}"));
        } else {
            value = jinja_subscript(run, value, as_key(run, take_until(run, rest, "]")));
            take_one_of(rest, "]");
        }
    }
    return value;
}

/* Reads up to the brace that closes the field. */
static struct value take_nested(struct value *rest) {
    size_t end = 0;
    for (int64_t n_open = 0; end < rest->size; end++) {
        n_open += jstr_has_at(*rest, end, "{") - jstr_has_at(*rest, end, "}");
        if (n_open < 0)
            break;
    }
    struct value taken = jv_part(*rest, 0, end);
    *rest = jstr_from(*rest, end);
    return taken;
}

static struct field_spec parse_spec(struct run *run, struct value text, bool is_for_number) {
    struct field_spec spec = {0};
    struct value rest = jstr_from(text, jstr_next(text, 0));
    jinja_spend(run, text.size); /* a nested field may have brought it */
    if ((spec.align = take_one_of(&rest, "<>^="))) {
        spec.fill = jv_part(text, 0, jstr_next(text, 0));
    } else {
        rest = text;
        spec.align = take_one_of(&rest, "<>^=");
    }
    spec.sign = take_one_of(&rest, "+- ");
    spec.is_alternate = take_one_of(&rest, "#");
    if (!spec.fill.size && take_one_of(&rest, "0")) {
        spec.fill = jstr_own(run, "0");
        spec.align = spec.align || !is_for_number ? spec.align : '=';
    }
    spec.width = take_width(run, &rest);
    spec.grouping = take_one_of(&rest, ",_");
    spec.has_precision = take_one_of(&rest, ".");
    spec.precision = take_width(run, &rest);
    spec.type = take_one_of(&rest, "sc"
                                   "bdnoxX"
                                   "eEfFgG%");
    if (rest.size > 0)
        jinja_fail(run, "'%.*s' is not a format specification", JSTR_ARGS(text));
    return spec;
}

/* Begins after the opening brace. */
static struct value take_field(struct filler *filler, struct value *rest) {
    struct run *run = filler->run;
    struct value value = take_argument(filler, rest), spec_text = jv_empty(KIND_STRING);
    if (take_one_of(rest, "!")) {
        int32_t conversion = take_one_of(rest, "sra");
        if (!conversion)
            jinja_fail(run, "a format has a '!' that s, r or a does not follow");
        value = convert(run, value, conversion);
    }
    if (take_one_of(rest, ":"))
        spec_text = fill_in(filler, jstr_plain(take_nested(rest)));
    if (!take_one_of(rest, "}"))
        jinja_fail(run, "a format has a field without its '}'");
    if (spec_text.size == 0)
        return jv_to_string(run, value);
    struct field_spec spec = parse_spec(run, spec_text, jv_is_number(value));
    return jv_is_number(value) ? jformat_number(run, value, &spec)
                               : jformat_string(run, jv_string(run, value), &spec);
}

static struct value fill_in(struct filler *filler, struct value pattern) {
    struct run *run = filler->run;
    struct value result = jv_part(pattern, 0, 0), rest = pattern;
    jinja_enter(run);
    jinja_spend(run, pattern.size / 4);
    for (;;) {
        jstr_append(run, &result, take_until(run, &rest, "{}"));
        int32_t brace = take_one_of(&rest, "{}");
        if (!brace)
            break;
        if (jstr_code(rest, 0) == brace) {
            jstr_append(run, &result, jv_part(rest, 0, 1));
            rest = jstr_from(rest, 1);
        } else if (brace == '{') {
            jstr_append(run, &result, jstr_adapt(run, pattern, take_field(filler, &rest)));
        } else {
            jinja_fail(run, "a format has a single '}'");
        }
    }
    jinja_leave(run);
    return result;
}

struct value jformat_braces(struct run *run, struct value pattern, struct arguments arguments) {
    return fill_in(&(struct filler){run, arguments, 0}, pattern);
}
