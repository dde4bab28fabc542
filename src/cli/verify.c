/* isotile verify: checks the same-bits promise on a model, along each axis that this machine has.
 */
#include "base/json_out.h"
#include "cli/cli_model.h"
#include "cli/print.h"
#include "cli/verify_job.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SHOWN_BYTES = 16,
    PAGE_TOKENS = 32,
    TIGHT_PAGES = 9 /* a job's five choices fit as they start, and do not as they grow */
};

/* Options that are left zero stay as the command line gave them. */
static const struct axis {
    const char *name, *setting;
    enum verify_manner manner;
    bool is_tight;
    isotile_engine_options options;
} axes[] = {
    {"reference", "each request alone", ONE_BY_ONE},
    {"isa", "scalar, the shortest request", FIRST_ONLY, .options = {.isa = "scalar"}},
    {"isa", "avx2", ONE_BY_ONE, .options = {.isa = "avx2"}},
    {"isa", "avx512", ONE_BY_ONE, .options = {.isa = "avx512"}},
    {"threads", "1", ONE_BY_ONE, .options = {.n_threads = 1}},
    {"threads", "3", ONE_BY_ONE, .options = {.n_threads = 3}},
    {"prefill chunk", "1", TOGETHER, .options = {.prefill_chunk = 1}},
    {"prefill chunk", "37", ONE_BY_ONE, .options = {.prefill_chunk = 37}},
    {"batch", "all requests at once", TOGETHER},
    {"batch", "among others, some cancelled", IN_A_CROWD},
    {"prefix cache", "a second time", TWICE},
    {"preemption", "a tiny KV cache", ONE_BY_ONE, .options = {.prefill_chunk = 512},
     .is_tight = true},
};

struct verdict {
    const struct options *options;
    json_t *system, *model;
    char fingerprint[80];
    struct digest reference[N_VERIFY_JOBS];
    size_t n_different;
    struct buf rows; /* of the JSON */
};

static isotile_status describe(struct verdict *verdict, isotile_error *err) {
    char *json;
    TRY(isotile_describe_system(&json, err));
    verdict->system = json_loads(json, 0, NULL);
    isotile_free(json);
    isotile_engine_options unlimited = verdict->options->engine;
    unlimited.context = unlimited.kv_bytes = 0;
    TRY(isotile_describe_model(verdict->options->model, &unlimited, &json, err));
    verdict->model = json_loads(json, 0, NULL);
    isotile_free(json);
    return verdict->system && verdict->model ? ISOTILE_OK : error_no_memory(err);
}

static bool has_isa(const struct verdict *verdict, const char *isa) {
    const json_t *isas = json_object_get(verdict->system, "isas");
    for (size_t i = 0; i < json_array_size(isas); i++)
        if (strcmp(json_string_value(json_array_get(isas, i)), isa) == 0)
            return true;
    return false;
}

static struct options axis_options(const struct verdict *verdict, const struct axis *axis) {
    struct options options = *verdict->options;
    isotile_engine_options *engine = &options.engine;
    engine->isa = axis->options.isa ? axis->options.isa : engine->isa;
    engine->n_threads = axis->options.n_threads ? axis->options.n_threads : engine->n_threads;
    engine->prefill_chunk =
        axis->options.prefill_chunk ? axis->options.prefill_chunk : engine->prefill_chunk;
    engine->no_prefix_cache = false;
    engine->max_streams = 0;
    if (axis->is_tight) {
        json_int_t token_bytes =
            json_integer_value(json_object_get(verdict->model, "kv_bytes_per_token"));
        engine->kv_bytes = (uint64_t)token_bytes * TIGHT_PAGES * PAGE_TOKENS;
        engine->context = 0;
    }
    return options;
}

static void spell(const struct digest digests[N_VERIFY_JOBS], char text[2 * SHOWN_BYTES + 1]) {
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, digests, N_VERIFY_JOBS * sizeof *digests);
    hex_encode(hasher_finish(&hasher).bytes, SHOWN_BYTES, text);
}

static isotile_status report(struct verdict *verdict, const struct axis *axis,
                             const isotile_engine_stats *stats, const struct digest *digests,
                             isotile_error *err) {
    char setting[80], text[2 * SHOWN_BYTES + 1];
    bool is_same = memcmp(digests, verdict->reference, sizeof verdict->reference) == 0;
    bool counts = axis->is_tight || axis->manner == TWICE;
    snprintf(setting, sizeof setting, counts ? "%s (%" PRIu64 " %s)" : "%s", axis->setting,
             axis->is_tight ? stats->n_preemptions : stats->n_cached_tokens,
             axis->is_tight ? "preempted" : "tokens found");
    spell(digests, text);
    verdict->n_different += !is_same;
    struct buf *rows = &verdict->rows, line = {0};
    json_out_begin(rows, NULL, '{');
    json_out_string(rows, "axis", axis->name);
    json_out_string(rows, "setting", setting);
    json_out_string(rows, "digest", text);
    json_out_count(rows, "cached_tokens", stats->n_cached_tokens);
    json_out_count(rows, "preemptions", stats->n_preemptions);
    json_out_raw(rows, "same", is_same ? "true" : "false");
    buf_putc(rows, '}');
    if (!verdict->options->json)
        buf_printf(&line, "%-14s %-34s %.16s  %s\n", axis->name, setting, text,
                   is_same ? "same" : "DIFFERENT");
    return print_buf(&line, err);
}

