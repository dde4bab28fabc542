#include "message/call_reader.h"

#include "base/ascii.h"
#include "message/scan.h"

#include <string.h>

/* Each step returns how much it has used. One that neither uses text nor moves on
 * waits for more. */

static enum scan_match match_trigger(const struct call_rules *rules, struct span text,
                                     bool is_last) {
    enum scan_match best = SCAN_NO;
    for (size_t i = 0; i < json_array_size(rules->triggers); i++) {
        enum scan_match match =
            scan_pattern(text, json_string_value(json_array_get(rules->triggers, i)));
        best = match > best ? match : best;
    }
    return best == SCAN_MAYBE && is_last ? SCAN_NO : best;
}

/* White space before a call belongs to the markup. */
static size_t read_text(struct call_reader *reader, struct span text, bool is_last) {
    const struct call_rules *rules = reader->rules;
    enum scan_match match = rules->must_call ? SCAN_YES : match_trigger(rules, text, is_last);
    size_t end = 0;
    while (rules->may_follow_text && match == SCAN_NO && end < text.n_bytes)
        match = match_trigger(rules, span_from(text, ++end), is_last);
    size_t n_answer = end;
    while (match != SCAN_NO && n_answer > 0 && ascii_is_space(text.bytes[n_answer - 1]))
        n_answer--;
    reader->report(reader->context, ISOTILE_PIECE_ANSWER, (struct span){text.bytes, n_answer});
    if (match != SCAN_MAYBE)
        reader->state = match == SCAN_YES ? CALLS_BEFORE_NAME : CALLS_IN_ANSWER;
    return match == SCAN_MAYBE ? n_answer : end;
}

static size_t find_name(struct call_reader *reader, struct span text) {
    const struct call_format *format = reader->rules->format;
    const char *sign = format->name_follows[reader->n_signs_passed];
    bool is_found;
    size_t at = scan_find(text, sign, &is_found);
    if (!is_found)
        return at;
    if (++reader->n_signs_passed == COUNT_OF(format->name_follows) ||
        !format->name_follows[reader->n_signs_passed]) {
        reader->n_signs_passed = 0;
        reader->state = CALLS_IN_NAME;
    }
    return at + strlen(sign);
}

static size_t read_name(struct call_reader *reader, struct span text) {
    struct span name = {text.bytes, 0};
    while (name.n_bytes < text.n_bytes && !strchr(NAME_ENDS, text.bytes[name.n_bytes]))
        name.n_bytes++;
    if (name.n_bytes == text.n_bytes)
        return 0;
    reader->report(reader->context, ISOTILE_PIECE_CALL, name);
    reader->tags =
        (struct tag_reader){json_object_getn(reader->rules->tools, name.bytes, name.n_bytes)};
    reader->bare.state = BARE_OUTSIDE;
    bool is_tagged = reader->rules->format->notation == NOTATION_TAGGED;
    reader->state = is_tagged ? CALLS_IN_ARGUMENTS : CALLS_BEFORE_ARGUMENTS;
    return name.n_bytes + is_tagged;
}

static size_t find_arguments(struct call_reader *reader, struct span text) {
    bool is_found;
    size_t at = scan_find(text, "{", &is_found);
    reader->state = is_found ? CALLS_IN_ARGUMENTS : CALLS_BEFORE_ARGUMENTS;
    return at;
}

static size_t pass_json(struct call_reader *reader, struct span text, bool *has_ended) {
    size_t at = 0;
    for (*has_ended = false; at < text.n_bytes && !*has_ended; at++) {
        char byte = text.bytes[at];
        reader->is_in_string ^= byte == '"' && !reader->is_escaped;
        reader->is_escaped = byte == '\\' && !reader->is_escaped;
        if (!reader->is_in_string)
            reader->depth += (size_t)((byte == '{') - (byte == '}'));
        *has_ended = reader->depth == 0;
    }
    return at;
}

static size_t read_arguments(struct call_reader *reader, struct span text) {
    bool has_ended;
    size_t n_used;
    buf_truncate(&reader->json, 0);
    if (reader->rules->format->notation == NOTATION_TAGGED) {
        n_used = tag_reader_add(&reader->tags, text, &reader->json);
        has_ended = reader->tags.state == TAGS_ENDED;
    } else if (reader->rules->format->notation == NOTATION_BARE) {
        n_used = bare_reader_add(&reader->bare, text, &reader->json);
        has_ended = reader->bare.state == BARE_ENDED;
    } else {
        n_used = pass_json(reader, text, &has_ended);
        buf_append(&reader->json, text.bytes, n_used);
    }
    reader->report(reader->context, ISOTILE_PIECE_ARGUMENTS,
                   (struct span){reader->json.data, reader->json.size});
    if (has_ended) {
        reader->report(reader->context, ISOTILE_PIECE_CALL_END, (struct span){"", 0});
        reader->state = CALLS_BEFORE_NAME;
    }
    return n_used;
}

static size_t step(struct call_reader *reader, struct span text, bool is_last) {
    switch (reader->state) {
    case CALLS_AT_START:
        return read_text(reader, text, is_last);
    case CALLS_IN_ANSWER:
        reader->report(reader->context, ISOTILE_PIECE_ANSWER, text);
        return text.n_bytes;
    case CALLS_BEFORE_NAME:
        return find_name(reader, text);
    case CALLS_IN_NAME:
        return read_name(reader, text);
    case CALLS_BEFORE_ARGUMENTS:
        return find_arguments(reader, text);
    default:
        return read_arguments(reader, text);
    }
}

bool call_reader_add(struct call_reader *reader, struct span text, bool is_last) {
    struct buf *held = &reader->held;
    buf_append(held, text.bytes, text.n_bytes);
    if (held->failed || held->size == 0)
        return !held->failed;
    size_t at = 0;
    for (bool has_moved = true; has_moved && at < held->size;) {
        unsigned before = reader->state;
        size_t n_used = step(reader, (struct span){held->data + at, held->size - at}, is_last);
        has_moved = n_used > 0 || reader->state != before;
        at += n_used;
    }
    buf_drop_front(held, at);
    return !reader->json.failed;
}

void call_reader_free(struct call_reader *reader) {
    buf_free(&reader->held);
    buf_free(&reader->json);
    buf_free(&reader->bare.brackets);
}
