#include "engine/measure.h"

#include <stdlib.h>

struct scoring {
    struct sequence sequence; /* first, so that a pointer to it is one to the scoring */
    struct engine *engine;
    isotile_score_fn report;
    void *user;
    float *logits;
    isotile_status status;
    isotile_error *err;
};

static isotile_status report_row(struct scoring *scoring, size_t position,
                                 struct sample_result result, size_t output) {
    if (result.token == SAMPLE_FAILED)
        return engine_numeric_error(scoring->engine, position, scoring->err);
    TRY(runner_read_logits(scoring->engine->scheduler.runner, output, scoring->logits,
                           scoring->err));
    float logprob = position + 1 < scoring->sequence.n_tokens ? result.logprob : 0.0f;
    if (!scoring->report(scoring->user, position, scoring->logits, logprob))
        return error_set(scoring->err, ISOTILE_ERR_CANCELLED, "scoring was cancelled");
    return ISOTILE_OK;
}

static bool deliver(struct sequence *sequence, size_t position, struct sample_result result,
                    size_t output) {
    struct scoring *scoring = (struct scoring *)sequence;
    scoring->status = report_row(scoring, position, result, output);
    return scoring->status == ISOTILE_OK && position + 1 < sequence->n_tokens;
}

static isotile_status run(struct scoring *scoring, const int32_t *tokens, size_t n_tokens) {
    struct engine *engine = scoring->engine;
    size_t n_vocab = engine->model->config.n_vocab;
    TRY(sequence_init(&scoring->sequence, tokens, n_tokens, n_tokens, n_vocab, scoring->err));
    scoring->logits = malloc(n_vocab * sizeof *scoring->logits);
    if (!scoring->logits)
        return error_no_memory(scoring->err);
    scoring->sequence.deliver = deliver;
    scoring->sequence.next_output = 0;
    scoring->sequence.skips_prefix_cache = true;
    scheduler_add(&engine->scheduler, &scoring->sequence);
    while (scoring->sequence.is_queued)
        TRY(engine_step(engine, NULL, scoring->err));
    return scoring->status;
}

isotile_status measure_score(struct engine *engine, const int32_t *tokens, size_t n_tokens,
                             isotile_score_fn report, void *user, isotile_error *err) {
    if (n_tokens > engine->budget.context)
        return error_set(err, ISOTILE_ERR_CONTEXT,
                         "the text has %zu tokens but the context holds %zu; score it in parts",
                         n_tokens, engine->budget.context);
    struct scoring scoring = {.engine = engine, .report = report, .user = user, .err = err};
    isotile_status status = run(&scoring, tokens, n_tokens);
    scheduler_remove(&engine->scheduler, &scoring.sequence);
    sequence_free(&scoring.sequence);
    free(scoring.logits);
    return status;
}