/* The jobs shrink to fit a model's own context. If they shrank for memory, the digest would differ
 * between machines. */
static isotile_status check_context(const struct verdict *verdict, const struct cli_model *model,
                                    isotile_error *err) {
    size_t own = (size_t)json_integer_value(json_object_get(verdict->model, "context"));
    size_t n_needed = min_size(own, VERIFY_MAX_TOKENS);
    if (model->info.context < n_needed)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "verify needs a context of %zu tokens, not %" PRIu64
                         "; raise --context or --kv-memory",
                         n_needed, model->info.context);
    return ISOTILE_OK;
}

static isotile_status check_axis(struct verdict *verdict, const struct axis *axis,
                                 struct cli_model *model, isotile_error *err) {
    struct options options = axis == axes ? *verdict->options : axis_options(verdict, axis);
    struct digest digests[N_VERIFY_JOBS];
    memcpy(digests, verdict->reference, sizeof digests);
    TRY(cli_model_open(&options, model, err));
    if (axis == axes)
        TRY(describe(verdict, err));
    TRY(check_context(verdict, model, err));
    TRY(verify_run_jobs(model->engine, axis->manner, digests, err));
    if (axis == axes) {
        const char *fingerprint;
        TRY(isotile_engine_fingerprint(model->engine, &fingerprint, err));
        snprintf(verdict->fingerprint, sizeof verdict->fingerprint, "%s", fingerprint);
        memcpy(verdict->reference, digests, sizeof digests);
    }
    isotile_engine_stats stats = {.size = sizeof stats};
    isotile_engine_get_stats(model->engine, &stats);
    return report(verdict, axis, &stats, digests, err);
}

static isotile_status conclude(struct verdict *verdict, isotile_error *err) {
    char text[2 * SHOWN_BYTES + 1];
    spell(verdict->reference, text);
    struct buf out = {0};
    if (verdict->options->json) {
        buf_putc(&out, '{');
        json_out_raw(&out, "same", verdict->n_different ? "false" : "true");
        json_out_string(&out, "fingerprint", verdict->fingerprint);
        json_out_string(&out, "digest", text);
        json_out_move_array(&out, "axes", &verdict->rows);
        buf_puts(&out, "}\n");
    } else {
        buf_printf(&out, "\nfingerprint  %s\ndigest       %s\n", verdict->fingerprint, text);
    }
    TRY(print_buf(&out, err));
    if (verdict->n_different)
        return error_set(err, ISOTILE_ERR_NUMERIC,
                         "%zu of the runs gave other bits. That is a bug in isotile or a fault of "
                         "this machine; please report it with this output",
                         verdict->n_different);
    print_note("All runs gave the same bits. Any machine with this version and fingerprint must "
               "print this digest.");
    return ISOTILE_OK;
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct verdict verdict = {options};
    isotile_status status = ISOTILE_OK;
    for (const struct axis *axis = axes; status == ISOTILE_OK && axis < axes + COUNT_OF(axes);
         axis++) {
        if (axis->options.isa && !has_isa(&verdict, axis->options.isa))
            continue;
        struct cli_model model = {0};
        status = check_axis(&verdict, axis, &model, err);
        cli_model_close(&model);
    }
    if (status == ISOTILE_OK)
        status = conclude(&verdict, err);
    json_decref(verdict.system);
    json_decref(verdict.model);
    buf_free(&verdict.rows);
    return status;
}

const struct command verify_command = {
    .name = "verify",
    .operands = "MODEL",
    .summary = "check that every path gives the same bits",
    .details =
        "Runs a few seeded requests, some held to a JSON Schema or a regex: alone, and again\n"
        "with each instruction set, with other threads and chunks, in batches, from the cache\n"
        "and under preemption. It compares all tokens, logprobs and logits, and prints a\n"
        "digest to compare between machines.\n",
    .examples = "  isotile verify " EXAMPLE_MODEL "\n"
                "  isotile verify ./model.gguf --json\n",
    .groups = FLAGS_JSON | FLAGS_HELP | FLAGS_ENGINE,
    .run = run,
};
