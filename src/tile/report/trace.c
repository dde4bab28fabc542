/* The timeline in the trace-event format, which ui.perfetto.dev opens: a process for each core, and
 * a thread for each of its pipes. */
#include "base/json_out.h"
#include "tile/report/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tracer {
    const isotile_simulation *record;
    struct buf *out;
    struct buf text; /* scratch */
};

/* Perfetto counts whole nanoseconds. Rounding both ends here keeps a pipe's slices apart. */
static uint64_t nanoseconds(const struct tracer *tracer, double cycles) {
    return (uint64_t)llround(cycles / tracer->record->chip->clock_ghz);
}

static void add_time(struct buf *out, const char *key, uint64_t ns) {
    json_out_key(out, key);
    buf_printf(out, "%" PRIu64 ".%03u", ns / 1000, (unsigned)(ns % 1000));
}

/* Each event has a line of its own, which begins with the comma: one always comes before. */
static void begin_event(struct tracer *tracer, char phase, const char *name) {
    buf_printf(tracer->out, ",\n{\"ph\":\"%c\"", phase);
    json_out_string(tracer->out, "name", name);
}

/* Ids are unique in the whole trace and ascend in the order of the rows. */
static void add_thread(struct tracer *tracer, size_t core, size_t pipe) {
    size_t row = 0, pid = 10 * (core + 1);
    bool is_cube = tracer->record->cores[core].kind == CORE_CUBE;
    while (row < REPORT_PIPES &&
           (report_pipes[row].pipe != pipe || report_pipes[row].is_cube != is_cube))
        row++;
    buf_printf(tracer->out, ",\"pid\":%zu,\"tid\":%zu", pid, pid + 1 + row % REPORT_PIPES);
}

static void begin_event_at(struct tracer *tracer, char phase, const char *name,
                           const char *category, struct sim_point point) {
    begin_event(tracer, phase, name);
    json_out_string(tracer->out, "cat", category);
    add_thread(tracer, point.core, point.pipe);
    add_time(tracer->out, "ts", nanoseconds(tracer, point.time));
}

/* Of a process or a thread, whose name is in the scratch text. */
static void add_name(struct tracer *tracer, const char *event, size_t core, enum tile_pipe pipe) {
    begin_event(tracer, 'M', event);
    add_thread(tracer, core, pipe);
    json_out_begin(tracer->out, "args", '{');
    json_out_move_text(tracer->out, "name", &tracer->text);
    buf_puts(tracer->out, "}}");
}

static void add_core(struct tracer *tracer, size_t index) {
    const struct sim_core *core = &tracer->record->cores[index];
    buf_printf(&tracer->text, "group %02zu %s (modelled)", core->group,
               tile_pipe_names[core->kind]);
    add_name(tracer, "process_name", index, PIPE_S);
    for (size_t i = 0; i < REPORT_PIPES; i++) {
        if (!report_core_has(core, &report_pipes[i]))
            continue;
        buf_puts(&tracer->text, tile_pipe_names[report_pipes[i].pipe]);
        add_name(tracer, "thread_name", index, report_pipes[i].pipe);
    }
}

static void add_span(struct tracer *tracer, const struct sim_span *span) {
    const struct sim_site *site = &tracer->record->sites[span->site];
    begin_event_at(tracer, 'X', site->summary, span->is_wait ? "wait" : "work", span->start);
    add_time(tracer->out, "dur",
             nanoseconds(tracer, span->end) - nanoseconds(tracer, span->start.time));
    json_out_begin(tracer->out, "args", '{');
    report_place(&tracer->text, site->place);
    json_out_move_text(tracer->out, "source", &tracer->text);
    json_out_count(tracer->out, "program_line", site->place.text_line);
    buf_printf(tracer->out, ",\"cycles\":%.1f}}", span->end - span->start.time);
}

/* A flag's set, or the end of its wait. */
struct flow_end {
    uint64_t key[4]; /* the nanosecond, whether it is the wait, the thread, and the arrow's index */
};

enum {
    KEY_TIME,
    KEY_IS_WAIT,
    KEY_THREAD,
    KEY_ARROW
};

