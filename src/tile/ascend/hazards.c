/* What each item of a block touches, and the orders that follow from that. */
#include "tile/ascend/sync.h"

/* Lanes as the cores have them, to those of the block's last item. */
static struct end local_end(const struct block_order *o, size_t lane, lane_set known) {
    size_t stage = o->items[o->n_items - 1]->stage, part = lane / LANES_PER_PART;
    if (!o->pipeline)
        return (struct end){o->n_items - 1, lane, known};
    known = (known & part_lanes(part)) >> part * LANES_PER_PART;
    return (struct end){o->n_items - 1, (stage - 1) * LANES_PER_PART + lane_pipe(lane),
                        known << (stage - 1) * LANES_PER_PART};
}

static bool is_same_resource(const struct access *a, const struct access *b) {
    return a->buffer == b->buffer && a->tensors == b->tensors && a->flag == b->flag &&
           a->is_write == b->is_write && a->is_on_both == b->is_on_both &&
           a->is_repeated == b->is_repeated && a->branch == b->branch &&
           a->after.lane == b->after.lane && a->before.lane == b->before.lane;
}

static void keep_common(struct flag_list *kept, struct flag_list other) {
    size_t n = kept->count;
    kept->count = 0;
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < other.count; j++)
            if (kept->items[i] == other.items[j])
                kept->items[kept->count++] = other.items[j];
}

void add_access(struct block_order *o, struct access access) {
    if (!stands_aside(o, &access)) {
        access.after = local_end(o, access.after.lane, access.after.known);
        access.before = local_end(o, access.before.lane, access.before.known);
    }
    access.after.item = access.before.item = o->n_items - 1;
    for (size_t i = o->n_accesses; i-- > 0 && o->accesses[i].after.item == access.after.item;) {
        if (is_same_resource(&o->accesses[i], &access)) {
            o->accesses[i].after.known &= access.after.known;
            o->accesses[i].before.known &= access.before.known;
            keep_common(&o->accesses[i].later, access.later);
            keep_common(&o->accesses[i].earlier, access.earlier);
            return;
        }
    }
    *TILE_APPEND(o->program, o->accesses, o->n_accesses) = access;
}

static void add_own(struct block_order *o, const struct tile_op *op, size_t part,
                    struct access access) {
    const struct ascend_plan *plan = o->program->plan;
    size_t lane = part * LANES_PER_PART + op->pipe;
    bool is_shared = !access.buffer || buffer_space(access.buffer) != TILE_UB;
    bool has_second =
        plan->is_split || (access.is_repeated && !o->program->chip->has_direct_copies);
    /* The scalar unit has what it reads before it issues anything else. */
    bool holds_core =
        op->pipe == PIPE_S && (!access.is_write || (op->opcode == TILE_ATOMIC && !access.buffer));
    access.is_on_both = plan->is_mixed && has_second && part == VECTOR_PART && is_shared &&
                        op->core != CORE_VECTOR0;
    access.before.lane = access.after.lane = lane;
    access.after.known = holds_core                               ? part_lanes(part)
                         : chip_keeps_order(o->program->chip, op) ? lane_bit(lane)
                                                                  : 0;
    add_access(o, access);
}

void add_instruction(struct block_order *o, struct tile_op *op) {
    struct touches touches = touches_of(o->program, op);
    struct gm_use gm = gm_use_of(op);
    for (size_t part = CUBE_PART; part <= VECTOR_PART; part++) {
        if (op->core
                ? (op->core == CORE_CUBE) != (part == CUBE_PART)
                : !o->program->plan->is_mixed && o->program->plan->has_cube != (part == CUBE_PART))
            continue;
        for (size_t i = 0; i < touches.count; i++)
            add_own(o, op, part,
                    (struct access){.buffer = touches.items[i].buffer,
                                    .n_bytes = buffer_bytes(touches.items[i].buffer),
                                    .is_write = touches.items[i].is_write});
        if (gm.read | gm.written)
            add_own(o, op, part,
                    (struct access){.tensors = gm.read | gm.written,
                                    .is_write = gm.written,
                                    .is_repeated = !op->core});
    }
}

