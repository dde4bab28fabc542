/* isotile verify: checks the same-bits promise on a model, along each axis that this
 * machine has. */
#include "base/json_out.h"
#include "cli/cli_ranks.h"
#include "cli/draft_figures.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/verify_job.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SHOWN_BYTES = 16,
    PAGE_TOKENS = 32,
    ECHO = N_VERIFY_JOBS, /* its digest comes after the others */
    N_DIGESTS,
    TIGHT_SLOTS = 8,
    TIGHT_PAGES = 9 /* a job's five choices fit as they start, and do not as they grow */
};

/* Where an axis takes its drafts from. */
enum drafting {
    OWN_DRAFTS,      /* its own options; without a drafter there, it has none */
    GIVEN_DRAFTS,    /* the command line */
    ALL_GIVEN_DRAFTS /* the same, without a scheduler that might verify none */
};

/* Other options that are left zero stay as the command line gave them. */
static const struct axis {
    const char *name, *setting;
    enum verify_manner manner;
    bool is_tight, uses_store;
    isotile_engine_options options;
    enum drafting drafting;
} axes[] = {
    {"reference", "each request alone", ONE_BY_ONE},
    {"isa", "scalar, the shortest request", FIRST_ONLY, .options = {.isa = "scalar"}},
    {"isa", "avx2", ONE_BY_ONE, .options = {.isa = "avx2"}},
    {"isa", "avx_vnni", ONE_BY_ONE, .options = {.isa = "avx_vnni"}},
    {"isa", "avx512", ONE_BY_ONE, .options = {.isa = "avx512"}},
    {"isa", "neon", ONE_BY_ONE, .options = {.isa = "neon"}},
    {"isa", "neon_dotprod", ONE_BY_ONE, .options = {.isa = "neon_dotprod"}},
    {"threads", "1", ONE_BY_ONE, .options = {.n_threads = 1}},
    {"threads", "3", ONE_BY_ONE, .options = {.n_threads = 3}},
    {"prefill chunk", "1", TOGETHER, .options = {.prefill_chunk = 1}},
    {"prefill chunk", "37", ONE_BY_ONE, .options = {.prefill_chunk = 37}},
    {"batch", "all requests at once", TOGETHER},
    {"batch", "among others, some cancelled", IN_A_CROWD},
    {"prefix cache", "a second time", TWICE},
    {"KV store", "writing", ONE_BY_ONE, .uses_store = true},
    {"KV store", "in a new engine", ONE_BY_ONE, .uses_store = true},
    {"preemption", "a tiny KV cache", ONE_BY_ONE, .options = {.prefill_chunk = 512},
     .is_tight = true},
    {"speculation", "ngram, scheduled", ONE_BY_ONE, .options = {.draft = "ngram"}},
    {"speculation", "ngram, fixed", IN_A_CROWD, .options = {.draft = "ngram", .draft_tokens = 4}},
    {"speculation", "--draft, as given", ONE_BY_ONE, .drafting = GIVEN_DRAFTS},
    {"speculation", "--draft, fixed", IN_A_CROWD, .drafting = ALL_GIVEN_DRAFTS},
};

struct verdict {
    const struct options *options;
    json_t *system, *model;  /* the model is described without a drafter */
    uint64_t n_given_drafts; /* in a step; 0 if the command line names no drafter */
    char fingerprint[80];
    struct digest reference[N_DIGESTS];
    size_t n_different;
    struct buf rows; /* of the JSON */
};

static void set_drafts(isotile_engine_options *options, const char *drafter, uint64_t n_drafts) {
    options->draft = drafter ? drafter : "none";
    options->draft_tokens = n_drafts;
    options->max_draft_tokens = 0;
}

static isotile_status describe_model(const char *model, isotile_engine_options options,
                                     json_t **description, isotile_error *err) {
    char *json;
    options.context = options.kv_bytes = 0;
    options.hub = &progress_hub_options;
    TRY(isotile_describe_model(model, &options, &json, err));
    progress_clear();
    *description = json_parse_or_null(json, strlen(json));
    isotile_free(json);
    return *description ? ISOTILE_OK : error_no_memory(err);
}

