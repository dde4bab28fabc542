/* report: a simulation's record as text, JSON, a trace or a page. docs/pipe-reports.md describes
 * them. The record is only read, so any number of threads may render it at once. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "tile/report/summary.h"

/* The caller frees `*text`. */
isotile_status report_render(const isotile_simulation *simulation, const char *format, char **text,
                             isotile_error *err);

/* The formats. Each appends a whole document. */
void report_text(const struct report_summary *summary, struct buf *out);
void report_json(const struct report_summary *summary, struct buf *out);
void report_trace(const struct report_summary *summary, struct buf *out);
void report_html(const struct report_summary *summary, struct buf *out);

/* Parts of the JSON that other formats share. */
void report_json_place(struct buf *out, const char *key, struct sim_place place);
void report_json_site(struct buf *out, const struct sim_site *site);

/* Appends "file:line", or "line N" if the file is not known. */
void report_place(struct buf *out, struct sim_place place);
