/* isotile bench: the speed of prefill and decode, and their energy. */
#include "base/json_out.h"
#include "cli/cli_ranks.h"
#include "cli/draft_figures.h"
#include "cli/energy_figures.h"
#include "cli/print.h"

#include <inttypes.h>
#include <stdlib.h>

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *values, size_t n_values) {
    qsort(values, n_values, sizeof *values, compare_doubles);
    return (values[(n_values - 1) / 2] + values[n_values / 2]) / 2;
}

static double speed(uint64_t n_tokens, double seconds) {
    return n_tokens ? (double)n_tokens / seconds : 0;
}

static void write_phase(const char *name, double tokens_per_second,
                        const struct energy_figures *energy, enum phase phase, struct buf *out) {
    buf_printf(out, "%-9s%.1f tokens/s", name, tokens_per_second);
    energy_figures_write_phase(energy, phase, out);
    buf_putc(out, '\n');
}

static isotile_status print_result(const struct options *options, const isotile_engine_info *info,
                                   double prefill_speed, double decode_speed,
                                   const struct energy_figures *energy, struct draft_figures drafts,
                                   isotile_error *err) {
    struct buf out = {0};
    if (options->json) {
        buf_putc(&out, '{');
        json_out_real(&out, "prefill_tokens_per_second", prefill_speed);
        json_out_real(&out, "decode_tokens_per_second", decode_speed);
        energy_figures_write_json(energy, &out);
        json_out_string(&out, "isa", info->isa);
        json_out_count(&out, "threads", info->n_threads);
        draft_figures_write_json(&drafts, &out);
        return print_object(&out, err);
    }
    if (options->round.n_prefill)
        write_phase("prefill", prefill_speed, energy, PHASE_PREFILL, &out);
    if (options->round.n_decode)
        write_phase("decode", decode_speed, energy, PHASE_DECODE, &out);
    buf_puts(&out, "energy   ");
    energy_figures_write_summary(energy, &out);
    buf_putc(&out, '\n');
    if (drafts.has_drafter)
        buf_printf(&out, "drafts   %s\n", draft_figures_summary(&drafts, "").text);
    buf_printf(&out, "isa      %s\nthreads  %" PRIu64 "\n", info->isa, info->n_threads);
    return print_buf(&out, err);
}

/* `speeds` has room for two of each timed round. */
static isotile_status measure(const struct options *options, const struct cli_model *model,
                              double *speeds, isotile_error *err) {
    size_t n_repeats = options->n_repeats;
    double *prefill = speeds, *decode = speeds + n_repeats;
    isotile_bench_round round = options->round;
    TRY(isotile_bench(model->engine, &round, err)); /* to warm up */
    struct draft_figures warm_up = draft_figures_of_engine(model, NULL);
    struct energy_figures energy = {0};
    for (size_t i = 0; i < n_repeats; i++) {
        round = options->round;
        TRY(isotile_bench(model->engine, &round, err));
        prefill[i] = speed(round.n_streams * round.n_prefill, round.prefill_seconds);
        decode[i] = speed(round.n_streams * round.n_decode, round.decode_seconds);
        energy_figures_add(&energy, &round);
        print_note("round %zu of %zu: prefill %.1f tokens/s, decode %.1f tokens/s", i + 1,
                   n_repeats, prefill[i], decode[i]);
    }
    return print_result(options, &model->info, median(prefill, n_repeats),
                        median(decode, n_repeats), &energy,
                        draft_figures_of_engine(model, &warm_up), err);
}

static isotile_status run(const struct options *given, isotile_error *err) {
    struct options options = *given;
    options.engine.max_streams = max_size(options.engine.max_streams, options.round.n_streams);
    options.engine.draft = options.engine.draft ? options.engine.draft : "none";
    if (cli_ranks_is_follower())
        return cli_model_follow(&options, err);
    struct cli_model model = {0};
    double *speeds = calloc(2 * options.n_repeats, sizeof *speeds);
    isotile_status status = speeds ? cli_model_open(&options, &model, err) : error_no_memory(err);
    if (status == ISOTILE_OK)
        status = measure(&options, &model, speeds, err);
    cli_model_close(&model);
    free(speeds);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    if (!options->round.n_prefill && !options->round.n_decode)
        return error_set(err, ISOTILE_ERR_INVALID, "--prefill and --decode cannot both be 0");
    return ISOTILE_OK;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .summary = "measure the speed of prefill and decode",
    .details = "Each stream has --depth tokens cached, then prefills, then decodes, through the\n"
               "real engine and without cache hits. Prints the median speeds of all streams\n"
               "together, and the joules for each token where RAPL or NVML can be read. It makes\n"
               "no drafts unless --draft is given.\n",
    .examples = "  isotile bench " EXAMPLE_MODEL " --weights q8_0\n"
                "  isotile bench ./model.gguf --prefill 0 --depth 2048 --streams 8 --json\n",
    .groups = FLAGS_BENCH | FLAGS_JSON | FLAGS_HELP | FLAGS_ENGINE | FLAGS_RANKS,
    .check = check,
    .run = run,
    .follow = run,
};