/* So that a drafter that does not suit is refused before the first run, and not after the last. */
static isotile_status describe_drafter(struct verdict *verdict, isotile_error *err) {
    const isotile_engine_options *given = &verdict->options->engine;
    json_t *description;
    if (!given->draft && !given->draft_tokens && !given->max_draft_tokens)
        return ISOTILE_OK;
    TRY(describe_model(verdict->options->model, *given, &description, err));
    const json_t *drafter = json_object_get(description, "drafter");
    verdict->n_given_drafts = (uint64_t)json_integer_value(json_object_get(drafter, "tokens"));
    json_decref(description);
    return ISOTILE_OK;
}

static isotile_status describe(struct verdict *verdict, isotile_error *err) {
    char *json;
    TRY(isotile_describe_system(&json, err));
    verdict->system = json_parse_or_null(json, strlen(json));
    isotile_free(json);
    if (!verdict->system)
        return error_no_memory(err);
    isotile_engine_options plain = verdict->options->engine;
    set_drafts(&plain, NULL, 0);
    TRY(describe_model(verdict->options->model, plain, &verdict->model, err));
    return describe_drafter(verdict, err);
}

static uint64_t model_fact(const struct verdict *verdict, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(verdict->model, key));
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
    if (axis->drafting == OWN_DRAFTS)
        set_drafts(engine, axis->options.draft, axis->options.draft_tokens);
    else if (axis->drafting == ALL_GIVEN_DRAFTS)
        set_drafts(engine, engine->draft, verdict->n_given_drafts);
    if (!axis->uses_store) {
        engine->kv_store = NULL;
        engine->kv_store_bytes = 0;
        engine->kv_store_timeout_seconds = 0;
    }
    if (axis == axes)
        return options;
    engine->isa = axis->options.isa ? axis->options.isa : engine->isa;
    engine->n_threads = axis->options.n_threads ? axis->options.n_threads : engine->n_threads;
    engine->prefill_chunk =
        axis->options.prefill_chunk ? axis->options.prefill_chunk : engine->prefill_chunk;
    engine->no_prefix_cache = false;
    engine->max_streams = 0;
    if (axis->is_tight) {
        uint64_t n_tokens = TIGHT_PAGES * PAGE_TOKENS;
        uint64_t state_bytes = model_fact(verdict, "state_bytes");
        engine->kv_bytes =
            TIGHT_SLOTS * state_bytes + model_fact(verdict, "kv_bytes_per_token") * n_tokens +
            model_fact(verdict, "window_bytes_per_token") * (n_tokens + engine->prefill_chunk);
        uint64_t most = model_fact(verdict, "context");
        /* Without a context, LongRoPE would take its long factors. */
        bool is_short = engine->context && engine->context <= model_fact(verdict, "short_context");
        engine->context =
            state_bytes || is_short ? min_size(n_tokens, is_short ? engine->context : most) : 0;
    }
    return options;
}

/* The digest that machines compare is without the echo, which shows only where it went wrong. */
static void spell(const struct verdict *verdict, const struct digest digests[N_DIGESTS],
                  char text[2 * SHOWN_BYTES + 1]) {
    bool shows_echo = memcmp(&digests[ECHO], &verdict->reference[ECHO], sizeof *digests) != 0;
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, digests, (N_VERIFY_JOBS + shows_echo) * sizeof *digests);
    hex_encode(hasher_finish(&hasher).bytes, SHOWN_BYTES, text);
}

