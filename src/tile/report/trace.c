/* The timeline in the trace-event format, which ui.perfetto.dev opens: a process for each core, and
 * a thread for each of its pipes. */
#include "base/json_out.h"
#include "tile/report/report.h"

#include <inttypes.h>
#include <math.h>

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

static void add_place(struct tracer *tracer, const char *key, struct sim_place place) {
    report_place(&tracer->text, place);
    json_out_move_text(tracer->out, key, &tracer->text);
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
    add_place(tracer, "source", site->place);
    json_out_count(tracer->out, "program_line", site->place.text_line);
    buf_printf(tracer->out, ",\"cycles\":%.1f}}", span->end - span->start.time);
}

/* A flow joins slices, and a flag may be set or pass on an idle pipe, so each end gets one. */
static void add_arrow(struct tracer *tracer, const struct sim_arrow *arrow, size_t number) {
    begin_event_at(tracer, 'X', "set", "flag", arrow->from);
    buf_printf(tracer->out, ",\"dur\":0,\"args\":{\"id\":%" PRIu32 "}}", arrow->id);
    begin_event_at(tracer, 's', "flag", "flag", arrow->from);
    buf_printf(tracer->out, ",\"id\":%zu}", number);
    begin_event_at(tracer, 'X', "passed", "flag", arrow->to);
    buf_printf(tracer->out, ",\"dur\":0,\"args\":{\"id\":%" PRIu32, arrow->id);
    add_place(tracer, "source", tracer->record->sites[arrow->site].place);
    buf_puts(tracer->out, "}}");
    begin_event_at(tracer, 'f', "flag", "flag", arrow->to);
    buf_printf(tracer->out, ",\"id\":%zu,\"bp\":\"e\"}", number);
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
    for (size_t i = 0; i < record->n_arrows; i++)
        add_arrow(&tracer, &record->arrows[i], i + 1);
    for (size_t i = 0; i < record->n_findings; i++) {
        const struct sim_finding *finding = &record->findings[i];
        add_finding(&tracer, sim_fault_names[finding->fault], finding->message, finding->time);
    }
    if (record->failure)
        add_finding(&tracer, "failure", record->failure, record->cycles);
    buf_puts(out, "\n]}\n");
    buf_free(&tracer.text);
}
