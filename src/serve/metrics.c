#include "serve/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    N_DRAFT_PLACES = 16
};

static const double seconds[N_BUCKETS] = {0.001, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.07,
                                          0.1,   0.2,    0.4,   0.7,  1,    2,    5,
                                          10,    20,     60,    180,  600,  3600};
static const double tokens[N_BUCKETS] = {1,     2,     5,     10,     20,     50,    100,
                                         200,   500,   1000,  2000,   3000,   5000,  10000,
                                         20000, 30000, 50000, 100000, 200000, 500000};

/* An alias is the name that older dashboards ask for. */
static const struct {
    const char *name, *help;
    const double *bounds;
    const char *alias;
} measures[MEASURE_COUNT] = {
    [MEASURE_FIRST_TOKEN] = {"time_to_first_token_seconds", "From arrival to the first token.",
                             seconds},
    [MEASURE_TOKEN_GAP] = {"inter_token_latency_seconds", "Between two tokens of a reply.", seconds,
                           "time_per_output_token_seconds"},
    [MEASURE_TIME_PER_TOKEN] = {"request_time_per_output_token_seconds",
                                "A reply's mean time between tokens.", seconds},
    [MEASURE_WHOLE_TIME] = {"e2e_request_latency_seconds", "From arrival to the last token.",
                            seconds},
    [MEASURE_QUEUE_TIME] = {"request_queue_time_seconds", "From arrival to a place in the engine.",
                            seconds},
    [MEASURE_PREFILL_TIME] = {"request_prefill_time_seconds",
                              "From a place in the engine to the first token.", seconds},
    [MEASURE_DECODE_TIME] = {"request_decode_time_seconds", "From the first token to the last.",
                             seconds},
    [MEASURE_PROMPT_TOKENS] = {"request_prompt_tokens", "Tokens of a prompt.", tokens},
    [MEASURE_REPLY_TOKENS] = {"request_generation_tokens", "Tokens of a reply.", tokens},
    [MEASURE_LONGEST_REPLY] = {"request_max_num_generation_tokens",
                               "Tokens of the longest reply to a prompt.", tokens},
};

void metrics_init(struct metrics *metrics) {
    *metrics = (struct metrics){0};
    pthread_mutex_init(&metrics->lock, NULL);
}

void metrics_free(struct metrics *metrics) {
    pthread_mutex_destroy(&metrics->lock);
}

void metrics_observe(struct metrics *metrics, enum measure measure, double value) {
    size_t bucket = 0;
    while (bucket < N_BUCKETS && value > measures[measure].bounds[bucket])
        bucket++;
    pthread_mutex_lock(&metrics->lock);
    metrics->histograms[measure].counts[bucket]++;
    metrics->histograms[measure].sum += value;
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_count_finish(struct metrics *metrics, isotile_finish finish) {
    pthread_mutex_lock(&metrics->lock);
    metrics->n_finished[finish]++;
    pthread_mutex_unlock(&metrics->lock);
}

static void write_histogram(struct prometheus *page, const char *name, enum measure measure,
                            const struct histogram *histogram) {
    prometheus_describe(page, "vllm:", name, "histogram", measures[measure].help);
    uint64_t total = 0;
    for (size_t i = 0; i <= N_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < N_BUCKETS)
            snprintf(bound, sizeof bound, "%g", measures[measure].bounds[i]);
        total += histogram->counts[i];
        prometheus_sample(page, "vllm:", name, "_bucket", "le", bound, (double)total);
    }
    prometheus_sample(page, "vllm:", name, "_sum", NULL, NULL, histogram->sum);
    prometheus_sample(page, "vllm:", name, "_count", NULL, NULL, (double)total);
}

static void write_own_counts(struct prometheus *page, const isotile_engine_stats *stats) {
    const struct {
        const char *name, *help;
        uint64_t value;
    } values[] = {
        {"steps_total", "Steps of the engine.", stats->n_steps},
        {"late_masks_total", "Masks of grammars for which a sequence sat out steps.",
         stats->n_late_masks},
        {"drafted_tokens_total", "Drafts that were proposed, whether verified or not.",
         stats->n_drafted},
        {"replayed_tokens_total",
         "Tokens computed again after a cache hit, to restore windows or recurrent state.",
         stats->n_replayed_tokens},
        {"window_pages_used", "Pages that hold the sliding windows of running sequences.",
         stats->n_window_pages_used},
        {"rebalances_total", "New placements of a layer's experts.", stats->n_rebalances},
        {"moved_experts_total", "Slots that have been given another expert.",
         stats->n_moved_experts},
        {"store_writes_total", "Objects written to the KV store.", stats->n_store_writes},
        {"store_drops_total", "Objects that could not be.", stats->n_store_drops},
        {"store_corrupt_total", "Objects that were found damaged.", stats->n_store_corrupt},
        {"store_errors_total", "Calls to the KV store that failed.", stats->n_store_errors},
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        prometheus_single(page, "isotile_", values[i].name, values[i].help,
                          (double)values[i].value);
    }
}

/* Whichever kind of page runs out first stops new sequences. */
static double kv_usage(const isotile_engine_stats *stats) {
    return fmax((double)stats->n_pages_used / (double)stats->n_pages,
                (double)stats->n_window_pages_used / (double)max_size(1, stats->n_window_pages));
}

static void write_acceptance(struct prometheus *page, const isotile_engine *engine) {
    static const char name[] = "spec_decode_num_accepted_tokens_per_pos_total";
    uint64_t n_accepted[N_DRAFT_PLACES];
    isotile_engine_get_acceptance(engine, n_accepted, N_DRAFT_PLACES);
    prometheus_describe(page, "vllm:", name, "counter",
                        "Accepted drafts, by their place in a step.");
    for (size_t place = 0; place < N_DRAFT_PLACES; place++) {
        char text[8];
        snprintf(text, sizeof text, "%zu", place);
        prometheus_sample(page, "vllm:", name, "", "position", text, (double)n_accepted[place]);
    }
}

