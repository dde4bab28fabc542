/* Accesses to the tensors in GM: where they are, what they cost, and the order that
 * atomics give. */
#include "tile/sim/machine.h"

enum {
    LOWEST_ADDRESS = 4096
};

static const struct memory_name tensors = {NULL, TILE_GM};

static bool is_in_a_tensor(const struct machine *m, uint64_t address, size_t n_bytes) {
    const struct tile_block *body = m->request->program->body;
    const isotile_extent *extents = m->prepared->checks_bounds ? NULL : m->request->args->extents;
    for (size_t i = 0; extents && i < body->n_arguments; i++) {
        if (body->arguments[i]->type.element != TILE_PTR || !m->request->args->arguments[i])
            continue;
        if ((!extents[i].begin && !extents[i].end) ||
            (address >= extents[i].begin && address < extents[i].end &&
             n_bytes <= extents[i].end - address))
            return true;
    }
    return !extents;
}

char *sim_locate(struct machine *m, uint64_t address, size_t n_bytes) {
    const isotile_simulate_options *options = &m->request->options;
    bool wraps = address + n_bytes < address || n_bytes == SIZE_MAX;
    char *place = NULL;
    if (options->reach && !wraps)
        place = options->reach(options->reach_context, address, n_bytes);
    else if (!wraps && address >= LOWEST_ADDRESS && is_in_a_tensor(m, address, n_bytes))
        place = tile_address((int64_t)address);
    if (place)
        return place;
    say_work(m, m->lane, m->own);
    buf_printf(&m->text, " reaches %zu bytes at ", n_bytes);
    say_address(m, address);
    buf_puts(&m->text, ", which do not lie within a tensor");
    sim_fault(m, SIM_OUT_OF_BOUNDS, m->own->op, NULL);
}

void sim_close_run(struct machine *m) {
    struct open_run run = m->open_run;
    if (!run.n_bytes)
        return;
    m->open_run.n_bytes = 0;
    m->n_runs++;
    sim_touch(m, tensors, run.address, run.n_bytes, run.kind);
    traffic_count(m, run.address & -(uint64_t)GM_SECTOR_BYTES,
                  round_up(run.n_bytes, GM_SECTOR_BYTES));
}

void sim_count_block(struct machine *m, struct tile_footprint *bytes) {
    size_t element_bytes = bytes->n_bytes;
    footprint_normalise(bytes);
    size_t n_runs = footprint_count_runs(bytes);
    m->n_runs += bytes->n_bytes == element_bytes && n_runs > 1 ? n_runs : 0;
    traffic_count(m, bytes->address, n_runs * round_up(bytes->n_bytes, GM_SECTOR_BYTES));
}

void sim_synchronise(struct machine *m, uint64_t address, enum access_kind kind) {
    void **slot = table_slot(m, &m->atomic_clocks, address);
    uint32_t *clock = *slot = *slot ? *slot : sim_remember(m, m->n_clocks, sizeof(uint32_t));
    clock_join(m, m->lane->clock, clock);
    if (kind == UPDATES_ATOMICALLY)
        clock_follow(m, clock, m->lane);
}

static void check_alignment(struct machine *m, const struct tile_footprint *element) {
    if (element->address % element->n_bytes == 0)
        return;
    say_work(m, m->lane, m->own);
    buf_printf(&m->text, " has an atomic on %zu bytes at ", element->n_bytes);
    say_address(m, element->address);
    buf_printf(&m->text, ", whose address is no multiple of %zu", element->n_bytes);
    sim_fault(m, SIM_MISALIGNMENT, m->own->op, NULL);
}

static enum access_kind kind_of(const struct tile_op *op) {
    if (op->opcode != TILE_ATOMIC)
        return op->n_results ? READS : WRITES;
    return op->attributes[0] == TILE_ATOMIC_LOAD || op->attributes[0] == TILE_ATOMIC_POLL
               ? READS_ATOMICALLY
               : UPDATES_ATOMICALLY;
}

static void touch_run(void *context, uint64_t address, size_t n_bytes) {
    struct machine *m = context;
    sim_touch(m, tensors, address, n_bytes, m->open_run.kind);
}

static void open_run_at(struct machine *m, uint64_t address, enum access_kind kind) {
    struct open_run *open = &m->open_run;
    if (kind == open->kind && address == open->address + open->n_bytes && open->n_bytes)
        return;
    sim_close_run(m);
    *open = (struct open_run){address, 0, kind};
}

char *sim_reach_run(struct machine *m, uint64_t address, size_t n_bytes, enum access_kind kind) {
    open_run_at(m, address, kind);
    m->open_run.n_bytes += n_bytes;
    return sim_locate(m, address, n_bytes);
}

char *sim_reach(struct tile_run *run, const struct tile_op *op, struct tile_footprint *bytes) {
    struct machine *m = (struct machine *)run;
    uint64_t first = bytes->address;
    enum access_kind kind = kind_of(op);
    if (tile_is_block_access(op)) {
        sim_close_run(m);
        open_run_at(m, first, kind);
        sim_count_block(m, bytes);
        char *lowest = sim_locate(m, bytes->address, footprint_span(bytes));
        footprint_visit(bytes, touch_run, m);
        return lowest + (first - bytes->address);
    }
    if (op->opcode == TILE_ATOMIC) {
        open_run_at(m, first, kind);
        check_alignment(m, bytes);
        if (op->results[0]->type.shape->count <= TILE_MOST_ORDERING_ELEMENTS)
            sim_synchronise(m, first, kind);
    }
    return sim_reach_run(m, first, bytes->n_bytes, kind);
}
