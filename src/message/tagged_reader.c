#include "message/call_format.h"
#include "message/scan.h"
#include "message/tagged.h"

#include <string.h>

static const char value_end[] = "\n" PARAMETER_CLOSER;

static size_t count_of(struct span text, size_t at, const char *bytes) {
    size_t n = 0;
    while (at + n < text.n_bytes && text.bytes[at + n] && strchr(bytes, text.bytes[at + n]))
        n++;
    return n;
}

static bool is_number(struct span text) {
    static const char digits[] = "0123456789";
    size_t at = min_size(1, count_of(text, 0, "-")), n_digits = count_of(text, at, digits);
    if (n_digits == 0 || (n_digits > 1 && text.bytes[at] == '0'))
        return false;
    at += n_digits;
    if (count_of(text, at, ".") && (n_digits = count_of(text, at + 1, digits)))
        at += 1 + n_digits;
    size_t n_marks = count_of(text, at, "eE") ? 1 + min_size(1, count_of(text, at + 1, "+-")) : 0;
    if (n_marks && (n_digits = count_of(text, at + n_marks, digits)))
        at += n_marks + n_digits;
    return at == text.n_bytes;
}

static enum scan_match looks_like_json(struct span value, bool is_whole, unsigned types) {
    if (!(types & TYPE_STRING) || types == TYPE_STRING)
        return types == TYPE_STRING ? SCAN_NO : SCAN_YES;
    if (((types & TYPE_ARRAY) && count_of(value, 0, "[")) ||
        ((types & TYPE_OBJECT) && count_of(value, 0, "{")))
        return SCAN_YES;
    if (!is_whole)
        return count_of(value, 0, "nulltruefalse0123456789+-.E") == value.n_bytes ? SCAN_MAYBE
                                                                                  : SCAN_NO;
    bool is_json =
        ((types & TYPE_NULL) && span_is(value, "null")) ||
        ((types & TYPE_BOOLEAN) && (span_is(value, "true") || span_is(value, "false"))) ||
        ((types & TYPE_NUMBER) && is_number(value));
    return is_json ? SCAN_YES : SCAN_NO;
}

/* Each step returns how much it has used. One that neither uses text nor moves on
 * waits for more. */

static size_t read_between(struct tag_reader *reader, struct span text, struct buf *json) {
    size_t at = count_of(text, 0, " \n");
    enum scan_match opens = scan_pattern(span_from(text, at), PARAMETER_OPENER);
    if (opens == SCAN_MAYBE)
        return at;
    reader->state = opens == SCAN_YES ? TAGS_IN_KEY : TAGS_ENDED;
    if (opens == SCAN_NO)
        buf_puts(json, reader->n_members ? "}" : "{}");
    return at + (opens == SCAN_YES ? strlen(PARAMETER_OPENER) : 0);
}

static size_t read_key(struct tag_reader *reader, struct span text, struct buf *json) {
    bool is_found;
    struct span key = {text.bytes, scan_find(text, ">\n", &is_found)};
    if (!is_found)
        return 0;
    const json_t *types = json_object_getn(reader->types, key.bytes, key.n_bytes);
    reader->value_types =
        (unsigned)json_integer_value(types ? types : json_object_get(reader->types, ""));
    buf_puts(json, reader->n_members++ ? ", \"" : "{\"");
    append_escaped(json, key);
    buf_puts(json, "\": ");
    reader->state = TAGS_BEFORE_VALUE;
    return key.n_bytes + 2;
}

/* The closer ends a string wherever it stands. JSON can hold it, but not after a line break. */
static struct span find_value(struct span text, bool is_json, size_t *n_with_end) {
    bool is_found, is_bare_found = false;
    size_t end = scan_find(text, value_end, &is_found);
    size_t bare_end = is_json ? end : scan_find(text, PARAMETER_CLOSER, &is_bare_found);
    *n_with_end = bare_end < end ? (is_bare_found ? bare_end + strlen(PARAMETER_CLOSER) : 0)
                                 : (is_found ? end + strlen(value_end) : 0);
    return (struct span){text.bytes, min_size(end, bare_end)};
}

static size_t read_value(struct tag_reader *reader, struct span text, struct buf *json) {
    size_t n_with_end;
    struct span value = find_value(text, false, &n_with_end);
    if (reader->state == TAGS_BEFORE_VALUE) {
        enum scan_match is_json = looks_like_json(value, n_with_end > 0, reader->value_types);
        if (is_json == SCAN_MAYBE)
            return 0;
        reader->state = is_json == SCAN_YES ? TAGS_IN_JSON : TAGS_IN_STRING;
        buf_puts(json, is_json == SCAN_YES ? "" : "\"");
    }
    if (reader->state == TAGS_IN_JSON) {
        value = find_value(text, true, &n_with_end);
        buf_append(json, value.bytes, value.n_bytes);
    } else {
        append_escaped(json, value);
    }
    if (n_with_end == 0)
        return value.n_bytes;
    buf_puts(json, reader->state == TAGS_IN_JSON ? "" : "\"");
    reader->state = TAGS_BETWEEN;
    return n_with_end;
}

size_t tag_reader_add(struct tag_reader *reader, struct span text, struct buf *json) {
    size_t at = 0;
    for (size_t n_used = 1; n_used > 0 && reader->state != TAGS_ENDED; at += n_used)
        n_used = (reader->state == TAGS_BETWEEN  ? read_between
                  : reader->state == TAGS_IN_KEY ? read_key
                                                 : read_value)(reader, span_from(text, at), json);
    return at;
}
