/* batch: answers a file of requests, one on each line, into a file of records in the same order.
 * docs/batch.md has both formats. */
#pragma once

#include "serve/batch_output.h"
#include "serve/service.h"

struct batch_counts {
    size_t n_lines;
    size_t n_resumed;        /* records that the output had already */
    size_t n_done, n_failed; /* those included */
    size_t n_generated;
};

struct batch_options {
    struct digest settings; /* of all that decides a reply besides its line and the fingerprint */
    bool may_mix;           /* go on from records with another fingerprint or other settings */
    void (*progress)(const struct batch_counts *counts);
};

/* Skips the lines that the output has records for. `input` is the text of the whole file. */
isotile_status batch_run(struct service *service, const struct buf *input,
                         struct batch_output *output, const struct batch_options *options,
                         struct batch_counts *counts, isotile_error *err);
