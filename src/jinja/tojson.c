#include "jinja/tojson.h"

#include "jinja/collection.h"
#include "jinja/repr.h"
#include "jinja/str.h"

#include <math.h>

struct writer {
    struct run *run;
    struct value text;
    struct value indent; /* absent: all on one line */
    struct value item_separator, key_separator;
    bool ascii_only, sorts_keys;
    int64_t level;
};

static void write_value(struct writer *writer, struct value value);

static void put(struct writer *writer, const char *text, struct value owner) {
    jstr_puts(writer->run, &writer->text, text, owner.is_data);
}

static void write_escape(struct writer *writer, int32_t code, bool is_data) {
    static const char letters[0x80] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                       ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    unsigned unit = (unsigned)code;
    if (unit < 0x80 && letters[unit])
        jstr_add(writer->run, &writer->text, (char[]){'\\', letters[unit]}, 2, is_data);
    else if (unit < 0x10000)
        jstr_printf(writer->run, &writer->text, is_data, "\\u%04x", unit);
    else
        jstr_printf(writer->run, &writer->text, is_data, "\\u%04x\\u%04x",
                    0xd800 + (unit - 0x10000) / 0x400, 0xdc00 + unit % 0x400);
}

static void write_string(struct writer *writer, struct value string) {
    const char *text = jstr_text(string);
    size_t copied = 0;
    jinja_spend(writer->run, string.size / 8);
    put(writer, "\"", string);
    for (size_t at = 0; at < string.size; at = max_size(at + 1, copied)) {
        uint8_t byte = (uint8_t)text[at];
        if (byte < ' ' || byte == '"' || byte == '\\' || (byte > '~' && writer->ascii_only)) {
            jstr_append(writer->run, &writer->text, jv_part(string, copied, at));
            write_escape(writer, jstr_code(string, at), jstr_is_data(string, at));
            copied = jstr_next(string, at);
        }
    }
    jstr_append(writer->run, &writer->text, jstr_from(string, copied));
    put(writer, "\"", string);
}

static void write_scalar(struct writer *writer, struct value value) {
    if (value.kind == KIND_NONE)
        put(writer, "null", value);
    else if (value.kind == KIND_BOOL)
        put(writer, value.integer ? "true" : "false", value);
    else if (value.kind == KIND_FLOAT && !isfinite(value.real))
        put(writer, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity", value);
    else if (jv_is_number(value))
        jstr_append(writer->run, &writer->text, jv_to_string(writer->run, value));
    else
        jv_fail_type(writer->run, "something that JSON can hold", value);
}

static void write_member(struct writer *writer, struct value key, struct value value) {
    if (key.kind == KIND_STRING) {
        write_string(writer, key);
    } else {
        put(writer, "\"", key);
        write_scalar(writer, key);
        put(writer, "\"", key);
    }
    jstr_append(writer->run, &writer->text, writer->key_separator);
    write_value(writer, value);
}

static void break_line(struct writer *writer, struct value container) {
    if (writer->indent.kind == KIND_ABSENT)
        return;
    put(writer, "\n", container);
    jstr_repeat(writer->run, &writer->text, writer->indent, writer->level);
}

static void write_container(struct writer *writer, struct value container) {
    bool is_dict = container.kind == KIND_DICT;
    struct value items = container;
    if (is_dict)
        items = writer->sorts_keys ? jdict_sorted_items(writer->run, container)
                                   : jdict_view(writer->run, container, FLAVOUR_ITEMS);
    put(writer, is_dict ? "{" : "[", container);
    writer->level++;
    for (size_t i = 0; i < items.size; i++) {
        struct value item = *jv_at(items, i);
        if (i > 0)
            jstr_append(writer->run, &writer->text, writer->item_separator);
        break_line(writer, container);
        if (is_dict)
            write_member(writer, *jv_at(item, 0), *jv_at(item, 1));
        else
            write_value(writer, item);
    }
    writer->level--;
    if (items.size > 0)
        break_line(writer, container);
    put(writer, is_dict ? "}" : "]", container);
}

static void write_value(struct writer *writer, struct value value) {
    jinja_enter(writer->run);
    if (value.kind == KIND_STRING)
        write_string(writer, value);
    else if (value.kind == KIND_LIST || value.kind == KIND_TUPLE || value.kind == KIND_DICT)
        write_container(writer, value);
    else
        write_scalar(writer, value);
    jinja_leave(writer->run);
}

struct value jinja_tojson(struct run *run, const struct call *call) {
    struct value indent = call->arg[1], separators = call->arg[2];
    struct writer writer = {.run = run,
                            .text = jv_empty(KIND_STRING),
                            .item_separator = jstr_own(run, jv_is_given(indent) ? "," : ", "),
                            .key_separator = jstr_own(run, ": "),
                            .ascii_only = jv_truth(call->arg[0]),
                            .sorts_keys = jv_truth(call->arg[3])};
    if (jv_is_given(indent))
        writer.indent = jstr_indentation(run, indent);
    if (jv_is_given(separators)) {
        separators = jlist_as_pair(run, separators);
        writer.item_separator = jv_string(run, *jv_at(separators, 0));
        writer.key_separator = jv_string(run, *jv_at(separators, 1));
    }
    write_value(&writer, call->self);
    return writer.text;
}
