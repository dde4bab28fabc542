/* Usage: MODEL DRAFTER N_DRAFTS TEMPERATURE PROMPT...
 *
 * Generates for all prompts at once, twice, with the seeds 0, 1 and so on. A prompt is token ids
 * with commas between them. Prints a line of JSON for each proposal of the drafter. */
#include "api/handles.h"
#include "base/json_out.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_PROMPTS = 8,
    MOST_TOKENS = 256,
    REPLY_TOKENS = 20
};

static const struct drafter_calls *original;

static void print_proposal(const struct sequence *sequence) {
    const struct proposal *proposal = &sequence->proposal;
    struct buf line = {0};
    json_out_begin(&line, NULL, '{');
    json_out_count(&line, "seed", sequence->picker.settings.seed);
    json_out_tokens(&line, "tokens", sequence->tokens, sequence->n_tokens);
    json_out_tokens(&line, "drafts", proposal->tokens, proposal->n_drafts);
    json_out_begin(&line, "estimates", '[');
    for (size_t k = 0; k < proposal->n_drafts;
         k++) { /* as they were before the tally had its say */
        struct tally tally = *proposal->tallies[k];
        json_out_real(&line, NULL,
                      (proposal->confidences[k] * (tally.n_trials + 2.0) - tally.n_hits) / 2);
    }
    printf("%s]}\n", line.data);
    buf_free(&line);
}

static isotile_status propose(struct drafter *drafter, struct draft_round *round,
                              isotile_error *err) {
    TRY(original->propose(drafter, round, err));
    for (size_t i = 0; i < round->n_sequences; i++)
        print_proposal(round->sequences[i]);
    return ISOTILE_OK;
}

static isotile_status generate(isotile_engine *engine, float temperature, char **prompts,
                               size_t n_prompts, isotile_error *err) {
    isotile_request *requests[MOST_PROMPTS];
    for (size_t i = 0; i < n_prompts; i++) {
        int32_t tokens[MOST_TOKENS];
        size_t n = 0;
        for (char *at = prompts[i]; *at && n < MOST_TOKENS; at += *at == ',')
            tokens[n++] = (int32_t)strtol(at, &at, 10);
        isotile_sampling sampling = {
            sizeof sampling,         .temperature = temperature, .top_p = 1,
            .repetition_penalty = 1, .max_tokens = REPLY_TOKENS, .seed = i,
            .has_seed = true,        .ignore_eos = true};
        TRY(isotile_request_open(engine, tokens, n, &sampling, &requests[i], err));
    }
    for (size_t i = 0; i < n_prompts; i++) {
        for (size_t n = 0; n < REPLY_TOKENS; n++)
            TRY(isotile_request_next(requests[i], &(isotile_output){sizeof(isotile_output)}, err));
        isotile_request_close(requests[i]);
    }
    return ISOTILE_OK;
}

int main(int argc, char **argv) {
    if (argc < 6 || argc > 5 + MOST_PROMPTS)
        return 2;
    isotile_engine_options options = {sizeof options, .weights = "f32", .draft = argv[2],
                                      .draft_tokens = strtoul(argv[3], NULL, 10), .n_threads = 1};
    isotile_engine *engine;
    isotile_error err;
    struct drafter_calls calls;
    isotile_status status = isotile_engine_open(argv[1], &options, &engine, &err);
    if (status == ISOTILE_OK) {
        calls = *(original = engine->core->drafter->calls);
        calls.propose = propose;
        engine->core->drafter->calls = &calls;
    }
    for (size_t turn = 0; turn < 2 && status == ISOTILE_OK; turn++)
        status = generate(engine, strtof(argv[4], NULL), argv + 5, (size_t)argc - 5, &err);
    if (status != ISOTILE_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    isotile_engine_close(engine);
    return 0;
}
