/* The report as one page. page/report.html names its parts as {{file}}, {{report}} and
 * {{timeline}}. The last two are JSON, from which the page's scripts build all that is shown. */
#include "base/embedded.h"
#include "base/json_out.h"
#include "tile/report/report.h"

#include <assert.h>
#include <math.h>
#include <string.h>

extern const struct embedded_file report_files[];

enum {
    TICKS_PER_CYCLE = 8
};

static int64_t ticks(double cycles) {
    return llround(cycles * TICKS_PER_CYCLE);
}

static int64_t track_of(struct sim_point point) {
    return point.core * TILE_PIPE_COUNT + point.pipe;
}

static void add_row(struct buf *out, const int64_t *numbers, size_t n_numbers) {
    for (size_t i = 0; i < n_numbers; i++)
        json_out_integer(out, NULL, numbers[i]);
}

/* Spans and arrows are flat arrays of small integers, which a browser reads quickest. Each begins
 * so many ticks after the one before. page/tracks.js reads them. */
static void add_timeline(const struct report_summary *summary, struct buf *out) {
    const isotile_simulation *record = summary->record;
    json_out_begin(out, NULL, '{');
    json_out_count(out, "ticksPerCycle", TICKS_PER_CYCLE);
    json_out_raw(out, "isCut", record->is_timeline_cut ? "true" : "false");
    json_out_begin(out, "pipes", '[');
    for (size_t pipe = 0; pipe < TILE_PIPE_COUNT; pipe++)
        json_out_string(out, NULL, tile_pipe_names[pipe]);
    buf_puts(out, "],\"sites\":[");
    for (size_t i = 0; i < record->n_sites; i++)
        report_json_site(out, &record->sites[i]);
    buf_puts(out, "],\"spans\":[");
    for (size_t i = 0; i < record->n_spans; i++) {
        const struct sim_span *span = &record->spans[i];
        int64_t start = ticks(span->start.time);
        int64_t row[] = {track_of(span->start), start - (i ? ticks(span[-1].start.time) : 0),
                         ticks(span->end) - start, 2 * (int64_t)span->site + span->is_wait};
        add_row(out, row, COUNT_OF(row));
    }
    buf_puts(out, "],\"arrows\":[");
    for (size_t i = 0; i < record->n_arrows; i++) {
        const struct sim_arrow *arrow = &record->arrows[i];
        int64_t start = ticks(arrow->from.time);
        int64_t row[] = {track_of(arrow->from), start - (i ? ticks(arrow[-1].from.time) : 0),
                         track_of(arrow->to), ticks(arrow->to.time) - start, arrow->id};
        add_row(out, row, COUNT_OF(row));
    }
    buf_puts(out, "]}");
}

/* Without a <, no name within the JSON can end its script element. */
static void add_data(const struct report_summary *summary,
                     void (*write)(const struct report_summary *, struct buf *), struct buf *out) {
    struct buf json = {0};
    write(summary, &json);
    for (size_t at = 0, length; at < json.size; at += length + 1) {
        length = strcspn(json.data + at, "<");
        buf_append(out, json.data + at, length);
        buf_puts(out, at + length < json.size ? "\\u003c" : "");
    }
    out->failed |= json.failed;
    buf_free(&json);
}

static bool is_called(const char *name, const char *text, size_t n_bytes) {
    return strncmp(name, text, n_bytes) == 0 && !name[n_bytes];
}

static void add_part(const struct report_summary *summary, const char *name, size_t n_bytes,
                     struct buf *out) {
    if (is_called("report", name, n_bytes)) {
        add_data(summary, report_json, out);
    } else if (is_called("timeline", name, n_bytes)) {
        add_data(summary, add_timeline, out);
    } else {
        const struct embedded_file *file = embedded_find(report_files, name, n_bytes);
        assert(file);
        buf_append(out, file->bytes, file->n_bytes);
    }
}

void report_html(const struct report_summary *summary, struct buf *out) {
    static const char frame_name[] = "report.html";
    const struct embedded_file *frame = embedded_find(report_files, frame_name, strlen(frame_name));
    const char *at = (const char *)frame->bytes, *end = at + frame->n_bytes;
    for (const char *open; (open = memmem(at, (size_t)(end - at), "{{", 2));) {
        const char *name = open + 2, *close = memmem(name, (size_t)(end - name), "}}", 2);
        assert(close);
        buf_append(out, at, (size_t)(open - at));
        add_part(summary, name, (size_t)(close - name), out);
        at = close + 2;
    }
    buf_append(out, at, (size_t)(end - at));
}
