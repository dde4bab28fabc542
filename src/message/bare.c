#include "message/bare.h"

#include "message/scan.h"

#include <string.h>

/* Each step returns how much it has used. One that neither uses text nor moves on
 * waits for more. */

static bool is_space(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\n';
}

static size_t open_string(struct bare_reader *reader, struct span text, struct buf *json) {
    if (text.n_bytes < strlen(BARE_QUOTE))
        return 0;
    buf_putc(json, '"');
    reader->state = BARE_IN_STRING;
    return strlen(BARE_QUOTE);
}

static size_t read_outside(struct bare_reader *reader, struct span text, struct buf *json) {
    struct buf *brackets = &reader->brackets;
    char byte = text.bytes[0];
    if (byte == BARE_QUOTE[0])
        return open_string(reader, text, json);
    if (!is_space(byte))
        buf_putc(json, byte);
    if (byte == ',' || byte == ':')
        buf_putc(json, ' ');
    if (byte == '{' || byte == '[')
        buf_putc(brackets, byte);
    if ((byte == '}' || byte == ']') && brackets->size > 0)
        buf_truncate(brackets, brackets->size - 1);
    json->failed |= brackets->failed;
    if (brackets->size == 0)
        reader->state = BARE_ENDED;
    else if ((byte == '{' || byte == ',') && brackets->data[brackets->size - 1] == '{')
        reader->state = BARE_BEFORE_KEY;
    return 1;
}

static size_t find_key(struct bare_reader *reader, struct span text, struct buf *json) {
    if (is_space(text.bytes[0]))
        return 1;
    bool is_bare = text.bytes[0] != '}' && text.bytes[0] != BARE_QUOTE[0];
    reader->state = is_bare ? BARE_IN_KEY : BARE_OUTSIDE;
    buf_puts(json, is_bare ? "\"" : "");
    return 0;
}

/* A key's colon is left for the next step. */
static size_t read_text(struct bare_reader *reader, struct span text, struct buf *json) {
    bool is_key = reader->state == BARE_IN_KEY, is_found;
    size_t end = scan_find(text, is_key ? ":" : BARE_QUOTE, &is_found);
    append_escaped(json, (struct span){text.bytes, end});
    if (!is_found)
        return end;
    buf_putc(json, '"');
    reader->state = BARE_OUTSIDE;
    return end + (is_key ? 0 : strlen(BARE_QUOTE));
}

size_t bare_reader_add(struct bare_reader *reader, struct span text, struct buf *json) {
    size_t at = 0;
    for (bool has_moved = true; has_moved && at < text.n_bytes && reader->state != BARE_ENDED;) {
        unsigned before = reader->state;
        size_t n_used =
            (before == BARE_OUTSIDE      ? read_outside
             : before == BARE_BEFORE_KEY ? find_key
                                         : read_text)(reader, span_from(text, at), json);
        has_moved = n_used > 0 || reader->state != before;
        at += n_used;
    }
    return at;
}
