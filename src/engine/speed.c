#include "engine/measure.h"

#include "base/clock.h"
#include "engine/request.h"
#include "ops/attention.h"

#include <inttypes.h>
#include <stdlib.h>

struct bench_stream {
    struct sequence sequence; /* first, so that a pointer to it is one to the stream */
    bool has_failed;
};

static bool deliver(struct sequence *sequence, size_t position UNUSED, struct sample_result result,
                    size_t output UNUSED) {
    if (result.token == SAMPLE_FAILED) {
        ((struct bench_stream *)sequence)->has_failed = true;
        return false;
    }
    sequence_append(sequence, result.token);
    return true;
}

/* Lets every stream compute its positions below `end`, and times that. */
static isotile_status run_until(struct engine *engine, struct bench_stream *streams,
                                size_t n_streams, size_t end, double *seconds, isotile_error *err) {
    for (size_t i = 0; i < n_streams; i++)
        streams[i].sequence.hold_at = end;
    double start = clock_seconds();
    for (size_t n_rows = 1; n_rows > 0;)
        TRY(engine_step(engine, &n_rows, err));
    *seconds = clock_seconds() - start;
    for (size_t i = 0; i < n_streams; i++)
        if (streams[i].has_failed)
            return engine_numeric_error(engine, streams[i].sequence.n_tokens - 1, err);
    return ISOTILE_OK;
}

static isotile_status run(struct engine *engine, isotile_bench_round *round,
                          struct bench_stream *streams, int32_t *prompt, isotile_error *err) {
    const struct model_config *config = &engine->model->config;
    isotile_sampling sampling = request_default_sampling(config);
    size_t n_prompt = round->n_depth + round->n_prefill, n_all = n_prompt + round->n_decode;
    for (size_t s = 0; s < round->n_streams; s++) {
        for (size_t i = 0; i <= n_prompt; i++)
            prompt[i] = (int32_t)((i * 7919 + s * 104729) % config->n_vocab);
        struct sequence *sequence = &streams[s].sequence;
        TRY(sequence_init(sequence, prompt, max_size(1, n_prompt), n_all + 1, config->n_vocab,
                          err));
        TRY(sequence_set_sampling(sequence, &sampling, config->n_vocab, err));
        sequence->settings.seed = s;
        sequence->deliver = deliver;
        sequence->skips_prefix_cache = true;
        scheduler_add(&engine->scheduler, sequence);
    }
    double ignored;
    TRY(run_until(engine, streams, round->n_streams, round->n_depth, &ignored, err));
    TRY(run_until(engine, streams, round->n_streams, n_prompt, &round->prefill_seconds, err));
    return run_until(engine, streams, round->n_streams, n_all, &round->decode_seconds, err);
}

static isotile_status check_round(const struct engine *engine, const isotile_bench_round *round,
                                  isotile_error *err) {
    const struct budget *budget = &engine->budget;
    if (engine->scheduler.oldest)
        return error_set(err, ISOTILE_ERR_INVALID, "close the engine's requests before timing it");
    if (round->n_streams > budget->max_streams)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%" PRIu64 " streams do not fit a step of %zu; raise --max-streams",
                         round->n_streams, budget->max_streams);
    size_t n_tokens = min_size(round->n_depth, UINT32_MAX) +
                      min_size(round->n_prefill, UINT32_MAX) +
                      min_size(round->n_decode, UINT32_MAX);
    if (n_tokens > budget->context)
        return error_set(err, ISOTILE_ERR_CONTEXT,
                         "depth, prefill and decode come to %zu tokens but the context holds %zu; "
                         "lower them or raise --context",
                         n_tokens, budget->context);
    size_t n_pages = round->n_streams * div_up(n_tokens, KV_PAGE_TOKENS);
    if (n_pages > budget->n_pages)
        return error_set(err, ISOTILE_ERR_MEMORY,
                         "the streams need %s of KV cache but have %s; raise --kv-memory",
                         human_size(n_pages * budget->page_bytes).text,
                         human_size(budget->n_pages * budget->page_bytes).text);
    return ISOTILE_OK;
}

isotile_status measure_speed(struct engine *engine, isotile_bench_round *round,
                             isotile_error *err) {
    round->n_streams = max_size(1, round->n_streams);
    TRY(check_round(engine, round, err));
    struct bench_stream *streams = calloc(round->n_streams, sizeof *streams);
    int32_t *prompt = calloc(round->n_depth + round->n_prefill + 1, sizeof *prompt);
    isotile_status status =
        streams && prompt ? run(engine, round, streams, prompt, err) : error_no_memory(err);
    for (size_t s = 0; streams && s < round->n_streams; s++) {
        scheduler_remove(&engine->scheduler, &streams[s].sequence);
        sequence_free(&streams[s].sequence);
    }
    free(streams);
    free(prompt);
    return status;
}
