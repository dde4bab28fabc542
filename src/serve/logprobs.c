#include "serve/logprobs.h"

#include "base/json_out.h"
#include "base/utf8.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const float lowest_logprob = -9999; /* OpenAI's stand-in for minus infinity */

void logprobs_write_token(struct buf *out, const char *key, const isotile_tokenizer *tokenizer,
                          int32_t token) {
    size_t n_bytes;
    const char *bytes = isotile_token_bytes(tokenizer, token, &n_bytes);
    if (utf8_valid_length(bytes, n_bytes) == n_bytes) {
        json_out_text(out, key, bytes, n_bytes);
        return;
    }
    json_out_raw(out, key, "\"bytes:");
    for (size_t i = 0; i < n_bytes; i++)
        buf_printf(out, "\\\\x%02x", (uint8_t)bytes[i]);
    buf_putc(out, '"');
}

static void write_logprob(struct buf *out, const char *key, float logprob) {
    json_out_real(out, key, logprob < lowest_logprob ? lowest_logprob : logprob);
}

/* Leaves the object open. */
static void begin_entry(struct buf *out, const isotile_tokenizer *tokenizer,
                        isotile_logprob entry) {
    size_t n_bytes;
    const char *bytes = isotile_token_bytes(tokenizer, entry.token, &n_bytes);
    json_out_begin(out, NULL, '{');
    logprobs_write_token(out, "token", tokenizer, entry.token);
    write_logprob(out, "logprob", entry.logprob);
    json_out_begin(out, "bytes", '[');
    for (size_t i = 0; i < n_bytes; i++)
        json_out_count(out, NULL, (uint8_t)bytes[i]);
    buf_putc(out, ']');
}

void logprobs_add_chat(struct logprobs *logprobs, const isotile_tokenizer *tokenizer,
                       const isotile_output *output) {
    struct buf *out = &logprobs->entries;
    begin_entry(out, tokenizer, (isotile_logprob){output->token, output->logprob});
    json_out_begin(out, "top_logprobs", '[');
    for (size_t i = 0; i < output->n_top; i++) {
        begin_entry(out, tokenizer, output->top[i]);
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}

static bool is_spelled_among(const isotile_tokenizer *tokenizer, int32_t token,
                             const isotile_logprob *others, size_t n_others) {
    size_t n_bytes, n_other;
    const char *bytes = isotile_token_bytes(tokenizer, token, &n_bytes);
    for (size_t i = 0; i < n_others; i++) {
        const char *other = isotile_token_bytes(tokenizer, others[i].token, &n_other);
        if (n_other == n_bytes && memcmp(bytes, other, n_bytes) == 0)
            return true;
    }
    return false;
}

/* The likeliest tokens and the token itself. Of two with one spelling, the likelier stays. */
static void write_top_map(struct buf *out, const isotile_tokenizer *tokenizer,
                          const isotile_output *output) {
    json_out_begin(out, NULL, '{');
    for (size_t i = 0; i <= output->n_top; i++) {
        isotile_logprob entry =
            i < output->n_top ? output->top[i] : (isotile_logprob){output->token, output->logprob};
        if (is_spelled_among(tokenizer, entry.token, output->top, i))
            continue;
        logprobs_write_token(out, NULL, tokenizer, entry.token);
        buf_putc(out, ':');
        write_logprob(out, NULL, entry.logprob);
    }
    buf_putc(out, '}');
}

void logprobs_add_text(struct logprobs *logprobs, const isotile_tokenizer *tokenizer,
                       const isotile_output *output, size_t offset) {
    logprobs_write_token(&logprobs->tokens, NULL, tokenizer, output->token);
    write_logprob(&logprobs->values, NULL, output->logprob);
    json_out_count(&logprobs->offsets, NULL, offset);
    if (isnan(output->logprob))
        json_out_raw(&logprobs->tops, NULL, "null");
    else
        write_top_map(&logprobs->tops, tokenizer, output);
}

static void write_rank(struct buf *out, const isotile_tokenizer *tokenizer, isotile_logprob entry,
                       size_t rank) {
    char id[16];
    snprintf(id, sizeof id, "%d", (int)entry.token);
    json_out_begin(out, id, '{');
    write_logprob(out, "logprob", entry.logprob);
    json_out_count(out, "rank", rank);
    logprobs_write_token(out, "decoded_token", tokenizer, entry.token);
    buf_putc(out, '}');
}

void logprobs_write_ranked(struct buf *out, const isotile_tokenizer *tokenizer,
                           const isotile_output *output, size_t n_top) {
    json_out_begin(out, NULL, '{');
    write_rank(out, tokenizer, (isotile_logprob){output->token, output->logprob}, output->rank);
    for (size_t i = 0; i < min_size(n_top, output->n_top); i++)
        if (output->top[i].token != output->token)
            write_rank(out, tokenizer, output->top[i], i + 1);
    buf_putc(out, '}');
}

void logprobs_move(struct logprobs *logprobs, bool is_chat, struct buf *out) {
    json_out_begin(out, "logprobs", '{');
    if (is_chat) {
        json_out_move_array(out, "content", &logprobs->entries);
        json_out_raw(out, "refusal", "null");
    } else {
        json_out_move_array(out, "tokens", &logprobs->tokens);
        json_out_move_array(out, "token_logprobs", &logprobs->values);
        json_out_move_array(out, "top_logprobs", &logprobs->tops);
        json_out_move_array(out, "text_offset", &logprobs->offsets);
    }
    buf_putc(out, '}');
}

void logprobs_free(struct logprobs *logprobs) {
    buf_free(&logprobs->entries);
    buf_free(&logprobs->tokens);
    buf_free(&logprobs->values);
    buf_free(&logprobs->tops);
    buf_free(&logprobs->offsets);
}
