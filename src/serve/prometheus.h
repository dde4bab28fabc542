/* prometheus: writes a page in Prometheus's text format. Every series has the model's name as a
 * label. */
#pragma once

#include "serve/fault.h"

#define PROMETHEUS_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct prometheus {
    struct buf *out;
    struct buf model_label;
};

/* Write nothing more if `out` has then failed. */
void prometheus_begin(struct prometheus *page, const char *model_name, struct buf *out);
void prometheus_end(struct prometheus *page);

void prometheus_describe(struct prometheus *page, const char *prefix, const char *name,
                         const char *type, const char *help);

/* `label` is NULL or the name of a second label, which has this text. */
void prometheus_sample(struct prometheus *page, const char *prefix, const char *name,
                       const char *suffix, const char *label, const char *text, double value);

/* A counter if its name ends in _total, and else a gauge. The second also has its one value. */
void prometheus_head(struct prometheus *page, const char *prefix, const char *name,
                     const char *help);
void prometheus_single(struct prometheus *page, const char *prefix, const char *name,
                       const char *help, double value);

void prometheus_replies(struct prometheus *page, const uint64_t n_replies[N_HTTP_STATUSES]);

/* Appends pages that were written one after the other as one page, on which each family of series
 * has one head and stands together. It spoils `pages`. */
void prometheus_merge(struct buf *pages, struct buf *out);
