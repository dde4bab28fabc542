/* command: what a command of `isotile` is, and the options that the command line gives it.
 * A command prints its results and returns a status; main prints the error and exits. */
#pragma once

#include "base/error.h"

/* Flags come in groups, and a command takes whole groups. */
enum flag_group {
    FLAGS_RUN = 1 << 0,
    FLAGS_TOKENIZE = 1 << 1,
    FLAGS_BENCH = 1 << 2,
    FLAGS_SYSTEM = 1 << 3,
    FLAGS_TEMPLATE = 1 << 4,
    FLAGS_LOGITS = 1 << 5,
    FLAGS_JSON = 1 << 6,
    FLAGS_HELP = 1 << 7,
    FLAGS_SAMPLING = 1 << 8,
    FLAGS_ENGINE = 1 << 9,
    FLAGS_SERVE = 1 << 10,
    FLAGS_BATCH = 1 << 11,
    FLAGS_SERVICE = 1 << 12,
    FLAGS_FORM = 1 << 13,
    FLAGS_COMPILE = 1 << 14,
    FLAGS_PASSES = 1 << 15,
    FLAGS_ASCEND = 1 << 16,
    FLAGS_SIMULATE = 1 << 17,
    FLAGS_RANKS = 1 << 18,
    FLAGS_LISTEN = 1 << 19,
    FLAGS_ROUTE = 1 << 20
};

enum {
    MAX_FLAGS = 160
};

struct text_list {
    const char **items;
    size_t n_items, capacity;
};

/* Every string belongs to argv, and is NULL if it was not given. */
struct options {
    const char *model;       /* the first operand; for a kernel, its file */
    const char *operand;     /* what follows the model: a prompt, a text or a file */
    struct text_list models; /* all operands, where the last may be repeated */
    bool given[MAX_FLAGS];   /* by row of the table of flags */

    isotile_engine_options engine;
    isotile_sampling sampling; /* holds only what was given; see flags_apply_sampling */
    struct text_list stop;
    const char *schema_path, *regex, *grammar_path;
    struct text_list choices;
    isotile_bench_round round;
    uint64_t n_repeats, rank_timeout_seconds;
    const char *template_source; /* no flag: the file's text, once it has been read */
    const char *system, *template_path, *date, *reasoning_effort, *logits_path, *messages_path;
    const char *input_path, *output_path;
    const char *host, *served_name, *tool_format, *pooling, *api_key;
    struct text_list origins, weights_folders;
    uint64_t port, max_queue, max_body_bytes, idle_seconds, drain_seconds;
    uint64_t most_loaded, model_memory_bytes;
    float unload_seconds; /* negative if it was not given */
    struct text_list replicas, prefillers;
    const char *replicas_path, *policy, *replica_key, *fingerprint;
    uint64_t prefill_threshold, max_attempts;
    float cache_weight, health_seconds, stall_seconds, resume_seconds, prefill_seconds,
        store_timeout_seconds;
    isotile_kernel_options kernel;
    struct text_list disabled;
    bool check_bounds, reassociate, disjoint_tensors;
    isotile_simulate_options simulation;
    const char *grid, *trace_path, *report_path;
    struct text_list arguments, saves;
    uint64_t max_tensor_bytes;
    bool timing_only, raw, verbatim, show_text, no_special, resume_anyway, json, help;
};

struct command {
    const char *name;
    const char *operands; /* as usage shows them, such as "MODEL [PROMPT]"; may be empty */
    const char *summary;
    const char *details;
    const char *examples;
    unsigned groups;

    /* Optional: refuses what the table of flags cannot, as wrong usage. */
    isotile_status (*check)(const struct options *options, isotile_error *err);
    isotile_status (*run)(const struct options *options, isotile_error *err);
    /* Optional: what the ranks after 0 do, if `run` does not open one engine as the options say. */
    isotile_status (*follow)(const struct options *options, isotile_error *err);
    bool finds_wrong_usage; /* ISOTILE_ERR_INVALID from `run` is that too */
};

extern const struct command run_command, chat_command, serve_command, batch_command, score_command,
    tokenize_command, bench_command, verify_command, pull_command, info_command, compile_command,
    simulate_command, route_command;

#define EXAMPLE_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"

/* The path to pass to file_read_text for a FILE argument, of which "-" is standard input. */
static inline const char *input_path(const char *argument) {
    return argument[0] == '-' && !argument[1] ? NULL : argument;
}
