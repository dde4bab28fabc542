/* Fills the record, which must outlive the program. */
#include "tile/sim/machine.h"

#include "tile/ir/text.h"
#include "tile/ir/walk.h"

enum {
    MOST_DRAWN = 600000 /* spans and arrows, of all groups */
};

void *sim_keep(struct machine *m, size_t n_items, size_t item_bytes) {
    void *items = arena_array(&m->record->arena, max_size(1, n_items), item_bytes);
    if (!items)
        sim_stop(m, ISOTILE_ERR_MEMORY);
    return items;
}

char *sim_keep_text(struct machine *m, const char *text) {
    return text ? memcpy(sim_keep(m, strlen(text) + 1, 1), text, strlen(text)) : NULL;
}

static const char *keep_what_was_said(struct machine *m) {
    if (m->text.failed)
        sim_stop(m, ISOTILE_ERR_MEMORY);
    const char *kept = sim_keep_text(m, m->text.data);
    buf_truncate(&m->text, 0);
    return kept;
}

struct sim_place sim_place_of(struct machine *m, const struct tile_op *op) {
    const char *file = op->location.file;
    void **kept = file ? table_slot(m, &m->file_names, (uintptr_t)file) : NULL;
    if (kept && !*kept)
        *kept = sim_keep_text(m, file);
    return (struct sim_place){kept ? *kept : NULL, op->location.line, op->text_line};
}

static void say_instruction(struct machine *m, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    const struct sim_window *target = op->targets ? own->writes : NULL;
    buf_puts(&m->text, op->opcode == TILE_MATH ? op->text : tile_opcodes[op->opcode].name);
    if (op->opcode == TILE_GROUP && op->n_attributes)
        buf_printf(&m->text, " %s", tile_attribute_name(TILE_GROUP, 0, op->attributes[GROUP_MODE]));
    if (target || own->n_reads) {
        buf_putc(&m->text, ' ');
        tile_print_type(&m->text, (target ? target : own->reads)->value->type);
    }
    if (own->pipe >= PIPE_MTE1)
        buf_printf(&m->text, " to %s",
                   tile_space_names[target && op->opcode != TILE_ATOMIC ? target->space : TILE_GM]);
}

static struct sim_site describe_site(struct machine *m, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    const char *name = tile_opcodes[op->opcode].name;
    if (op->pipe)
        say_instruction(m, own);
    else if (pipe_is_flag(op))
        buf_printf(&m->text, "%s %s to %s", name, tile_pipe_names[op->attributes[FLAG_FROM]],
                   tile_pipe_names[op->attributes[FLAG_TO]]);
    else
        buf_printf(&m->text, "%s %s", name, tile_pipe_names[own->pipe]);
    return (struct sim_site){name, keep_what_was_said(m), sim_place_of(m, op), own->pipe,
                             op->opcode == TILE_WAIT_FLAG};
}

void sim_describe_program(struct machine *m) {
    isotile_simulation *record = m->record;
    const struct tile_program *program = m->request->program;
    size_t n_buffers = 0;
    record->kernel_name = sim_keep_text(m, program->name);
    memcpy(record->grid, m->request->args->grid, sizeof record->grid);
    memcpy(record->capacity_bytes, m->chip->capacity_bytes, sizeof record->capacity_bytes);
    if (m->prepared->has_threads && m->chip->simt_ub_bytes)
        record->capacity_bytes[TILE_UB] = m->chip->simt_ub_bytes;
    record->sites = sim_keep(m, m->prepared->n_sites, sizeof *record->sites);
    for (; record->n_sites < m->prepared->n_sites; record->n_sites++)
        record->sites[record->n_sites] = describe_site(m, m->prepared->sites[record->n_sites]);
    TILE_EACH_OP (op, program->body)
        n_buffers += op->opcode == TILE_BUFFER;
    record->buffers = sim_keep(m, n_buffers, sizeof *record->buffers);
    TILE_EACH_OP (op, program->body) {
        if (op->opcode != TILE_BUFFER)
            continue;
        tile_print_type(&m->text, op->results[0]->type);
        const char *type = keep_what_was_said(m);
        record->buffers[record->n_buffers++] =
            (struct sim_buffer){type,
                                sim_place_of(m, op),
                                buffer_space(op),
                                (size_t)op->attributes[BUFFER_ADDRESS],
                                buffer_slot_bytes(op),
                                (size_t)op->attributes[BUFFER_SLOTS]};
    }
}

static bool may_draw(struct machine *m, const struct lane *lane) {
    if (!m->record->has_timeline)
        return false;
    bool has_room = lane->core->group->n_drawn++ < MOST_DRAWN / m->n_groups;
    m->record->is_timeline_cut |= !has_room;
    return has_room;
}

void sim_draw_span(struct machine *m, const struct lane *lane, const struct sim_op *own) {
    isotile_simulation *record = m->record;
    if (!may_draw(m, lane))
        return;
    if (!ARRAY_RESERVE(record->spans, m->spans_capacity, record->n_spans + 1))
        sim_stop(m, ISOTILE_ERR_MEMORY);
    record->spans[record->n_spans++] =
        (struct sim_span){sim_point_of(lane, lane->since), m->now, own->site, !own->op->pipe};
}

void sim_draw_arrow(struct machine *m, const struct lane *lane, struct sim_point from,
                    const struct entry *wait) {
    isotile_simulation *record = m->record;
    if (!may_draw(m, lane))
        return;
    if (!ARRAY_RESERVE(record->arrows, m->arrows_capacity, record->n_arrows + 1))
        sim_stop(m, ISOTILE_ERR_MEMORY);
    record->arrows[record->n_arrows++] = (struct sim_arrow){
        from, sim_point_of(lane, m->now), wait->own->site, (uint32_t)wait->captured[0]};
}
