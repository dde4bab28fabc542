#include "engine/measure.h"

#include "base/clock.h"
#include "engine/request.h"

#include <inttypes.h>
#include <stdlib.h>

/* Lets every stream compute its positions below `end`, and times that. */
static double run_until(struct engine *engine, struct request **streams, size_t n_streams,
                        size_t end) {
    driver_wait_idle(&engine->driver);
    for (size_t i = 0; i < n_streams; i++)
        request_hold_at(streams[i], end);
    double start = clock_seconds();
    driver_post(&engine->driver, NULL);
    driver_wait_idle(&engine->driver);
    return clock_seconds() - start;
}

static isotile_status run(struct engine *engine, isotile_bench_round *round,
                          struct request **streams, int32_t *prompt, isotile_error *err) {
    const struct model_config *config = &engine->model->config;
    size_t n_prompt = round->n_depth + round->n_prefill, n_all = n_prompt + round->n_decode;
    isotile_sampling sampling = request_default_sampling(config);
    sampling.max_tokens = round->n_decode + 1;
    sampling.has_seed = sampling.ignore_eos = true;
    struct request_extras extras = {
        .may_fill_context = true, .shares_nothing = true, .is_held = true};
    for (size_t s = 0; s < round->n_streams; s++) {
        for (size_t i = 0; i <= n_prompt; i++)
            prompt[i] = (int32_t)((i * 7919 + s * 104729) % config->n_vocab);
        sampling.seed = s;
        TRY(request_open(engine, prompt, max_size(1, n_prompt), &sampling, extras, &streams[s],
                         err));
    }
    run_until(engine, streams, round->n_streams, round->n_depth);
    round->prefill_seconds = run_until(engine, streams, round->n_streams, n_prompt);
    round->decode_seconds = run_until(engine, streams, round->n_streams, n_all);
    isotile_output output;
    for (size_t s = 0; s < round->n_streams; s++)
        while (request_wait(streams[s], 0) == ISOTILE_REQUEST_READY)
            TRY(request_next(streams[s], &output, err));
    return ISOTILE_OK;
}

static isotile_status check_round(const struct engine *engine, const isotile_bench_round *round,
                                  isotile_error *err) {
    const struct budget *budget = &engine->budget;
    size_t n_streams = div_up(min_size(round->n_streams, UINT32_MAX), engine->n_pipelines);
    if (n_streams > budget->max_streams)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%" PRIu64 " streams do not fit a step of %zu; raise --max-streams",
                         round->n_streams, budget->max_streams * engine->n_pipelines);
    size_t n_tokens = min_size(round->n_depth, UINT32_MAX) +
                      min_size(round->n_prefill, UINT32_MAX) +
                      min_size(round->n_decode, UINT32_MAX);
    if (n_tokens > budget->context)
        return error_set(err, ISOTILE_ERR_CONTEXT,
                         "depth, prefill and decode come to %zu tokens but the context holds %zu; "
                         "lower them or raise --context",
                         n_tokens, budget->context);
    if (!budget_holds(budget, n_streams, n_tokens))
        return error_set(err, ISOTILE_ERR_MEMORY,
                         "the streams need %s of KV cache but have %s; raise --kv-memory",
                         human_size(budget_kv_need(budget, n_streams, n_tokens)).text,
                         human_size(budget_kv_bytes(budget)).text);
    return ISOTILE_OK;
}

isotile_status measure_speed(struct engine *engine, isotile_bench_round *round,
                             isotile_error *err) {
    round->n_streams = max_size(1, round->n_streams);
    TRY(check_round(engine, round, err));
    struct request **streams = calloc(round->n_streams, sizeof *streams);
    int32_t *prompt = calloc(round->n_depth + round->n_prefill + 1, sizeof *prompt);
    isotile_status status =
        streams && prompt ? run(engine, round, streams, prompt, err) : error_no_memory(err);
    for (size_t s = 0; streams && s < round->n_streams; s++)
        request_close(streams[s]);
    free(streams);
    free(prompt);
    return status;
}
