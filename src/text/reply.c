#include "text/reply.h"

#include "base/arena.h"
#include "base/utf8.h"
#include "text/unicode.h"

#include <stdlib.h>
#include <string.h>

/* A stop string as a Knuth-Morris-Pratt automaton, which sees each byte of the reply once. */
struct stop {
    const char *text;
    size_t n_bytes;
    size_t *fallback; /* [i]: the longest proper prefix that also ends text[0..i] */
    size_t n_matched; /* the longest prefix that ends the reply so far */
};

struct reply {
    const struct tokenizer *tokenizer;
    struct arena arena;
    struct stop *stops;
    size_t n_stops;
    struct buf unfinished; /* the first bytes of a character */
    struct buf text;       /* valid UTF-8, of which the first `n_released` bytes are out */
    size_t n_released;
    bool has_begun; /* a token of the prompt or the reply has added text */
    bool has_stopped, keeps_stop, spells_controls;
    size_t n_tokens, min_tokens;
};

static size_t stop_advance(const struct stop *stop, size_t n_matched, char byte) {
    while (n_matched && stop->text[n_matched] != byte)
        n_matched = stop->fallback[n_matched - 1];
    return n_matched + (stop->text[n_matched] == byte);
}

static isotile_status add_stop(struct reply *reply, const char *text, isotile_error *err) {
    size_t n_bytes = strlen(text);
    if (utf8_valid_length(text, n_bytes) < n_bytes)
        return error_set(err, ISOTILE_ERR_INVALID, "a stop string is not valid UTF-8");
    if (!n_bytes)
        return ISOTILE_OK;
    struct stop stop = {.text = arena_copy(&reply->arena, text, n_bytes),
                        .n_bytes = n_bytes,
                        .fallback = arena_array(&reply->arena, n_bytes, sizeof(size_t))};
    if (!stop.text || !stop.fallback)
        return error_no_memory(err);
    for (size_t i = 1; i < n_bytes; i++)
        stop.fallback[i] = stop_advance(&stop, stop.fallback[i - 1], text[i]);
    reply->stops[reply->n_stops++] = stop;
    return ISOTILE_OK;
}

static isotile_status add_stops(struct reply *reply, const char *const *stop, size_t n_stop,
                                isotile_error *err) {
    if (!n_stop)
        return ISOTILE_OK;
    reply->stops = arena_array(&reply->arena, n_stop, sizeof *reply->stops);
    if (!reply->stops)
        return error_no_memory(err);
    for (size_t i = 0; i < n_stop; i++) {
        if (!stop || !stop[i])
            return error_set(err, ISOTILE_ERR_INVALID, "stop string %zu is NULL", i);
        TRY(add_stop(reply, stop[i], err));
    }
    return ISOTILE_OK;
}

static bool adds_text(const struct tokenizer *tokenizer, int32_t token) {
    size_t n_bytes;
    tokenizer_bytes(tokenizer, token, &n_bytes);
    return n_bytes && !tokenizer_is_control(tokenizer, token);
}

isotile_status reply_create(const struct tokenizer *tokenizer, const int32_t *prompt,
                            size_t n_prompt, const struct reply_options *options,
                            struct reply **reply, isotile_error *err) {
    *reply = NULL;
    struct reply *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(err);
    made->tokenizer = tokenizer;
    made->keeps_stop = options->keeps_stop;
    made->spells_controls = options->spells_controls;
    made->min_tokens = options->min_tokens;
    made->has_begun = options->is_verbatim;
    for (size_t i = 0; i < n_prompt && !made->has_begun; i++)
        made->has_begun = adds_text(tokenizer, prompt[i]);
    isotile_status status = add_stops(made, options->stop, options->n_stop, err);
    if (status == ISOTILE_OK)
        *reply = made;
    else
        reply_destroy(made);
    return status;
}

void reply_destroy(struct reply *reply) {
    if (!reply)
        return;
    arena_free(&reply->arena);
    buf_free(&reply->unfinished);
    buf_free(&reply->text);
    free(reply);
}

/* Shows the stop strings the text from `from` on, and returns how much of all the text is final.
 * The string that is completed first ends the reply, so that it does not matter how tokens fall. */
static size_t watch_stops(struct reply *reply, size_t from) {
    size_t n_held = 0;
    for (size_t at = from; at < reply->text.size; at++) {
        size_t n_completed = 0;
        n_held = 0;
        for (struct stop *stop = reply->stops; stop < reply->stops + reply->n_stops; stop++) {
            stop->n_matched = stop_advance(stop, stop->n_matched, reply->text.data[at]);
            if (stop->n_matched == stop->n_bytes && reply->n_tokens <= reply->min_tokens)
                stop->n_matched = stop->fallback[stop->n_bytes - 1];
            n_held = max_size(n_held, stop->n_matched);
            if (stop->n_matched == stop->n_bytes)
                n_completed = max_size(n_completed, stop->n_bytes);
        }
        if (n_completed) {
            reply->has_stopped = true;
            return at + 1 - (reply->keeps_stop ? 0 : n_completed);
        }
    }
    return reply->text.size - n_held;
}

static void release(struct reply *reply, bool is_final, struct buf *out) {
    struct buf *unfinished = &reply->unfinished, *text = &reply->text;
    size_t n_seen = text->size, end = reply->n_released;
    buf_drop_front(unfinished, unicode_repair(unfinished->data, unfinished->size, is_final, text));
    out->failed |= unfinished->failed || text->failed;
    if (text->size > n_seen)
        end = reply->n_stops ? watch_stops(reply, n_seen) : text->size;
    if (is_final && !reply->has_stopped)
        end = text->size;
    if (end > reply->n_released)
        buf_append(out, text->data + reply->n_released, end - reply->n_released);
    reply->n_released = end;
    /* Moving held text only once as much has gone out keeps the time linear. */
    if (end >= text->size - end) {
        buf_drop_front(text, end);
        reply->n_released = 0;
    }
}

/* A control token can be markup, and the text before it must not come out after it. */
static void release_held_text(struct reply *reply, struct buf *out) {
    if (reply->text.size > reply->n_released)
        buf_append(out, reply->text.data + reply->n_released, reply->text.size - reply->n_released);
    reply->n_released = reply->text.size;
    for (size_t i = 0; i < reply->n_stops; i++)
        reply->stops[i].n_matched = 0;
}

bool reply_add(struct reply *reply, int32_t token, struct buf *out) {
    reply->n_tokens++;
    bool is_text = adds_text(reply->tokenizer, token);
    if (!reply->has_stopped && !reply->spells_controls &&
        tokenizer_is_control(reply->tokenizer, token))
        release_held_text(reply, out);
    if (reply->has_stopped || !(is_text || reply->spells_controls))
        return reply->has_stopped;
    size_t n_bytes;
    const char *bytes = tokenizer_bytes(reply->tokenizer, token, &n_bytes);
    if (reply->has_begun || !is_text)
        buf_append(&reply->unfinished, bytes, n_bytes);
    else
        tokenizer_append_first(reply->tokenizer, token, &reply->unfinished);
    reply->has_begun |= is_text;
    release(reply, false, out);
    return reply->has_stopped;
}

void reply_finish(struct reply *reply, struct buf *out) {
    if (!reply->has_stopped)
        release(reply, true, out);
}