static bool overlap(size_t a, size_t a_size, size_t b, size_t b_size) {
    return a < b + b_size && b < a + a_size;
}

static bool conflict(const struct access *a, const struct access *b) {
    if (!a->is_write && !b->is_write)
        return false;
    if (a->flag && b->flag)
        return a->flag->pool == b->flag->pool &&
               overlap(a->flag->id, a->flag->n_ids, b->flag->id, b->flag->n_ids);
    if (!a->buffer || !b->buffer)
        return a->tensors & b->tensors;
    return a->buffer == b->buffer ||
           (buffer_space(a->buffer) == buffer_space(b->buffer) &&
            overlap((size_t)a->buffer->attributes[BUFFER_ADDRESS], a->n_bytes,
                    (size_t)b->buffer->attributes[BUFFER_ADDRESS], b->n_bytes));
}

static int64_t start_of(const struct block_order *o, const struct need *need) {
    return (int64_t)need->source.item - (int64_t)(need->distance * o->n_items);
}

/* Of the needs from `first` on, which have one sink, the latest source on a lane stands for all. */
static void add_need(struct block_order *o, size_t first, struct need need) {
    for (struct need *old = o->needs + first; old < o->needs + o->n_needs; old++) {
        if (old->source.lane == need.source.lane && old->source.known == need.source.known &&
            old->joins_vector_cores == need.joins_vector_cores) {
            *old = start_of(o, &need) > start_of(o, old) ? need : *old;
            return;
        }
    }
    *TILE_APPEND(o->program, o->needs, o->n_needs) = need;
}

/* How many runs of the block later the sink first meets the source, or SIZE_MAX if it
 * never does. */
static size_t distance_of(const struct block_order *o, const struct access *source,
                          const struct access *sink) {
    if (source->after.item < sink->before.item)
        return 0;
    if (source->tensors ? !repeats_in_a_program(o->block) : !o->block->owner)
        return SIZE_MAX;
    bool rotates = source->buffer && source->buffer == sink->buffer &&
                   o->program->plan->homes[source->buffer->id] == o->block;
    return rotates ? (size_t)source->buffer->attributes[BUFFER_SLOTS] : 1;
}

static bool is_settled_inside(const struct block_order *o, const struct access *a,
                              const struct access *b) {
    struct tile_op *item = o->items[a->after.item];
    if (a->flag && a == b) /* unless it is primed anew each time */
        return a->flag->scope != item || a->flag->need.distance == 0;
    return a->after.item == b->after.item && !item->pipe && a->branch == b->branch;
}

/* Ids that two items share are primed and drained around each. */
static void find_scopes(struct block_order *o) {
    for (struct access *a = o->accesses; a < o->accesses + o->n_accesses; a++) {
        bool is_shared = !o->block->owner;
        for (size_t i = 0; a->flag && !a->flag->scope && i < o->n_accesses; i++)
            is_shared |= o->accesses[i].after.item != a->after.item && conflict(a, &o->accesses[i]);
        if (a->flag && !a->flag->scope && is_shared)
            a->flag->scope = o->items[a->after.item];
    }
}

void find_needs(struct block_order *o) {
    find_scopes(o);
    learn_from_scopes(o);
    for (const struct access *sink = o->accesses; sink < o->accesses + o->n_accesses; sink++) {
        size_t first = o->n_needs;
        for (const struct access *source = o->accesses; source < o->accesses + o->n_accesses;
             source++) {
            if (source->is_wait || !conflict(source, sink) || is_settled_inside(o, source, sink) ||
                (source->flag && source->after.lane == sink->before.lane))
                continue;
            struct need need = {source->after, sink->before, distance_of(o, source, sink)};
            need.joins_vector_cores = (source->is_on_both || sink->is_on_both) &&
                                      lane_core(o, need.source.lane) == CORE_VECTOR &&
                                      lane_core(o, need.sink.lane) == CORE_VECTOR;
            if (need.distance != SIZE_MAX)
                add_need(o, first, need);
        }
    }
}
