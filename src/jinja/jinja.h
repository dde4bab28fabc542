/* jinja: renders a Jinja template as Jinja2 does with the settings of Hugging Face transformers.
 *
 * - Every byte of the output is marked as the template's own text or as data.
 * - The template is not trusted: its steps, depth and memory are bounded.
 * - The process's locale has no effect.
 *
 * A render shares nothing with any other, so any thread may run one. It only reads its job. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#include <time.h>

struct jinja_job {
    const char *source;
    size_t source_bytes;
    const json_t *variables;  /* an object, or NULL */
    const json_t *own_values; /* an array, or NULL. Everything in `variables` is data, except for
                                 the very nodes that this array holds too. */
    struct tm now;            /* what strftime_now formats */
    uint64_t max_steps;       /* 0: a default that grows with the variables */
    size_t max_bytes;         /* 0: likewise */
};

/* Appends the output to `text`, and to `is_data` one byte for each of its bytes: 1 for data, else
 * 0. A template that is broken, raises or meets a limit gives ISOTILE_ERR_TEMPLATE, with the line
 * in the message. */
isotile_status jinja_render(const struct jinja_job *job, struct buf *text, struct buf *is_data,
                            isotile_error *err);
