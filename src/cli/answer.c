#include "cli/answer.h"

#include "cli/flags.h"
#include "cli/print.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The engine whose answer is wanted. An interrupt takes it away. */
static _Atomic(isotile_engine *) answering;

void answer_interrupt(void) {
    isotile_engine *engine = atomic_exchange(&answering, NULL);
    if (engine)
        isotile_engine_interrupt(engine);
}

static isotile_status keep(struct answer *answer, const isotile_output *output,
                           isotile_error *err) {
    TRY(parts_add(&answer->parts, output, &answer->text, err));
    size_t n_tokens = answer->n_tokens + 1;
    if (!ARRAY_RESERVE(answer->tokens, answer->tokens_capacity, n_tokens) ||
        !ARRAY_RESERVE(answer->logprobs, answer->logprobs_capacity, n_tokens))
        return error_no_memory(err);
    if (answer->n_tokens == 0)
        answer->prefill_seconds = output->seconds;
    answer->decode_seconds = output->seconds - answer->prefill_seconds;
    answer->tokens[answer->n_tokens] = output->token;
    answer->logprobs[answer->n_tokens++] = output->logprob;
    answer->finish = output->finish;
    return ISOTILE_OK;
}

static isotile_status stream(const struct options *options, const struct cli_model *model,
                             isotile_request *request, struct npy *logits, struct answer *answer,
                             isotile_error *err) {
    while (answer->finish == ISOTILE_FINISH_NONE && atomic_load(&answering)) {
        isotile_output output = {.size = sizeof output};
        isotile_status status = isotile_request_next(request, &output, err);
        /* The loop's test tells our interrupt from one that came too late for the last answer. */
        if (status == ISOTILE_ERR_CANCELLED)
            continue;
        TRY(status);
        size_t n_shown = answer->text.size;
        TRY(keep(answer, &output, err));
        TRY(npy_add_row(logits, output.logits, model->info.n_vocab, err));
        if (!options->json && answer->text.size > n_shown)
            TRY(print_untrusted(answer->text.data + n_shown, answer->text.size - n_shown, err));
    }
    return ISOTILE_OK;
}

isotile_status answer_generate(const struct options *options, const struct cli_model *model,
                               const struct prompt *prompt, const isotile_grammar *grammar,
                               struct npy *logits, struct answer *answer, isotile_error *err) {
    isotile_sampling sampling;
    isotile_sampling_init(model->engine, &sampling, sizeof sampling);
    flags_apply_sampling(options, &sampling);
    sampling.keep_logits = logits->name != NULL;
    sampling.grammar = grammar;
    TRY(parts_open(model->tokenizer, prompt, &sampling, &answer->parts, err));
    isotile_request *request;
    TRY(isotile_request_open(model->engine, prompt->tokens, prompt->n_tokens, &sampling, &request,
                             err));
    atomic_store(&answering, model->engine);
    isotile_status status = stream(options, model, request, logits, answer, err);
    atomic_store(&answering, NULL);
    answer->seed = isotile_request_seed(request);
    answer->n_prompt = prompt->n_tokens;
    answer->n_cached = isotile_request_cached_tokens(request);
    answer->drafts = draft_figures_of_request(model, request);
    answer->fills_context =
        answer->finish == ISOTILE_FINISH_LENGTH && answer->n_tokens != sampling.max_tokens;
    isotile_request_close(request);

    const struct buf *text = &answer->text;
    if (options->json || !text->size || text->data[text->size - 1] == '\n')
        return status;
    if (status == ISOTILE_OK)
        return print_bytes("\n", 1, err);
    print_bytes("\n", 1, NULL); /* so that the error begins a line */
    return status;
}

double answer_prefill_speed(const struct answer *answer) {
    return answer->n_tokens
               ? (double)(answer->n_prompt - answer->n_cached) / answer->prefill_seconds
               : 0;
}

/* The first token comes with the prefill. */
double answer_decode_speed(const struct answer *answer) {
    return answer->n_tokens > 1 ? (double)(answer->n_tokens - 1) / answer->decode_seconds : 0;
}

void answer_print_statistics(const struct answer *answer) {
    print_note("[prompt %zu tokens, %.1f/s; reply %zu tokens, %.1f/s%s; seed %" PRIu64 "]",
               answer->n_prompt, answer_prefill_speed(answer), answer->n_tokens,
               answer_decode_speed(answer), draft_figures_summary(&answer->drafts, "; ").text,
               answer->seed);
}

void answer_free(struct answer *answer) {
    buf_free(&answer->text);
    parts_free(&answer->parts);
    free(answer->tokens);
    free(answer->logprobs);
    *answer = (struct answer){0};
}
