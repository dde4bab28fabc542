/* The cores' memories hold real bytes in the chip's layouts, so buffers that overlap do so here. */
#include "tile/sim/machine.h"

struct mover {
    struct machine *m;
    struct memory_name memory;
    size_t address, size;     /* of the slot; of an element */
    size_t n_rows, n_columns; /* of a fractal matrix, and otherwise 0 */
    enum tile_element element;
    bool writes;
    char *slot, *tile;
    size_t n_moved;
};

/* How many of `n` elements from number `first` on are neighbours in the slot, and where. */
static size_t locate(const struct mover *v, size_t first, size_t n, size_t *offset) {
    *offset = first * v->size;
    if (!v->n_columns)
        return n;
    size_t column = first & (v->n_columns - 1);
    size_t width = min_size(v->n_columns, FRACTAL_ROW_BYTES / v->size);
    *offset = fractal_index(v->n_rows, v->size, first / v->n_columns, column) * v->size;
    return min_size(n, width - (column & (width - 1)));
}

static void touch_run(void *context, uint64_t first, size_t n) {
    const struct mover *v = context;
    for (size_t offset, length; n; first += length, n -= length) {
        length = locate(v, first, n, &offset);
        sim_touch(v->m, v->memory, v->address + offset, length * v->size,
                  v->writes ? WRITES : READS);
    }
}

static void move_run(void *context, uint64_t first, size_t n) {
    struct mover *v = context;
    for (size_t offset, length; n; first += length, n -= length, v->n_moved += length) {
        length = locate(v, first, n, &offset);
        char *near = v->tile + v->n_moved * v->size, *far = v->slot + offset;
        if (v->element != TILE_I1)
            memcpy(v->writes ? far : near, v->writes ? near : far, length * v->size);
        for (size_t i = 0; v->element == TILE_I1 && i < length; i++) {
            if (v->writes)
                far[i] = (char)(tile_get(TILE_I1, v->tile, v->n_moved + i) != 0);
            else
                tile_set(TILE_I1, v->tile, v->n_moved + i, -(far[i] != 0));
        }
    }
}

/* In elements, and in the order of the tile. */
static struct tile_footprint elements_of(const struct machine *m, const struct sim_window *window) {
    const struct tile_shape *shape = window->value->type.shape;
    const struct tile_op *view = window->view;
    struct tile_footprint f = {0, view ? 1 : shape->count};
    if (!view)
        return f;
    f.address = (uint64_t)view->attributes[0] +
                (view->n_operands > 1 ? (uint64_t)scalar_of(m, view->operands[1]) : 0);
    for (size_t axis = shape->rank; axis-- > 0;) {
        if (!f.rank && (view->attributes[1 + axis] == (int64_t)f.n_bytes || shape->dims[axis] == 1))
            f.n_bytes *= (size_t)shape->dims[axis];
        else
            f.axes[f.rank++] = (struct tile_stride){shape->dims[axis], view->attributes[1 + axis]};
    }
    return f;
}

static size_t slot_of(const struct machine *m, const struct sim_window *window) {
    int64_t n_slots = window->buffer->attributes[BUFFER_SLOTS];
    return window->turn ? pipe_turn(scalar_of(m, window->turn), n_slots) : 0;
}

bool sim_is_same_window(const struct machine *m, const struct sim_window *a,
                        const struct sim_window *b) {
    struct tile_footprint x = elements_of(m, a), y = elements_of(m, b);
    return slot_of(m, a) == slot_of(m, b) && x.address == y.address && x.n_bytes == y.n_bytes &&
           x.rank == y.rank && memcmp(x.axes, y.axes, x.rank * sizeof *x.axes) == 0;
}

static void check_inside(struct machine *m, const struct sim_window *window,
                         const struct tile_footprint *f) {
    size_t count = window->buffer->results[0]->type.shape->count, span = footprint_span(f);
    if (span <= count && f->address <= count - span)
        return;
    say_work(m, m->lane, m->own);
    buf_printf(&m->text, " reaches elements %lld to %lld of a buffer of %zu, which is declared",
               (long long)f->address, (long long)(f->address + span - 1), count);
    say_place(m, window->buffer);
    sim_fault(m, SIM_OVERFLOW, m->own->op, window->buffer);
}

static struct core *owner_of(const struct machine *m, const struct sim_window *window) {
    struct core *core = m->lane->core, *cube = core->group->cores;
    if (window->space == TILE_UB)
        return window->far ? cube + 1 + window->far->attributes[0] : core;
    return m->prepared->is_vector_only && window->space == TILE_GM ? core : cube;
}

void sim_move_window(struct machine *m, const struct sim_window *window, void *tile, bool writes) {
    const struct tile_op *buffer = window->buffer;
    struct tile_type type = buffer->results[0]->type;
    struct core *owner = owner_of(m, window);
    struct tile_footprint ordered = elements_of(m, window), runs = ordered;
    struct mover v = {m,
                      {owner, window->space},
                      (size_t)buffer->attributes[BUFFER_ADDRESS],
                      stored_element_bytes(type.element),
                      .element = type.element,
                      .writes = writes,
                      .tile = tile};
    footprint_normalise(&runs);
    check_inside(m, window, &runs);
    if (window->space == TILE_GM && m->lane->pipe != PIPE_S) /* the workspace stays in L2 */
        m->lane->bytes[HITS] += (double)(footprint_count_runs(&runs) *
                                         round_up(runs.n_bytes * v.size, GM_SECTOR_BYTES));
    if (!tile)
        return;
    v.address += slot_of(m, window) * buffer_slot_bytes(buffer);
    if (space_is_fractal(window->space)) {
        v.n_rows = (size_t)type.shape->dims[0];
        v.n_columns = (size_t)type.shape->dims[1];
    }
    char **memory = &owner->memories[window->space];
    *memory = *memory ? *memory : SIM_NEW(m, char, m->prepared->used_bytes[window->space]);
    v.slot = *memory + v.address;
    if (runs.n_bytes * v.size == buffer_slot_bytes(buffer))
        sim_touch(m, v.memory, v.address, runs.n_bytes * v.size, writes ? WRITES : READS);
    else
        footprint_visit(&runs, touch_run, &v);
    footprint_visit(&ordered, move_run, &v);
}
