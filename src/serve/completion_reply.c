#include "serve/completion_reply.h"

#include "base/json_out.h"

#include <string.h>

/* Leaves the array of choices open. */
static void begin_reply(const struct completion *completion, struct buf *out) {
    const struct params *params = &completion->params;
    const char *chat_object = params->stream ? "chat.completion.chunk" : "chat.completion";
    buf_printf(out, "%s{\"id\":\"%scmpl-%s\"", params->stream ? "data: " : "",
               is_chat(completion) ? "chat" : "", completion->id);
    json_out_string(out, "object", is_chat(completion) ? chat_object : "text_completion");
    json_out_integer(out, "created", completion->created);
    json_out_string(out, "model", completion->service->options.model_name);
    json_out_string(out, "system_fingerprint", completion->edition.fingerprint);
    params_write_seed(params, out);
    if (params->return_token_ids && is_chat(completion) &&
        !completion->parts[0].choices->has_been_written)
        json_out_tokens(out, "prompt_token_ids", completion->prompts->tokens,
                        completion->prompts->n_tokens);
    json_out_begin(out, "choices", '[');
}

static void end_reply(const struct completion *completion, bool has_usage, struct buf *out) {
    struct usage usage = completion->usage;
    buf_putc(out, ']');
    if (has_usage) {
        json_out_begin(out, "usage", '{');
        json_out_count(out, "prompt_tokens", usage.n_prompt);
        json_out_count(out, "completion_tokens", usage.n_generated);
        json_out_count(out, "total_tokens", usage.n_prompt + usage.n_generated);
        json_out_begin(out, "prompt_tokens_details", '{');
        json_out_count(out, "cached_tokens", usage.n_cached);
        buf_putc(out, '}');
        if (is_chat(completion)) {
            json_out_begin(out, "completion_tokens_details", '{');
            json_out_count(out, "reasoning_tokens", usage.n_reasoning);
            buf_putc(out, '}');
        }
        buf_putc(out, '}');
    }
    buf_puts(out, completion->params.stream ? "}\n\n" : "}");
}

/* Returns where the chunk begins. */
static size_t begin_chunk(const struct completion *completion, struct choice *choice,
                          struct buf *out) {
    size_t start = out->size;
    if (completion->relay) {
        const struct part *part = &completion->parts[choice->index / n_choices(completion)];
        relay_write_mark(out, (struct mark){choice->index, choice->n_chunks, part->n_cached},
                         &choice->unmarked);
    }
    return start;
}

/* A choice's chunks follow from its tokens, so those of a resumed one are written and
 * taken back. */
static void end_chunk(const struct completion *completion, struct choice *choice, size_t start,
                      struct buf *out) {
    if (choice->n_chunks++ < progress_of(completion, choice->index).n_chunks)
        buf_truncate(out, start);
}

void completion_write_chunk(const struct completion *completion, struct choice *choice,
                            struct buf *out) {
    if (!completion->params.stream)
        return;
    size_t start = begin_chunk(completion, choice, out);
    begin_reply(completion, out);
    choice_move(choice, out);
    end_reply(completion, completion->params.continuous_usage, out);
    end_chunk(completion, choice, start, out);
}

/* To a router, each event of a dialect is a chunk. */
void completion_write_events(struct completion *completion, struct buf *out) {
    struct buf *events = &completion->transcript.events;
    struct choice *choice = completion->parts->choices;
    out->failed |= events->failed;
    for (const char *at = events->data, *end; at && (end = strstr(at, "\n\n")); at = end + 2) {
        size_t start = out->size;
        if (completion->relay && choice->finish != ISOTILE_FINISH_NONE && !end[2])
            buf_puts(out, RELAY_USAGE_MARK "\n");
        else
            begin_chunk(completion, choice, out);
        buf_append(out, at, (size_t)(end + 2 - at));
        end_chunk(completion, choice, start, out);
    }
    buf_truncate(events, 0);
}

void completion_write_end(const struct completion *completion, struct buf *out) {
    const struct params *params = &completion->params;
    if (completion->dialect || (params->stream && !params->include_usage))
        return;
    if (params->stream && completion->relay)
        buf_puts(out, RELAY_USAGE_MARK "\n");
    begin_reply(completion, out);
    for (size_t p = 0; !params->stream && p < completion->n_parts; p++) {
        for (size_t c = 0; c < n_choices(completion); c++) {
            choice_move(&completion->parts[p].choices[c], out);
            choice_free(&completion->parts[p].choices[c]);
        }
    }
    end_reply(completion, true, out);
}

void completion_write_start(struct completion *completion, struct buf *out) {
    if (completion->dialect)
        completion_write_events(completion, out);
    else if (is_chat(completion)) /* each choice begins with its role */
        for (size_t c = 0; c < n_choices(completion); c++)
            completion_write_chunk(completion, &completion->parts[0].choices[c], out);
}
