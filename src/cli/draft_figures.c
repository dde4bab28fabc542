#include "cli/draft_figures.h"

#include "base/json_out.h"

#include <inttypes.h>
#include <stdio.h>

struct draft_figures draft_figures_of_request(const struct cli_model *model,
                                              const isotile_request *request) {
    struct draft_figures figures = {model->info.drafter != NULL, {sizeof figures.counts}};
    isotile_request_get_speculation(request, &figures.counts);
    return figures;
}

struct draft_figures draft_figures_of_engine(const struct cli_model *model,
                                             const struct draft_figures *earlier) {
    isotile_speculation before = earlier ? earlier->counts : (isotile_speculation){0};
    isotile_engine_stats now = {.size = sizeof now};
    isotile_engine_get_stats(model->engine, &now);
    return (struct draft_figures){model->info.drafter != NULL,
                                  {.size = sizeof before,
                                   .n_steps = now.n_decode_steps - before.n_steps,
                                   .n_drafted = now.n_drafted - before.n_drafted,
                                   .n_verified = now.n_verified - before.n_verified,
                                   .n_accepted = now.n_accepted - before.n_accepted}};
}

void draft_figures_write_json(const struct draft_figures *figures, struct buf *out) {
    if (!figures->has_drafter)
        return;
    json_out_begin(out, "speculation", '{');
    json_out_count(out, "steps", figures->counts.n_steps);
    json_out_count(out, "drafted", figures->counts.n_drafted);
    json_out_count(out, "verified", figures->counts.n_verified);
    json_out_count(out, "accepted", figures->counts.n_accepted);
    buf_putc(out, '}');
}

struct draft_summary draft_figures_summary(const struct draft_figures *figures,
                                           const char *prefix) {
    const isotile_speculation *counts = &figures->counts;
    double n_accepted = (double)counts->n_accepted;
    struct draft_summary summary = {""};
    if (counts->n_verified && counts->n_steps)
        snprintf(summary.text, sizeof summary.text,
                 "%s%.2f tokens a step, %.0f%% of %" PRIu64 " draft%s accepted", prefix,
                 1 + n_accepted / (double)counts->n_steps,
                 100 * n_accepted / (double)counts->n_verified, counts->n_verified,
                 counts->n_verified == 1 ? "" : "s");
    else if (figures->has_drafter)
        snprintf(summary.text, sizeof summary.text, "%sno drafts verified", prefix);
    return summary;
}
