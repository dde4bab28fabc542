/* draft_figures: how the commands report what speculation did. */
#pragma once

#include "base/buf.h"
#include "cli/cli_model.h"

/* A zeroed struct is that of an engine without a drafter, of which nothing is reported. */
struct draft_figures {
    bool has_drafter;
    isotile_speculation counts;
};

struct draft_figures draft_figures_of_request(const struct cli_model *model,
                                              const isotile_request *request);

/* The engine's totals, less earlier ones, which may be NULL. */
struct draft_figures draft_figures_of_engine(const struct cli_model *model,
                                             const struct draft_figures *earlier);

/* Adds the member "speculation" to an open object. */
void draft_figures_write_json(const struct draft_figures *figures, struct buf *out);

struct draft_summary {
    char text[96];
};

/* Tokens a step and the accepted share, after `prefix`. */
struct draft_summary draft_figures_summary(const struct draft_figures *figures, const char *prefix);
