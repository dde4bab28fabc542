#include "route/journal.h"

#include "base/json.h"
#include "serve/exchange.h"

#include <stdlib.h>
#include <string.h>

#define DATA "data: "

bool journal_init(struct journal *journal, size_t n_choices) {
    *journal = (struct journal){calloc(n_choices, sizeof *journal->progress),
                                calloc(n_choices, sizeof *journal->tokens), n_choices};
    return journal->progress && journal->tokens;
}

void journal_free(struct journal *journal) {
    for (size_t c = 0; journal->tokens && c < journal->n_choices; c++)
        buf_free(&journal->tokens[c]);
    free(journal->tokens);
    free(journal->progress);
}

static enum journal_state garbled(isotile_error *cause) {
    error_write(cause, ISOTILE_ERR_FORMAT, "its stream is not what a router expects");
    return JOURNAL_BROKEN;
}

/* An error of the client's would come again on any replica. */
static enum journal_state read_error(const char *event, size_t n_bytes, isotile_error *cause) {
    json_t *json = json_parse_or_null(event + strlen(DATA), n_bytes - strlen(DATA));
    const json_t *error = json_member(json, "error"), *message = json_member(error, "message");
    enum journal_state state = JOURNAL_BROKEN;
    if (!json_is_string(message)) {
        garbled(cause);
    } else if (json_is_word(json_member(error, "type"), "invalid_request_error")) {
        error_write(cause, ISOTILE_ERR_INVALID, "%s", json_string_value(message));
        state = JOURNAL_REFUSED;
    } else {
        error_write(cause, ISOTILE_ERR_NETWORK, "%s", json_string_value(message));
        state =
            json_is_word(json_member(error, "code"), CODE_SHUTTING_DOWN) ? JOURNAL_STOPPED : state;
    }
    json_decref(json);
    return state;
}

static enum journal_state read_event(struct journal *journal, const char *event, size_t n_bytes,
                                     struct buf *out, isotile_error *cause) {
    if (event[0] == ':')
        return JOURNAL_OPEN;
    if (str_starts_with(event, DATA "[DONE]\n"))
        return JOURNAL_COMPLETE;
    if (str_starts_with(event, DATA))
        return read_error(event, n_bytes, cause);
    const char *data = (const char *)memchr(event, '\n', n_bytes) + 1;
    size_t n_data_bytes = n_bytes - (size_t)(data - event);
    if (!str_starts_with(data, DATA) && !str_starts_with(data, "event: "))
        return garbled(cause);
    if (str_starts_with(event, RELAY_USAGE_MARK "\n")) {
        buf_append(out, data, n_data_bytes);
        return JOURNAL_COMPLETE;
    }
    struct mark mark;
    const char *rest = relay_read_mark(event, &mark);
    if (!rest || mark.choice >= journal->n_choices ||
        mark.chunk > journal->progress[mark.choice].n_chunks)
        return garbled(cause);
    struct progress *progress = &journal->progress[mark.choice];
    struct buf *tokens = &journal->tokens[mark.choice];
    if (mark.chunk < progress->n_chunks)
        return JOURNAL_OPEN;
    relay_read_mark_tokens(rest, tokens);
    size_t n_tokens = tokens->size / sizeof(int32_t);
    journal->n_tokens += n_tokens - progress->tokens.n_ids;
    *progress =
        (struct progress){mark.chunk + 1, mark.n_cached, {(int32_t *)tokens->data, n_tokens}};
    buf_append(out, data, n_data_bytes);
    out->failed |= tokens->failed;
    return JOURNAL_OPEN;
}

enum journal_state journal_read(struct journal *journal, struct buf *received, struct buf *out,
                                isotile_error *cause) {
    enum journal_state state = JOURNAL_OPEN;
    size_t at = 0;
    for (const char *end; state == JOURNAL_OPEN && at < received->size &&
                          (end = memmem(received->data + at, received->size - at, "\n\n", 2));) {
        size_t n_bytes = (size_t)(end + 2 - received->data) - at;
        state = read_event(journal, received->data + at, n_bytes, out, cause);
        at += n_bytes;
    }
    buf_drop_front(received, at);
    return state;
}
