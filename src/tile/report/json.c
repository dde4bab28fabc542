/* The report for programs. Members may be added within a version, and none may change. */
#include "base/json_out.h"
#include "tile/report/report.h"

enum {
    REPORT_VERSION = 1
};

static void add_bool(struct buf *out, const char *key, bool value) {
    json_out_raw(out, key, value ? "true" : "false");
}

void report_json_place(struct buf *out, const char *key, struct sim_place place) {
    json_out_begin(out, key, '{');
    json_out_string(out, "file", place.file);
    json_out_count(out, "line", place.line);
    json_out_count(out, "program_line", place.text_line);
    buf_putc(out, '}');
}

void report_json_site(struct buf *out, const struct sim_site *site) {
    json_out_begin(out, NULL, '{');
    json_out_string(out, "instruction", site->summary);
    json_out_string(out, "pipe", tile_pipe_names[site->pipe]);
    json_out_count(out, "runs", site->n_runs);
    json_out_real(out, "cycles", site->cycles);
    report_json_place(out, "place", site->place);
    buf_putc(out, '}');
}

static void add_launch(struct buf *out, const struct report_summary *summary) {
    const isotile_simulation *record = summary->record;
    json_out_string(out, "kernel", record->kernel_name);
    json_out_string(out, "chip", record->chip->name);
    json_out_begin(out, "grid", '[');
    for (size_t i = 0; i < COUNT_OF(record->grid); i++)
        json_out_count(out, NULL, record->grid[i]);
    buf_putc(out, ']');
    json_out_count(out, "groups", summary->n_groups);
    add_bool(out, "timing_only", record->is_timing_only);
    json_out_real(out, "microseconds", summary->microseconds);
    json_out_real(out, "launch_microseconds", record->chip->launch_us);
    json_out_real(out, "cycles", record->cycles);
    json_out_real(out, "clock_ghz", record->chip->clock_ghz);
    json_out_count(out, "gm_bytes", (uint64_t)(record->gm_bytes + 0.5));
    json_out_count(out, "l2_bytes", (uint64_t)(record->l2_bytes + 0.5));
    json_out_real(out, "bandwidth", summary->bandwidth);
}

static void add_findings(struct buf *out, const isotile_simulation *record) {
    json_out_string(out, "failure", record->failure);
    json_out_begin(out, "findings", '[');
    for (size_t i = 0; i < record->n_findings; i++) {
        const struct sim_finding *finding = &record->findings[i];
        json_out_begin(out, NULL, '{');
        json_out_string(out, "fault", sim_fault_names[finding->fault]);
        json_out_string(out, "message", finding->message);
        json_out_real(out, "cycle", finding->time);
        json_out_begin(out, "places", '[');
        for (size_t j = 0; j < finding->n_places; j++)
            report_json_place(out, NULL, finding->places[j]);
        buf_puts(out, "]}");
    }
    buf_putc(out, ']');
}

static void add_loads(struct buf *out, const struct report_summary *summary) {
    const struct report_bottleneck *bottleneck = &summary->bottleneck;
    json_out_begin(out, "utilisation", '{');
    for (size_t i = 0; i < REPORT_PIPES; i++)
        json_out_real(out, report_pipes[i].key, summary->loads[i].busy);
    buf_putc(out, '}');
    json_out_begin(out, "waiting", '{');
    for (size_t i = 0; i < REPORT_PIPES; i++)
        json_out_real(out, report_pipes[i].key, summary->loads[i].waiting);
    buf_putc(out, '}');
    json_out_begin(out, "bottleneck", '{');
    json_out_string(out, "kind", bottleneck->kind);
    json_out_string(out, "pipe", bottleneck->pipe ? bottleneck->pipe->key : NULL);
    json_out_string(out, "text", bottleneck->sentence);
    buf_putc(out, '}');
}

static void add_core(struct buf *out, const struct sim_core *core) {
    json_out_begin(out, NULL, '{');
    json_out_count(out, "group", core->group);
    json_out_string(out, "core", tile_pipe_names[core->kind]);
    json_out_begin(out, "pipes", '{');
    for (const struct report_pipe *pipe = report_pipes; pipe < report_pipes + REPORT_PIPES;
         pipe++) {
        if (!report_core_has(core, pipe))
            continue;
        const struct sim_pipe_totals *totals = &core->pipes[pipe->pipe];
        json_out_begin(out, tile_pipe_names[pipe->pipe], '{');
        json_out_real(out, "busy_cycles", totals->busy_cycles);
        json_out_real(out, "waiting_cycles", totals->waiting_cycles);
        json_out_count(out, "instructions", totals->n_instructions);
        buf_putc(out, '}');
    }
    buf_puts(out, "}}");
}

static void add_memories(struct buf *out, const struct report_summary *summary) {
    const isotile_simulation *record = summary->record;
    json_out_begin(out, "memories", '{');
    for (size_t space = TILE_GM; space < TILE_SPACE_COUNT; space++) {
        json_out_begin(out, tile_space_names[space], '{');
        json_out_count(out, "used_bytes", summary->used_bytes[space]);
        json_out_count(out, "capacity_bytes", record->capacity_bytes[space]);
        buf_putc(out, '}');
    }
    buf_putc(out, '}');
    json_out_begin(out, "buffers", '[');
    for (size_t i = 0; i < record->n_buffers; i++) {
        const struct sim_buffer *buffer = &record->buffers[i];
        json_out_begin(out, NULL, '{');
        json_out_string(out, "memory", tile_space_names[buffer->space]);
        json_out_string(out, "type", buffer->type);
        json_out_count(out, "address", buffer->address);
        json_out_count(out, "slot_bytes", buffer->slot_bytes);
        json_out_count(out, "slots", buffer->n_slots);
        report_json_place(out, "place", buffer->place);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

void report_json(const struct report_summary *summary, struct buf *out) {
    const isotile_simulation *record = summary->record;
    json_out_begin(out, NULL, '{');
    json_out_count(out, "version", REPORT_VERSION);
    add_bool(out, "modelled", true);
    add_launch(out, summary);
    add_findings(out, record);
    add_loads(out, summary);
    json_out_begin(out, "cores", '[');
    for (size_t i = 0; i < record->n_cores; i++)
        add_core(out, &record->cores[i]);
    buf_putc(out, ']');
    add_memories(out, summary);
    json_out_begin(out, "costliest", '[');
    for (size_t i = 0; i < summary->n_costliest; i++)
        report_json_site(out, summary->costliest[i]);
    buf_puts(out, "]}\n");
}