static isotile_status report(struct verdict *verdict, const struct axis *axis,
                             const struct cli_model *model, const struct digest *digests,
                             isotile_error *err) {
    char setting[80], text[2 * SHOWN_BYTES + 1];
    bool is_same = memcmp(digests, verdict->reference, sizeof verdict->reference) == 0;
    struct draft_figures drafts = draft_figures_of_engine(model, NULL);
    isotile_engine_stats stats = {.size = sizeof stats};
    isotile_engine_get_stats(model->engine, &stats);
    bool counts = axis->is_tight || axis->uses_store || axis->manner == TWICE;
    if (drafts.has_drafter)
        snprintf(setting, sizeof setting, "%s (%" PRIu64 " of %" PRIu64 " accepted)", axis->setting,
                 stats.n_accepted, stats.n_verified);
    else
        snprintf(setting, sizeof setting, counts ? "%s (%" PRIu64 " %s)" : "%s", axis->setting,
                 axis->is_tight ? stats.n_preemptions : stats.n_cached_tokens,
                 axis->is_tight ? "preempted" : "tokens found");
    spell(verdict, digests, text);
    verdict->n_different += !is_same;
    struct buf *rows = &verdict->rows, line = {0};
    json_out_begin(rows, NULL, '{');
    json_out_string(rows, "axis", axis->name);
    json_out_string(rows, "setting", setting);
    json_out_string(rows, "digest", text);
    json_out_count(rows, "cached_tokens", stats.n_cached_tokens);
    json_out_count(rows, "preemptions", stats.n_preemptions);
    draft_figures_write_json(&drafts, rows);
    json_out_raw(rows, "same", is_same ? "true" : "false");
    buf_putc(rows, '}');
    if (!verdict->options->json)
        buf_printf(&line, "%-14s %-40s %.16s  %s\n", axis->name, setting, text,
                   is_same ? "same" : "DIFFERENT");
    return print_buf(&line, err);
}

/* The jobs shrink to fit a model's own context. If they shrank for memory, the digest would differ
 * between machines. */
static isotile_status check_context(const struct verdict *verdict, const struct cli_model *model,
                                    isotile_error *err) {
    size_t own = model_fact(verdict, "context");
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
    struct options options = axis_options(verdict, axis);
    struct digest digests[N_DIGESTS];
    memcpy(digests, verdict->reference, sizeof digests);
    if (cli_ranks_is_follower()) {
        TRY(cli_model_follow(&options, err));
        return axis == axes ? describe(verdict, err) : ISOTILE_OK;
    }
    TRY(cli_model_open(&options, model, err));
    if (axis == axes)
        TRY(describe(verdict, err));
    TRY(check_context(verdict, model, err));
    TRY(verify_run_jobs(model->engine, axis->manner, digests, err));
    if (axis == axes || model->info.drafter)
        TRY(verify_run_echo(model->engine, &digests[ECHO], err));
    if (axis == axes) {
        const char *fingerprint;
        TRY(isotile_engine_fingerprint(model->engine, &fingerprint, err));
        snprintf(verdict->fingerprint, sizeof verdict->fingerprint, "%s", fingerprint);
        memcpy(verdict->reference, digests, sizeof digests);
    }
    return report(verdict, axis, model, digests, err);
}

static isotile_status conclude(struct verdict *verdict, isotile_error *err) {
    char text[2 * SHOWN_BYTES + 1];
    if (cli_ranks_is_follower())
        return ISOTILE_OK;
    spell(verdict, verdict->reference, text);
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
        if ((axis->drafting != OWN_DRAFTS && !verdict.n_given_drafts) ||
            (axis->uses_store && !options->engine.kv_store))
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
        "with each instruction set, with other threads and chunks, in batches, from the cache,\n"
        "under preemption, and with n-gram drafts and those of --draft. It compares all tokens,\n"
        "logprobs and logits, and prints a digest to compare between machines.\n",
    .examples = "  isotile verify " EXAMPLE_MODEL "\n"
                "  isotile verify ./model.gguf --json\n",
    .groups = FLAGS_JSON | FLAGS_HELP | FLAGS_ENGINE | FLAGS_RANKS,
    .run = run,
    .follow = run,
};
