#include "message/channels.h"
#include "message/scan.h"

#include <string.h>

enum {
    MAX_HEADER_BYTES = 512
};

enum channel_place channels_after(struct span prompt) {
    static const struct {
        const char *ending;
        enum channel_place place;
    } endings[] = {{START_MARK "assistant", CHANNELS_BEFORE_HEADER},
                   {CHANNEL_MARK "analysis" MESSAGE_MARK, CHANNELS_IN_THOUGHT},
                   {CHANNEL_MARK "final" MESSAGE_MARK, CHANNELS_IN_ANSWER}};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (span_ends_with(prompt, span_of(endings[i].ending)))
            return endings[i].place;
    return CHANNELS_UNUSED;
}

/* Each step returns how much it has used. One that neither uses text nor moves on
 * waits for more. */

static size_t find_header(struct channel_reader *reader, struct span text, bool is_last) {
    enum scan_match marks = scan_pattern(text, " <|"), names = scan_pattern(text, " to=");
    if (marks == SCAN_YES || names == SCAN_YES)
        reader->place = CHANNELS_IN_HEADER;
    else if (is_last || (marks == SCAN_NO && names == SCAN_NO))
        reader->place = CHANNELS_IN_ANSWER;
    return 0;
}

/* The first of these words that the header has decides. */
static enum channel_place place_after(struct span header) {
    static const struct {
        const char *word;
        enum channel_place place;
    } words[] = {{CHANNEL_MARK "final", CHANNELS_IN_ANSWER},
                 {CHANNEL_MARK "analysis", CHANNELS_IN_THOUGHT},
                 {"to=assistant", CHANNELS_IN_PREAMBLE},
                 {"to=", CHANNELS_IN_THOUGHT}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (memmem(header.bytes, header.n_bytes, words[i].word, strlen(words[i].word)))
            return words[i].place;
    return CHANNELS_IN_PREAMBLE;
}

static size_t end_of_last_marker(struct span text) {
    while (text.n_bytes > 0 && !span_ends_with(text, span_of("|>")))
        text.n_bytes--;
    return text.n_bytes;
}

/* A header that goes on and on has become the message. */
static size_t read_header(struct channel_reader *reader, struct span text) {
    struct span header = {text.bytes, min_size(text.n_bytes, MAX_HEADER_BYTES)};
    bool is_whole, is_call;
    size_t end = scan_find(header, MESSAGE_MARK, &is_whole);
    size_t recipient = scan_find((struct span){text.bytes, end}, RECIPIENT, &is_call);
    if (is_call && reader->takes_calls) {
        reader->place = CHANNELS_IN_CALLS;
        return recipient;
    }
    if (!is_whole && header.n_bytes < MAX_HEADER_BYTES)
        return 0;
    reader->place = place_after((struct span){text.bytes, end});
    return is_whole ? end + strlen(MESSAGE_MARK) : end_of_last_marker(header);
}

static void leave_message(struct channel_reader *reader) {
    reader->place = CHANNELS_BEFORE_HEADER;
    reader->is_within_message = false;
}

/* Several messages of one kind become paragraphs. */
static size_t read_message(struct channel_reader *reader, struct span text, bool is_last,
                           struct channel_texts out) {
    bool is_thought = reader->place == CHANNELS_IN_THOUGHT, has_ended = false;
    bool *has_text = is_thought ? &reader->has_thought : &reader->has_answer;
    struct buf *part = is_thought ? out.thought : out.answer;
    size_t end =
        reader->place == CHANNELS_IN_ANSWER ? text.n_bytes : scan_find(text, END_MARK, &has_ended);
    end = is_last && !has_ended ? text.n_bytes : end;
    if (end > 0) {
        buf_puts(part, *has_text && !reader->is_within_message ? "\n\n" : "");
        buf_append(part, text.bytes, end);
        *has_text = reader->is_within_message = true;
    }
    if (has_ended)
        leave_message(reader);
    return end; /* the marker begins the next header */
}

static size_t step(struct channel_reader *reader, struct span text, bool is_last,
                   struct channel_texts out) {
    switch (reader->place) {
    case CHANNELS_BEFORE_HEADER:
        return find_header(reader, text, is_last);
    case CHANNELS_IN_HEADER:
        return read_header(reader, text);
    case CHANNELS_IN_CALLS:
        buf_append(out.calls, text.bytes, text.n_bytes);
        return text.n_bytes;
    default:
        return read_message(reader, text, is_last, out);
    }
}

void channels_add(struct channel_reader *reader, struct span text, bool is_last,
                  struct channel_texts out) {
    struct buf *held = &reader->held;
    buf_append(held, text.bytes, text.n_bytes);
    out.answer->failed |= held->failed;
    size_t at = 0;
    for (bool has_moved = !held->failed; has_moved && at < held->size;) {
        enum channel_place before = reader->place;
        size_t n_used = step(reader, (struct span){held->data + at, held->size - at}, is_last, out);
        has_moved = n_used > 0 || reader->place != before;
        at += n_used;
    }
    buf_drop_front(held, at);
}

bool channels_meet(struct channel_reader *reader, struct span control, struct channel_texts out) {
    bool begins_header = span_is(control, END_MARK) || span_is(control, START_MARK) ||
                         span_is(control, CHANNEL_MARK);
    if (reader->place == CHANNELS_BEFORE_HEADER || reader->place == CHANNELS_IN_HEADER ||
        reader->place == CHANNELS_IN_CALLS)
        return begins_header || span_is(control, MESSAGE_MARK) || span_is(control, "<|constrain|>");
    if (begins_header) {
        channels_add(reader, span_of(""), true, out);
        leave_message(reader);
    }
    return begins_header;
}
