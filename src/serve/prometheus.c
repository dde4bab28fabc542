#include "serve/prometheus.h"

#include "base/utf8.h"

#include <stdio.h>
#include <string.h>

static void write_label(struct buf *out, const char *label, const char *text) {
    buf_printf(out, "%s=\"", label);
    for (size_t at = 0, length, n_bytes = strlen(text); at < n_bytes; at += length) {
        int32_t code;
        length = utf8_decode(text + at, n_bytes - at, &code);
        if (code < 0)
            buf_puts(out, UTF8_REPLACEMENT);
        else if (code == '"' || code == '\\' || code == '\n')
            buf_printf(out, "\\%c", code == '\n' ? 'n' : code);
        else
            buf_append(out, text + at, length);
    }
    buf_putc(out, '"');
}

void prometheus_begin(struct prometheus *page, const char *model_name, struct buf *out) {
    *page = (struct prometheus){out};
    write_label(&page->model_label, "model_name", model_name);
    out->failed |= page->model_label.failed;
}

void prometheus_end(struct prometheus *page) {
    buf_free(&page->model_label);
}

void prometheus_describe(struct prometheus *page, const char *prefix, const char *name,
                         const char *type, const char *help) {
    buf_printf(page->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, help, prefix, name,
               type);
}

void prometheus_sample(struct prometheus *page, const char *prefix, const char *name,
                       const char *suffix, const char *label, const char *text, double value) {
    buf_printf(page->out, "%s%s%s{%s%s", prefix, name, suffix, page->model_label.data,
               label ? "," : "");
    if (label)
        write_label(page->out, label, text);
    buf_printf(page->out, "} %.15g\n", value);
}

void prometheus_head(struct prometheus *page, const char *prefix, const char *name,
                     const char *help) {
    prometheus_describe(page, prefix, name, str_ends_with(name, "_total") ? "counter" : "gauge",
                        help);
}

void prometheus_single(struct prometheus *page, const char *prefix, const char *name,
                       const char *help, double value) {
    prometheus_head(page, prefix, name, help);
    prometheus_sample(page, prefix, name, "", NULL, NULL, value);
}

void prometheus_replies(struct prometheus *page, const uint64_t n_replies[N_HTTP_STATUSES]) {
    prometheus_head(page, "isotile_", "http_requests_total", "HTTP requests, by status.");
    for (size_t status = 0; status < N_HTTP_STATUSES; status++) {
        char text[8];
        snprintf(text, sizeof text, "%zu", status);
        if (n_replies[status])
            prometheus_sample(page, "isotile_", "http_requests_total", "", "status", text,
                              (double)n_replies[status]);
    }
}

/* No label can have a line break, so a head is known by the start of its line. */
static char *family_end(char *family) {
    char *next = strstr(family, "\n# HELP ");
    return next ? next + 1 : family + strlen(family);
}

void prometheus_merge(struct buf *pages, struct buf *out) {
    out->failed |= pages->failed;
    if (pages->failed || pages->size == 0)
        return;
    for (char *first = pages->data; *first; first = family_end(first)) {
        if (first[strlen("# HELP ")] == '-')
            continue;
        size_t n_head = (size_t)(strchr(strchr(first, '\n') + 1, '\n') + 1 - first);
        buf_append(out, first, (size_t)(family_end(first) - first));
        for (char *other = family_end(first); *other; other = family_end(other)) {
            if (strncmp(other, first, n_head) != 0)
                continue;
            buf_append(out, other + n_head, (size_t)(family_end(other) - other) - n_head);
            other[strlen("# HELP ")] = '-'; /* which begins no name */
        }
    }
}
