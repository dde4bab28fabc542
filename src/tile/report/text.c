/* The report for a terminal. */
#include "base/utf8.h"
#include "tile/report/report.h"

#include <inttypes.h>
#include <string.h>

enum {
    SHOWN_INSTRUCTIONS = 5
};

/* Names come from the user's files, and must neither drive the terminal nor begin a line. */
static void add_untrusted(struct buf *out, const char *text) {
    for (size_t at = 0, length, n_bytes = strlen(text); at < n_bytes; at += length) {
        int32_t code;
        length = utf8_decode(text + at, n_bytes - at, &code);
        if (code < ' ' || (code >= 0x7f && code < 0xa0))
            buf_puts(out, UTF8_REPLACEMENT);
        else
            buf_append(out, text + at, length);
    }
}

static void add_line(struct buf *out, const char *label, const char *text) {
    buf_printf(out, "%-12s", label);
    add_untrusted(out, text);
    buf_putc(out, '\n');
}

static void add_findings(struct buf *out, const isotile_simulation *record) {
    for (size_t i = 0; i < record->n_findings; i++)
        add_line(out, i ? "" : "findings", record->findings[i].message);
    if (record->failure)
        add_line(out, "failure", record->failure);
    else if (!record->n_findings)
        add_line(out, "findings",
                 record->is_timing_only ? "none, but only the timing was simulated" : "none");
}

static void add_loads(struct buf *out, const struct report_summary *summary, bool of_cube) {
    const char *label = of_cube ? "cube busy" : "vector busy";
    size_t n_shown = 0;
    for (size_t i = 0; i < REPORT_PIPES; i++) {
        if (report_pipes[i].is_cube != of_cube || !summary->loads[i].n_cores)
            continue;
        buf_printf(out, "%-*s%s %.0f%%", n_shown ? 0 : 12, n_shown ? ", " : label,
                   tile_pipe_names[report_pipes[i].pipe], 100 * summary->loads[i].busy);
        n_shown++;
    }
    buf_puts(out, n_shown ? "\n" : "");
}

static void add_memories(struct buf *out, const struct report_summary *summary) {
    size_t n_shown = 0;
    for (size_t space = TILE_GM; space < TILE_SPACE_COUNT; space++) {
        if (!summary->used_bytes[space])
            continue;
        buf_printf(out, "%-*s%s %.1f", n_shown ? 0 : 12, n_shown ? ", " : "buffers",
                   space == TILE_GM ? "workspace" : tile_space_names[space],
                   (double)summary->used_bytes[space] / 1024);
        if (space != TILE_GM)
            buf_printf(out, "/%zu", summary->record->capacity_bytes[space] / 1024);
        n_shown++;
    }
    buf_puts(out, n_shown ? " KiB\n" : "");
}

static void add_costliest(struct buf *out, const struct report_summary *summary) {
    struct buf line = {0};
    for (size_t i = 0; i < min_size(summary->n_costliest, SHOWN_INSTRUCTIONS); i++) {
        const struct sim_site *site = summary->costliest[i];
        buf_truncate(&line, 0);
        buf_printf(&line, "%.0f cycles in %" PRIu64 " run%s: %s %s at ", site->cycles, site->n_runs,
                   site->n_runs == 1 ? "" : "s", tile_pipe_names[site->pipe], site->summary);
        report_place(&line, site->place);
        add_line(out, i ? "" : "costliest", line.failed ? "" : line.data);
    }
    out->failed |= line.failed;
    buf_free(&line);
}

void report_text(const struct report_summary *summary, struct buf *out) {
    const isotile_simulation *record = summary->record;
    bool is_whole = !record->n_findings && !record->failure;
    buf_printf(out, "%-12s", "kernel");
    add_untrusted(out, record->kernel_name);
    buf_printf(out, " on %s, grid %" PRIu32 " x %" PRIu32 " x %" PRIu32 ", %zu of %zu groups\n",
               record->chip->name, record->grid[0], record->grid[1], record->grid[2],
               summary->n_groups, record->chip->n_groups);
    add_findings(out, record);
    buf_printf(out, "%-12s%.2f us, modelled: %.0f cycles%s, and %g us to launch\n", "time",
               summary->microseconds, record->cycles, is_whole ? "" : " until it stopped",
               record->chip->launch_us);
    if (is_whole)
        add_line(out, "bottleneck", summary->bottleneck.sentence);
    add_loads(out, summary, true);
    add_loads(out, summary, false);
    buf_printf(out, "%-12s%s through GM and %s through L2, %.0f%% of their bandwidth\n", "copied",
               human_size((uint64_t)record->gm_bytes).text,
               human_size((uint64_t)record->l2_bytes).text, 100 * summary->bandwidth);
    add_memories(out, summary);
    add_costliest(out, summary);
}