static void write_engine(struct prometheus *page, const isotile_engine *engine) {
    isotile_engine_stats stats = {.size = sizeof stats};
    isotile_engine_get_stats(engine, &stats);
    const struct {
        const char *name, *help;
        double value;
        const char *alias;
    } values[] = {
        {"num_requests_running", "Sequences with a place in the KV cache.",
         (double)stats.n_running},
        {"num_requests_waiting", "Sequences that wait for one.", (double)stats.n_waiting},
        {"kv_cache_usage_perc", "The share of the KV cache in use, from 0 to 1.", kv_usage(&stats),
         "gpu_cache_usage_perc"},
        {"prompt_tokens_total", "Tokens of prompts.", (double)stats.n_prompt_tokens},
        {"generation_tokens_total", "Tokens generated.", (double)stats.n_generated_tokens},
        {"num_preemptions_total", "Times that a sequence gave up its pages.",
         (double)stats.n_preemptions},
        {"prefix_cache_queries_total", "Tokens looked up in the prefix cache.",
         (double)stats.n_prompt_tokens, "gpu_prefix_cache_queries_total"},
        {"prefix_cache_hits_total", "Tokens found there.", (double)stats.n_cached_tokens,
         "gpu_prefix_cache_hits_total"},
        {"external_prefix_cache_queries_total", "Tokens looked up in the KV store.",
         (double)stats.n_store_queried_tokens},
        {"external_prefix_cache_hits_total", "Tokens found there.",
         (double)stats.n_store_found_tokens},
        {"spec_decode_num_drafts_total", "Steps of sequences that decode with a drafter.",
         (double)stats.n_decode_steps},
        {"spec_decode_num_draft_tokens_total", "Drafts that were verified.",
         (double)stats.n_verified},
        {"spec_decode_num_accepted_tokens_total", "Drafts that were accepted.",
         (double)stats.n_accepted},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(values); i++) {
        const char *name = i % 2 ? values[i / 2].alias : values[i / 2].name;
        if (name)
            prometheus_single(page, "vllm:", name, values[i / 2].help, values[i / 2].value);
    }
    write_acceptance(page, engine);
    write_own_counts(page, &stats);
    isotile_engine_info info = {.size = sizeof info};
    isotile_engine_get_info(engine, &info);
    if (info.store_namespace)
        prometheus_single(page, "isotile_", "store_up", "Whether the KV store works.",
                          isotile_engine_check_store(engine, NULL) == ISOTILE_OK);
}

/* `loads` is [layers][n_each]. Layers without any are left out. */
static void write_by_layer(struct prometheus *page, const char *name, const char *help,
                           const char *label, const uint64_t *loads, size_t n_layers,
                           size_t n_each) {
    prometheus_describe(page, "isotile_", name, "counter", help);
    for (size_t layer = 0; layer < n_layers; layer++, loads += n_each) {
        uint64_t any = 0;
        for (size_t i = 0; i < n_each; i++)
            any |= loads[i];
        for (size_t i = 0; any && i < n_each; i++)
            buf_printf(page->out, "isotile_%s{%s,layer=\"%zu\",%s=\"%zu\"} %" PRIu64 "\n", name,
                       page->model_label.data, layer, label, i, loads[i]);
    }
}

static void write_loads(struct prometheus *page, const isotile_engine *engine) {
    isotile_engine_info info = {.size = sizeof info};
    isotile_engine_get_info(engine, &info);
    if (info.n_experts == 0)
        return;
    uint64_t *loads = calloc(info.n_layers * (info.n_experts + info.n_ranks), sizeof *loads);
    if (!loads) {
        page->out->failed = true;
        return;
    }
    uint64_t *rank_loads = loads + info.n_layers * info.n_experts;
    isotile_engine_get_loads(engine, loads, rank_loads);
    write_by_layer(page, "expert_tokens_total", "Rows that an expert has had.", "expert", loads,
                   info.n_layers, info.n_experts);
    write_by_layer(page, "rank_expert_tokens_total", "Rows that the experts of a rank have had.",
                   "rank", rank_loads, info.n_layers, info.n_ranks);
    prometheus_describe(page, "isotile_", "expert_bytes", "gauge",
                        "The memory for experts on each rank.");
    prometheus_sample(page, "isotile_", "expert_bytes", "", NULL, NULL, (double)info.expert_bytes);
    free(loads);
}

static void write_requests(struct prometheus *page, const struct metrics *metrics) {
    static const char *const reasons[N_FINISH_REASONS] = {"abort", "stop", "length"};
    prometheus_describe(page, "vllm:", "request_success_total", "counter",
                        "Replies, by how they ended.");
    for (size_t i = 0; i < N_FINISH_REASONS; i++)
        prometheus_sample(page, "vllm:", "request_success_total", "", "finished_reason", reasons[i],
                          (double)metrics->n_finished[i]);
    for (enum measure i = 0; i < MEASURE_COUNT; i++) {
        write_histogram(page, measures[i].name, i, &metrics->histograms[i]);
        if (measures[i].alias)
            write_histogram(page, measures[i].alias, i, &metrics->histograms[i]);
    }
}

void metrics_write(struct metrics *metrics, const isotile_engine *engine, struct prometheus *page) {
    write_engine(page, engine);
    write_loads(page, engine);
    pthread_mutex_lock(&metrics->lock);
    write_requests(page, metrics);
    pthread_mutex_unlock(&metrics->lock);
}
