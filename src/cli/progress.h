/* progress: how far a long job is, on standard error: a bar on a terminal, else a few lines.
 * There is one standard error, so there is one display, for one thread at a time. */
#pragma once

#include "base/error.h"

/* Shows downloads. */
extern const isotile_hub_options progress_hub_options;

void progress_show_count(const char *label, uint64_t done, uint64_t total, const char *unit);

/* Takes an unfinished bar off the screen. Call it before printing anything else. */
void progress_clear(void);
