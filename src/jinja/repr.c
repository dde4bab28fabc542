#include "jinja/repr.h"

#include "jinja/collection.h"
#include "jinja/number.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

#include <inttypes.h>
#include <string.h>

struct writer {
    struct run *run;
    struct value text;
    enum repr_style style;
};

static void write_value(struct writer *writer, struct value value);

static void put(struct writer *writer, const char *text, struct value owner) {
    jstr_puts(writer->run, &writer->text, text, owner.is_data);
}

static void write_character(struct writer *writer, int32_t code, char quote, bool is_data) {
    struct run *run = writer->run;
    int letter = code == '\n'                    ? 'n'
                 : code == '\r'                  ? 'r'
                 : code == '\t'                  ? 't'
                 : code == quote || code == '\\' ? code
                                                 : 0;
    if (letter)
        jstr_add(run, &writer->text, (char[]){'\\', (char)letter}, 2, is_data);
    else if (jchar_is_printable(code) && (code < 0x80 || writer->style != REPR_ASCII))
        jstr_add_char(run, &writer->text, code, is_data);
    else
        jstr_printf(run, &writer->text, is_data,
                    code < 0x100     ? "\\x%02x"
                    : code < 0x10000 ? "\\u%04x"
                                     : "\\U%08x",
                    (unsigned)code);
}

static void write_string(struct writer *writer, struct value string) {
    const char *text = jstr_text(string);
    const char *quote =
        memchr(text, '\'', string.size) && !memchr(text, '"', string.size) ? "\"" : "'";
    put(writer, jstr_is_markup(string) ? "Markup(" : "", string);
    put(writer, quote, string);
    for (size_t at = 0; at < string.size; at = jstr_next(string, at))
        write_character(writer, jstr_code(string, at), *quote, jstr_is_data(string, at));
    put(writer, quote, string);
    put(writer, jstr_is_markup(string) ? ")" : "", string);
}

static void write_items(struct writer *writer, struct value items, const char *opener,
                        const char *closer) {
    put(writer, opener, items);
    for (size_t i = 0; i < items.size; i++) {
        put(writer, i > 0 ? ", " : "", items);
        write_value(writer, *jv_at(items, i));
    }
    put(writer, closer, items);
}

static void write_dict(struct writer *writer, struct value dict) {
    struct value pairs = writer->style == REPR_SORTED
                             ? jdict_sorted_items(writer->run, dict)
                             : jdict_view(writer->run, dict, FLAVOUR_ITEMS);
    put(writer, "{", dict);
    for (size_t i = 0; i < pairs.size; i++) {
        put(writer, i > 0 ? ", " : "", dict);
        write_value(writer, *jv_at(*jv_at(pairs, i), 0));
        put(writer, ": ", dict);
        write_value(writer, *jv_at(*jv_at(pairs, i), 1));
    }
    put(writer, "}", dict);
}

static void write_range(struct writer *writer, struct value range) {
    range.offset = 0;
    range.size = jv_at(range, RANGE_HEAD - 1)->integer == 1 ? RANGE_HEAD - 1 : RANGE_HEAD;
    write_items(writer, range, "range(", ")");
}

static void write_value(struct writer *writer, struct value value) {
    static const char *const view_openers[] = {[FLAVOUR_KEYS] = "dict_keys([",
                                               [FLAVOUR_VALUES] = "dict_values([",
                                               [FLAVOUR_ITEMS] = "dict_items(["};
    struct run *run = writer->run;
    jinja_enter(run);
    switch (value.kind) {
    case KIND_UNDEFINED:
        put(writer, "Undefined", value);
        break;
    case KIND_NONE:
        put(writer, "None", value);
        break;
    case KIND_BOOL:
        put(writer, value.integer ? "True" : "False", value);
        break;
    case KIND_INT:
        jstr_printf(run, &writer->text, value.is_data, "%" PRId64, value.integer);
        break;
    case KIND_FLOAT:
        jnum_add_float(run, &writer->text, value.real, value.is_data);
        break;
    case KIND_STRING:
        write_string(writer, value);
        break;
    case KIND_LIST:
        write_items(writer, value, "[", "]");
        break;
    case KIND_TUPLE:
        write_items(writer, value, "(", value.size == 1 ? ",)" : ")");
        break;
    case KIND_RANGE:
        write_range(writer, value);
        break;
    case KIND_VIEW:
        write_items(writer, value, view_openers[value.flavour], "])");
        break;
    case KIND_DICT:
        write_dict(writer, value);
        break;
    case KIND_NAMESPACE:
        put(writer, "<Namespace ", value);
        write_dict(writer, *jv_at(value, NAMESPACE_MEMBERS));
        put(writer, ">", value);
        break;
    default: /* Python would add an address, which no prompt can depend on */
        jstr_printf(run, &writer->text, false, "<%s>", jv_type(value));
    }
    jinja_leave(run);
}

struct value jv_repr(struct run *run, struct value value, enum repr_style style) {
    struct writer writer = {run, jv_empty(KIND_STRING), style};
    write_value(&writer, value);
    return writer.text;
}

struct value jv_to_string(struct run *run, struct value value) {
    if (value.kind == KIND_STRING)
        return value;
    return value.kind == KIND_UNDEFINED ? jv_empty(KIND_STRING) : jv_repr(run, value, REPR_PLAIN);
}