static int compare_ends(const void *a, const void *b) {
    const struct flow_end *x = a, *y = b;
    for (size_t i = 0; i < COUNT_OF(x->key); i++)
        if (x->key[i] != y->key[i])
            return x->key[i] < y->key[i] ? -1 : 1;
    return 0;
}

/* A flow joins slices, and a flag may be set or pass on an idle pipe, so its ends get slices of no
 * length. Ends that coincide share one, since a viewer would stack them. */
static void add_flow_end(struct tracer *tracer, const struct flow_end *end, bool is_first_there) {
    const struct sim_arrow *arrow = &tracer->record->arrows[end->key[KEY_ARROW]];
    bool is_wait = end->key[KEY_IS_WAIT];
    struct sim_point point = is_wait ? arrow->to : arrow->from;
    char name[32];
    if (is_first_there) {
        begin_event_at(tracer, 'X', is_wait ? "passed" : "set", "flag", point);
        buf_puts(tracer->out, ",\"dur\":0}");
    }
    snprintf(name, sizeof name, "%s to %s, id %" PRIu32, tile_pipe_names[arrow->from.pipe],
             tile_pipe_names[arrow->to.pipe], arrow->id);
    begin_event_at(tracer, is_wait ? 'f' : 's', name, "flag", point);
    json_out_count(tracer->out, "id", end->key[KEY_ARROW] + 1);
    buf_puts(tracer->out, is_wait ? ",\"bp\":\"e\"}" : "}");
}

static void add_flows(struct tracer *tracer) {
    size_t n_ends = 2 * tracer->record->n_arrows;
    struct flow_end *ends = calloc(n_ends + 1, sizeof *ends);
    tracer->out->failed |= !ends;
    if (!ends)
        return;
    for (size_t i = 0; i < n_ends; i++) {
        const struct sim_arrow *arrow = &tracer->record->arrows[i / 2];
        struct sim_point point = i % 2 ? arrow->to : arrow->from;
        ends[i] = (struct flow_end){{nanoseconds(tracer, point.time), i % 2,
                                     (uint64_t)point.core * TILE_PIPE_COUNT + point.pipe, i / 2}};
    }
    qsort(ends, n_ends, sizeof *ends, compare_ends);
    for (size_t i = 0; i < n_ends; i++)
        add_flow_end(tracer, &ends[i],
                     i == 0 ||
                         memcmp(ends[i].key, ends[i - 1].key, KEY_ARROW * sizeof(uint64_t)) != 0);
    free(ends);
}

static void add_finding(struct tracer *tracer, const char *name, const char *message, double time) {
    begin_event(tracer, 'i', name);
    buf_puts(tracer->out, ",\"cat\":\"finding\",\"s\":\"g\",\"pid\":1,\"tid\":1");
    add_time(tracer->out, "ts", nanoseconds(tracer, time));
    json_out_begin(tracer->out, "args", '{');
    json_out_string(tracer->out, "message", message);
    buf_puts(tracer->out, "}}");
}

static void add_preamble(const isotile_simulation *record, struct buf *out) {
    buf_puts(out, "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"times\":\"modelled\"");
    json_out_string(out, "kernel", record->kernel_name);
    json_out_string(out, "chip", record->chip->name);
    json_out_raw(out, "cut", record->is_timeline_cut ? "true" : "false");
    buf_puts(out, "},\"traceEvents\":[\n"
                  "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"tid\":1,\"args\":{");
    json_out_string(out, "name", record->chip->name);
    buf_puts(out, "}}");
}

void report_trace(const struct report_summary *summary, struct buf *out) {
    const isotile_simulation *record = summary->record;
    struct tracer tracer = {record, out};
    add_preamble(record, out);
    for (size_t i = 0; i < record->n_cores; i++)
        add_core(&tracer, i);
    for (size_t i = 0; i < record->n_spans; i++)
        add_span(&tracer, &record->spans[i]);
    add_flows(&tracer);
    for (size_t i = 0; i < record->n_findings; i++) {
        const struct sim_finding *finding = &record->findings[i];
        add_finding(&tracer, sim_fault_names[finding->fault], finding->message, finding->time);
    }
    if (record->failure)
        add_finding(&tracer, "failure", record->failure, record->cycles);
    buf_puts(out, "\n]}\n");
    buf_free(&tracer.text);
}
