/* energy_figures: the joules for each token, over the timed rounds of `isotile bench`. */
#pragma once

#include "base/buf.h"
#include "isotile.h"

enum phase {
    PHASE_PREFILL,
    PHASE_DECODE,
    N_PHASES
};

/* A zeroed struct has no rounds. */
struct energy_figures {
    double joules[N_PHASES], n_tokens[N_PHASES];
    const char *counters; /* NULL if a round was not measured */
    isotile_error failure;
    bool is_rough;
};

void energy_figures_add(struct energy_figures *figures, const isotile_bench_round *round);

/* Appends ", 0.123 J/token", or nothing if that is not known. */
void energy_figures_write_phase(const struct energy_figures *figures, enum phase phase,
                                struct buf *out);

/* Appends what was counted, or why nothing was. */
void energy_figures_write_summary(const struct energy_figures *figures, struct buf *out);

/* Appends members to an object. */
void energy_figures_write_json(const struct energy_figures *figures, struct buf *out);
