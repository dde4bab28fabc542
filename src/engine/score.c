#include "engine/measure.h"

#include "engine/request.h"

static isotile_status report_rows(struct request *request, size_t n_tokens, isotile_score_fn report,
                                  void *user, isotile_error *err) {
    for (size_t i = 0; i < n_tokens; i++) {
        isotile_output output;
        TRY(request_next(request, &output, err));
        if (!report(user, i, output.logits, output.is_prompt ? output.logprob : 0.0f))
            return error_set(err, ISOTILE_ERR_CANCELLED, "scoring was cancelled");
    }
    return ISOTILE_OK;
}

isotile_status measure_score(struct engine *engine, const int32_t *tokens, size_t n_tokens,
                             isotile_score_fn report, void *user, isotile_error *err) {
    if (n_tokens > engine->budget.context)
        return error_set(err, ISOTILE_ERR_CONTEXT,
                         "the text has %zu tokens but the context holds %zu; score it in parts",
                         n_tokens, engine->budget.context);
    /* One generated token brings the row that follows the text. */
    isotile_sampling sampling = {
        .max_tokens = 1, .keep_logits = true, .score_prompt = true, .repetition_penalty = 1};
    struct request_extras extras = {.may_fill_context = true, .shares_nothing = true};
    struct request *request;
    TRY(request_open(engine, tokens, n_tokens, &sampling, extras, &request, err));
    isotile_status status = report_rows(request, n_tokens, report, user, err);
    request_close(request);
    return status;
}
