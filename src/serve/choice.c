#include "serve/choice.h"

#include "base/json_out.h"
#include "base/utf8.h"

#include <math.h>
#include <string.h>

static bool is_chat(const struct choice *choice) {
    return choice->params->endpoint == ENDPOINT_CHAT;
}

static bool echoes_logprobs(const struct params *params) {
    return params->echo && params->logprobs;
}

/* Moves on in the prompt's text to a character, or to its end. */
static void pass_characters(struct choice *choice, size_t n_characters) {
    const struct token_prompt *prompt = choice->prompt;
    for (size_t *at = &choice->n_echoed_bytes;
         *at < prompt->n_bytes && choice->n_echoed_characters < n_characters;
         choice->n_echoed_characters++)
        *at += utf8_decode(prompt->text + *at, prompt->n_bytes - *at, &(int32_t){0});
}

static bool comes_next(const struct choice *choice, const char *bytes, size_t n_bytes) {
    size_t at = choice->n_echoed_bytes;
    return n_bytes <= choice->prompt->n_bytes - at &&
           memcmp(choice->prompt->text + at, bytes, n_bytes) == 0;
}

/* The tokenizer may have added the token, or its first space, or may have normalised the text. */
static void echo_token(struct choice *choice, const isotile_output *output) {
    size_t n_bytes;
    const char *bytes = isotile_token_bytes(choice->tokenizer, output->token, &n_bytes);
    if (n_bytes > 0 && !comes_next(choice, bytes, n_bytes)) {
        bool has_added_space = bytes[0] == ' ' && comes_next(choice, bytes + 1, n_bytes - 1);
        bytes += has_added_space;
        n_bytes = isotile_token_is_special(choice->tokenizer, output->token)
                      ? 0
                      : n_bytes - has_added_space;
    }
    size_t offset = offsets_add(&choice->offsets, bytes, n_bytes);
    pass_characters(choice, choice->offsets.n_characters);
    logprobs_add_text(&choice->logprobs, choice->tokenizer, output,
                      min_size(offset, choice->n_echoed_characters));
}

void choice_init(struct choice *choice, const struct params *params,
                 const isotile_tokenizer *tokenizer, const struct token_prompt *prompt,
                 size_t index, bool only_counts) {
    *choice = (struct choice){params, tokenizer, prompt, index, .only_counts = only_counts};
    if (is_chat(choice) && !only_counts)
        message_init(&choice->message, params, tokenizer, prompt);
    if (params->echo)
        buf_append(&choice->text, prompt->text, prompt->n_bytes);
    if (params->prompt_logprobs)
        json_out_raw(&choice->prompt_logprobs, NULL, "null");
    if (echoes_logprobs(params))
        echo_token(choice, &(isotile_output){.token = prompt->tokens[0], .logprob = NAN});
}

void choice_free(struct choice *choice) {
    buf_free(&choice->text);
    buf_free(&choice->token_ids);
    buf_free(&choice->prompt_logprobs);
    buf_free(&choice->unmarked);
    logprobs_free(&choice->logprobs);
    message_free(&choice->message);
}

void choice_add(struct choice *choice, const isotile_output *given) {
    const struct params *params = choice->params;
    isotile_output trimmed = *given, *output = &trimmed; /* the prompt may want more of the top */
    trimmed.n_top = min_size(given->n_top, params->n_top_logprobs);
    if (output->is_prompt) {
        if (params->prompt_logprobs)
            logprobs_write_ranked(&choice->prompt_logprobs, choice->tokenizer, given,
                                  params->n_prompt_logprobs);
        if (echoes_logprobs(params))
            echo_token(choice, output);
        return;
    }
    if (choice->n_tokens++ == 0) {
        choice->first_seconds = output->seconds;
        pass_characters(choice, echoes_logprobs(params) ? SIZE_MAX : 0);
        choice->offsets = (struct offsets){choice->n_echoed_characters};
    }
    choice->last_seconds = output->seconds;
    choice->finish = output->finish;
    choice->is_resumed |= output->is_resumed;
    if (choice->only_counts)
        return;
    if (params->return_token_ids)
        json_out_integer(&choice->token_ids, NULL, output->token);

    if (is_chat(choice)) {
        message_add(&choice->message, output);
        if (params->logprobs)
            logprobs_add_chat(&choice->logprobs, choice->tokenizer, output);
        return;
    }
    size_t n_bytes;
    const char *bytes = isotile_token_bytes(choice->tokenizer, output->token, &n_bytes);
    bool is_hidden =
        params->skip_special_tokens && isotile_token_is_special(choice->tokenizer, output->token);
    buf_append(&choice->text, output->text, output->n_bytes);
    if (params->logprobs)
        logprobs_add_text(&choice->logprobs, choice->tokenizer, output,
                          offsets_add(&choice->offsets, bytes, is_hidden ? 0 : n_bytes));
}

bool choice_has_news(const struct choice *choice) {
    return choice->text.size || message_has_news(&choice->message) ||
           choice->finish != ISOTILE_FINISH_NONE || choice->params->logprobs ||
           choice->params->return_token_ids;
}

static const char *finish_reason(const struct choice *choice) {
    if (choice->finish == ISOTILE_FINISH_STOP)
        return message_is_calls(&choice->message) ? "tool_calls" : "stop";
    return choice->finish == ISOTILE_FINISH_LENGTH ? "length" : choice->is_aborted ? "abort" : NULL;
}

void choice_move(struct choice *choice, struct buf *out) {
    const struct params *params = choice->params;
    json_out_begin(out, NULL, '{');
    json_out_count(out, "index", choice->index);
    if (is_chat(choice))
        message_move(&choice->message, !choice->has_been_written, out);
    else
        json_out_move_text(out, "text", &choice->text);
    if (params->logprobs && !(is_chat(choice) && choice->n_tokens == 0))
        logprobs_move(&choice->logprobs, is_chat(choice), out);
    else
        json_out_raw(out, "logprobs", "null");
    json_out_string(out, "finish_reason", finish_reason(choice));
    if (params->prompt_logprobs && !choice->has_been_written)
        json_out_move_array(out, "prompt_logprobs", &choice->prompt_logprobs);
    if (params->return_token_ids)
        json_out_move_array(out, "token_ids", &choice->token_ids);
    if (params->return_token_ids && !is_chat(choice) && !choice->has_been_written)
        json_out_tokens(out, "prompt_token_ids", choice->prompt->tokens, choice->prompt->n_tokens);
    buf_putc(out, '}');
    choice->has_been_written = true;
}

void choice_observe(const struct choice *choice, struct metrics *metrics, double queue_seconds) {
    double decode_seconds = choice->last_seconds - choice->first_seconds;
    metrics_count_finish(metrics, choice->finish);
    if (choice->finish == ISOTILE_FINISH_NONE || choice->n_tokens == 0 || choice->is_resumed)
        return;
    metrics_observe(metrics, MEASURE_WHOLE_TIME, choice->last_seconds);
    metrics_observe(metrics, MEASURE_QUEUE_TIME, queue_seconds);
    metrics_observe(metrics, MEASURE_PREFILL_TIME, choice->first_seconds - queue_seconds);
    metrics_observe(metrics, MEASURE_DECODE_TIME, decode_seconds);
    metrics_observe(metrics, MEASURE_PROMPT_TOKENS, (double)choice->prompt->n_tokens);
    metrics_observe(metrics, MEASURE_REPLY_TOKENS, (double)choice->n_tokens);
    if (choice->n_tokens > 1)
        metrics_observe(metrics, MEASURE_TIME_PER_TOKEN,
                        decode_seconds / (double)(choice->n_tokens - 1));
}
