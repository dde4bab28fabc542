#include "serve/dialect/transcript.h"

#include "base/json_out.h"

#include <string.h>

struct buf *transcript_begin_event(struct transcript *t, const char *type) {
    buf_printf(&t->events, "event: %s\ndata: {\"type\":\"%s\"", type, type);
    return &t->events;
}

void transcript_end_event(struct transcript *t) {
    buf_puts(&t->events, "}\n\n");
    t->n_events++;
}

void transcript_write_extras(const struct transcript *t, struct buf *out) {
    json_out_string(out, "system_fingerprint", t->fingerprint);
    params_write_seed(t->params, out);
    if (!t->params->return_token_ids || t->finish == ISOTILE_FINISH_NONE)
        return;
    json_out_tokens(out, "prompt_token_ids", t->prompt->tokens, t->prompt->n_tokens);
    json_out_tokens(out, "token_ids", (const int32_t *)t->token_ids.data,
                    t->token_ids.size / sizeof(int32_t));
}

static void tell(struct transcript *t, void (*write_events)(struct transcript *)) {
    if (t->params->stream)
        write_events(t);
}

/* ---- Blocks ---- */

static bool has_lost_text(const struct block *block) {
    return block->text.failed || block->name.failed || block->call_id.failed ||
           block->logprobs.failed;
}

static void free_block(struct transcript *t) {
    struct buf *bufs[] = {&t->block.text, &t->block.name, &t->block.call_id, &t->block.logprobs};
    t->has_failed |= has_lost_text(&t->block);
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    t->block = (struct block){0};
}

static void close_block(struct transcript *t, bool is_cut) {
    if (t->block.kind == BLOCK_NONE)
        return;
    t->block.is_cut = is_cut;
    t->has_cut_call |= is_cut && t->block.kind == BLOCK_CALL;
    t->dialect->write_block(t, &t->blocks);
    tell(t, t->dialect->tell_block_end);
    free_block(t);
    t->n_blocks++;
}

/* `call` is NULL unless it is one. */
static void open_block(struct transcript *t, enum block_kind kind, const isotile_piece *call) {
    close_block(t, t->block.kind == BLOCK_CALL);
    t->block.kind = kind;
    if (call) {
        buf_append(&t->block.name, call->text, call->n_bytes);
        buf_puts(&t->block.call_id, call->call_id);
        t->n_calls++;
    }
    tell(t, t->dialect->tell_block);
}

static void add_text(struct transcript *t, enum block_kind kind, const isotile_piece *piece) {
    const struct buf *entries = &t->logprobs.entries;
    if (t->block.kind != kind)
        open_block(t, kind, NULL);
    buf_append(&t->block.text, piece->text, piece->n_bytes);
    if (kind == BLOCK_TEXT && entries->size)
        json_out_raw(&t->block.logprobs, NULL, entries->data);
    if (kind == BLOCK_THOUGHT)
        t->n_thought_tokens += t->n_tokens - t->n_placed_tokens;
    if (t->params->stream)
        t->dialect->tell_delta(t, piece->text, piece->n_bytes);
}

static void add_piece(struct transcript *t, const isotile_piece *piece) {
    switch (piece->kind) {
    case ISOTILE_PIECE_THOUGHT:
        add_text(t, BLOCK_THOUGHT, piece);
        break;
    case ISOTILE_PIECE_ANSWER:
        add_text(t, BLOCK_TEXT, piece);
        break;
    case ISOTILE_PIECE_CALL:
        open_block(t, BLOCK_CALL, piece);
        break;
    case ISOTILE_PIECE_ARGUMENTS:
        add_text(t, BLOCK_CALL, piece);
        break;
    case ISOTILE_PIECE_CALL_END:
        close_block(t, false);
        break;
    }
    t->n_placed_tokens = t->n_tokens;
    buf_truncate(&t->logprobs.entries, 0);
}

/* ---- The whole ---- */

void transcript_open(struct transcript *t) {
    t->has_failed =
        isotile_reader_open(t->service->tokenizer, t->prompt->tokens, t->prompt->n_tokens,
                            &t->params->sampling, &t->reader, NULL) != ISOTILE_OK;
    if (!t->dialect->starts_with_usage)
        tell(t, t->dialect->tell_start);
}

void transcript_free(struct transcript *t) {
    isotile_reader_close(t->reader);
    t->reader = NULL;
    free_block(t);
    buf_free(&t->blocks);
    logprobs_free(&t->logprobs);
    buf_free(&t->token_ids);
    buf_free(&t->events);
}

/* What may begin a stop string is held back, so the last output has all of it. */
static const char *find_stop(const isotile_sampling *sampling, const isotile_output *output) {
    const char *found = NULL;
    for (size_t i = 0; output->finish == ISOTILE_FINISH_STOP && i < sampling->n_stop; i++) {
        size_t n = strlen(sampling->stop[i]);
        if (n > (found ? strlen(found) : 0) && n <= output->n_bytes &&
            memcmp(output->text + output->n_bytes - n, sampling->stop[i], n) == 0)
            found = sampling->stop[i];
    }
    return found;
}

/* Clients take a first block for granted. */
static void finish(struct transcript *t, isotile_finish finish, struct buf *out) {
    if (t->n_blocks == 0 && t->block.kind == BLOCK_NONE)
        open_block(t, BLOCK_TEXT, NULL);
    close_block(t, finish == ISOTILE_FINISH_LENGTH || t->block.kind == BLOCK_CALL);
    t->finish = finish;
    if (t->params->stream)
        t->dialect->tell_end(t);
    else
        t->dialect->write_reply(t, out);
}

void transcript_add(struct transcript *t, const isotile_output *output, size_t n_cached,
                    struct buf *out) {
    const struct params *params = t->params;
    t->n_cached = n_cached;
    if (t->n_tokens == 0 && t->dialect->starts_with_usage)
        tell(t, t->dialect->tell_start);
    t->n_tokens++;
    if (params->return_token_ids)
        buf_append(&t->token_ids, &output->token, sizeof output->token);
    if (params->logprobs)
        logprobs_add_chat(&t->logprobs, t->service->tokenizer, output);

    isotile_output shown = *output;
    t->stop = find_stop(&params->sampling, output);
    if (t->stop && !params->sampling.keep_stop)
        shown.n_bytes -= strlen(t->stop);
    if (!t->has_failed)
        t->has_failed = isotile_reader_add(t->reader, &shown, NULL) != ISOTILE_OK;
    for (isotile_piece piece = {sizeof piece};
         !t->has_failed && isotile_reader_next(t->reader, &piece);)
        add_piece(t, &piece);
    if (output->finish != ISOTILE_FINISH_NONE)
        finish(t, output->finish, out);
    out->failed |= t->has_failed || has_lost_text(&t->block) || t->blocks.failed ||
                   t->logprobs.entries.failed || t->token_ids.failed || t->events.failed;
}
