/* metrics: what a server has done, in Prometheus's text format and under vLLM's names, so that its
 * dashboards work. Any thread may call these functions. */
#pragma once

#include "serve/prometheus.h"

#include <pthread.h>

enum measure {
    MEASURE_FIRST_TOKEN,
    MEASURE_TOKEN_GAP,
    MEASURE_TIME_PER_TOKEN,
    MEASURE_WHOLE_TIME,
    MEASURE_QUEUE_TIME,
    MEASURE_PREFILL_TIME,
    MEASURE_DECODE_TIME,
    MEASURE_PROMPT_TOKENS,
    MEASURE_REPLY_TOKENS,
    MEASURE_LONGEST_REPLY,
    MEASURE_COUNT
};

enum {
    N_BUCKETS = 20,
    N_FINISH_REASONS = 3 /* those of isotile_finish, where none stands for a cancelled choice */
};

struct metrics {
    pthread_mutex_t lock;
    struct histogram {
        uint64_t counts[N_BUCKETS + 1];
        double sum;
    } histograms[MEASURE_COUNT];
    uint64_t n_finished[N_FINISH_REASONS];
};

void metrics_init(struct metrics *metrics);
void metrics_free(struct metrics *metrics);

void metrics_observe(struct metrics *metrics, enum measure measure, double value);
void metrics_count_finish(struct metrics *metrics, isotile_finish finish);

void metrics_write(struct metrics *metrics, const isotile_engine *engine, struct prometheus *page);
