#include "cli/energy_figures.h"

#include "base/json_out.h"

#include <math.h>

/* A card's counter moves about ten times a second. */
static const double shortest_gpu_seconds = 1;

static void add_phase(struct energy_figures *figures, enum phase phase, uint64_t n_tokens,
                      double seconds, double joules) {
    figures->n_tokens[phase] += (double)n_tokens;
    figures->joules[phase] += joules;
    figures->is_rough |= n_tokens > 0 && seconds < shortest_gpu_seconds && figures->counters &&
                         str_starts_with(figures->counters, "gpu");
}

void energy_figures_add(struct energy_figures *figures, const isotile_bench_round *round) {
    if (figures->failure.status)
        return;
    figures->failure = round->energy_error;
    figures->counters = round->energy_counters;
    add_phase(figures, PHASE_PREFILL, round->n_streams * round->n_prefill, round->prefill_seconds,
              round->prefill_joules);
    add_phase(figures, PHASE_DECODE, round->n_streams * round->n_decode, round->decode_seconds,
              round->decode_joules);
}

/* NaN if it is not known. Virtual machines may have counters that never move. */
static double per_token(const struct energy_figures *figures, enum phase phase) {
    return figures->n_tokens[phase] > 0 && figures->joules[phase] > 0
               ? figures->joules[phase] / figures->n_tokens[phase]
               : NAN;
}

/* Why a figure is missing or rough, or NULL. */
static const char *note(const struct energy_figures *figures) {
    if (figures->failure.status)
        return figures->failure.message;
    for (enum phase phase = 0; phase < N_PHASES; phase++)
        if (figures->n_tokens[phase] > 0 && isnan(per_token(figures, phase)))
            return "the counters did not move during a phase";
    return figures->is_rough ? "rough, since a phase took less than a second" : NULL;
}

void energy_figures_write_phase(const struct energy_figures *figures, enum phase phase,
                                struct buf *out) {
    if (!isnan(per_token(figures, phase)))
        buf_printf(out, ", %.4g J/token", per_token(figures, phase));
}

void energy_figures_write_summary(const struct energy_figures *figures, struct buf *out) {
    buf_puts(out, figures->counters ? figures->counters : "not measured");
    if (note(figures))
        buf_printf(out, ": %s", note(figures));
}

void energy_figures_write_json(const struct energy_figures *figures, struct buf *out) {
    json_out_real(out, "prefill_joules_per_token", per_token(figures, PHASE_PREFILL));
    json_out_real(out, "decode_joules_per_token", per_token(figures, PHASE_DECODE));
    json_out_string(out, "energy_counters", figures->counters);
    json_out_string(out, "energy_note", note(figures));
}
