#include "engine/measure.h"

#include "base/clock.h"
#include "engine/meter.h"
#include "engine/request.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct cost {
    double seconds, joules;
};

/* Lets every stream compute its positions below `end`, and measures that. */
static struct cost run_until(struct engine *engine, struct meter *meter, struct request **streams,
                             size_t n_streams, size_t end) {
    driver_wait_idle(&engine->driver);
    for (size_t i = 0; i < n_streams; i++)
        request_hold_at(streams[i], end);
    double joules_before = meter_read(meter), start = clock_seconds();
    driver_post(&engine->driver, NULL);
    while (!driver_wait_idle_for(&engine->driver, RAPL_READ_SECONDS))
        meter_read(meter);
    double seconds = clock_seconds() - start;
    return (struct cost){seconds, meter_read(meter) - joules_before};
}

static void run_phases(struct engine *engine, isotile_bench_round *round,
                       struct request **streams) {
    size_t n_streams = round->n_streams, n_prompt = round->n_depth + round->n_prefill;
    struct meter meter;
    meter_open(engine, &meter);
    run_until(engine, &meter, streams, n_streams, round->n_depth);
    struct cost prefill = run_until(engine, &meter, streams, n_streams, n_prompt);
    struct cost decode = run_until(engine, &meter, streams, n_streams, n_prompt + round->n_decode);
    round->prefill_seconds = prefill.seconds;
    round->decode_seconds = decode.seconds;
    round->energy_counters = meter_counters(&meter);
    round->prefill_joules = round->energy_counters ? prefill.joules : NAN;
    round->decode_joules = decode.joules;
    round->energy_error = meter.failure;
    meter_close(&meter);
}

static isotile_status run(struct engine *engine, isotile_bench_round *round,
                          struct request **streams, int32_t *prompt, isotile_error *err) {
    const struct model_config *config = &engine->model->config;
    size_t n_prompt = round->n_depth + round->n_prefill;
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
    run_phases(engine, round, streams);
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
