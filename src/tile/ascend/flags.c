/* flags: orders every two accesses that touch the same bytes, one of them as a write. This follows
 * planning, since reused addresses make hazards of their own. tile/ascend/sync.h has the method.
 *
 * At first each flag gets ids of its own, and those that run backwards are primed once for the
 * whole kernel. If that takes too many, the blocks within different items reuse them. */
#include "tile/ascend/sync.h"

enum {
    MOST_MERGES = 6 /* rounds for one block */
};

struct orderer {
    struct tile_program *program;
    bool reuses_ids, is_short_of_ids;
    struct block_order **blocks;
    size_t n_blocks;
};

static void find_instruction(struct tile_op *op, void *is_found) {
    *(bool *)is_found |= op->pipe != PIPE_NONE;
}

static void unite(struct id_set *set, const struct id_set *other) {
    for (size_t pool = 0; pool < POOL_COUNT; pool++)
        set->pools[pool] |= other->pools[pool];
}

/* `taken` has the ids to avoid, and gains those that the block uses. */
static struct block_order *order_block(struct orderer *r, struct tile_block *block,
                                       struct id_set *taken) {
    struct block_order *o = TILE_NEW(r->program, struct block_order, 1);
    *o = (struct block_order){r->program, block, block->owner ? block->owner->pipeline : NULL};
    const struct id_set outer = *taken;
    TILE_EACH_OP (op, block) {
        bool is_item = false;
        tile_visit(op, find_instruction, &is_item);
        if (!is_item)
            continue;
        *TILE_APPEND(r->program, o->items, o->n_items) = op;
        struct id_set inner = r->reuses_ids && !o->pipeline ? outer : *taken;
        if (op->pipe)
            add_instruction(o, op);
        for (size_t i = 0; !op->pipe && i < op->n_blocks; i++)
            add_inner_block(o, order_block(r, op->blocks[i], &inner), i);
        unite(taken, &inner);
    }
    for (size_t i = 0; o->pipeline && i < o->n_items; i++)
        for (size_t later = o->items[i]->stage + 1; o->items[i]->stage && later <= MOST_STAGES + 1;
             later++)
            o->stage_gaps[later] = i + 1;
    o->halts = TILE_NEW(r->program, uint8_t, o->n_items + 1);
    o->barriers = TILE_NEW(r->program, lane_set, o->n_items);
    find_needs(o);
    choose_flags(o);
    if (!r->reuses_ids)
        r->is_short_of_ids |= !assign_ids(o, taken, NO_REMEDY);
    for (size_t round = 0;
         r->reuses_ids && !assign_ids(o, taken, round < MOST_MERGES ? MERGE_OR_HALT : ONLY_HALT);
         round++)
        choose_flags(o);
    choose_barriers(o);
    return *TILE_APPEND(r->program, r->blocks, r->n_blocks) = o;
}

/* `offset` is added to the turn. */
static void emit_flag(struct tile_builder *b, const struct flag *flag, enum tile_opcode opcode,
                      struct tile_value *turn, size_t offset, size_t stage) {
    const struct block_order *o = flag->owner;
    size_t from = flag->need.source.lane, to = flag->need.sink.lane;
    enum tile_pipe setter = lane_core(o, from), waiter = lane_core(o, to);
    bool sets = opcode == TILE_SET_FLAG;
    int64_t attributes[] = {sets || setter == waiter ? lane_pipe(from) : setter,
                            !sets || setter == waiter ? lane_pipe(to) : waiter, (int64_t)flag->id,
                            (int64_t)flag->n_ids};
    if (turn)
        turn = tile_immediate(b, TILE_ADD, turn, (int64_t)(offset % flag->n_ids));
    else
        attributes[FLAG_ID] += (int64_t)(offset % flag->n_ids);
    make_flag(b, opcode, sets ? setter : waiter, attributes, turn)->stage = stage;
}

static struct tile_builder builder_behind(struct tile_program *program, struct tile_op *op) {
    return (struct tile_builder){program, op->parent, op->next, op->location};
}

static void prime_and_drain(const struct flag *flag, struct tile_value *turn) {
    struct tile_program *program = flag->owner->program;
    struct tile_builder ends[] = {tile_builder_before(program, flag->scope),
                                  builder_behind(program, flag->scope)};
    for (size_t end = 0; end < 2; end++) {
        bool is_first = end == 0 && !flag->scope->parent->owner;
        ends[end].location = flag->owner->items[flag->need.sink.item]->location;
        struct tile_value *now =
            turn && !is_first ? make_get(&ends[end], turn->op->operands[0]) : NULL;
        for (size_t i = 0; i < flag->need.distance; i++)
            emit_flag(&ends[end], flag, end ? TILE_WAIT_FLAG : TILE_SET_FLAG, now, i, 0);
    }
}

static void emit_halts(struct block_order *o, size_t gap) {
    struct tile_builder b = gap ? builder_behind(o->program, o->items[gap - 1])
                                : tile_builder_before(o->program, o->items[0]);
    if (o->halts[gap] & HALT_CUBE)
        make_barrier(&b, CORE_CUBE, PIPE_ALL);
    if (o->halts[gap] & HALT_VECTOR)
        make_barrier(&b, CORE_VECTOR, PIPE_ALL);
    if (o->halts[gap] & MEETING)
        make_meeting(&b);
}

static void note_order(struct block_order *o, const struct need *need) {
    struct ascend_pipeline *p = o->pipeline;
    struct stage_order order = {o->items[need->source.item]->stage,
                                o->items[need->sink.item]->stage, need->distance};
    if (order.from == order.to)
        return;
    size_t from = p->levels[order.from], to = p->levels[order.to];
    enum ascend_pipelining mode = o->program->plan->choices.pipelining;
    bool holds = mode == PIPELINING_SKEW
                     ? to + order.distance > from || (to + order.distance == from &&
                                                      p->ranks[order.from] < p->ranks[order.to])
                     : mode == PIPELINING_DYNAMIC || from <= to || order.distance >= UNROLL_DEPTH;
    if (!holds)
        give_up_pipelining(o->program);
    *TILE_APPEND(o->program, p->orders, p->n_orders) = order;
}

/* What is put behind an item comes before what was put there earlier, and so sets go in last. */
static void emit_block(struct block_order *o) {
    struct tile_program *program = o->program;
    for (size_t gap = 0; o->n_items && gap <= o->n_items; gap++)
        emit_halts(o, gap);
    for (size_t i = 0; i < o->n_flags; i++) {
        const struct flag *flag = o->flags[i];
        struct tile_op *source = o->items[flag->need.source.item],
                       *sink = o->items[flag->need.sink.item];
        struct tile_value *turn =
            flag->n_ids > 1 && !is_barrier(o, flag) ? turn_of(program, o->block) : NULL;
        if (o->pipeline)
            note_order(o, &flag->need);
        if (is_barrier(o, flag)) {
            bool is_ordered =
                lane_pipe(flag->need.sink.lane) == PIPE_V && program->chip->has_registers;
            o->barriers[flag->need.sink.item] |= is_ordered ? 0 : lane_bit(flag->need.sink.lane);
            continue;
        }
        struct tile_builder b = tile_builder_before(program, sink);
        emit_flag(&b, flag, TILE_WAIT_FLAG, turn, 0, sink->stage);
        b = builder_behind(program, source);
        emit_flag(&b, flag, TILE_SET_FLAG, turn, flag->need.distance, source->stage);
    }
    for (size_t i = 0; i < o->n_items; i++) {
        struct tile_builder b = tile_builder_before(program, o->items[i]);
        for (lane_set rest = o->barriers[i]; rest; rest &= rest - 1) {
            size_t lane = (size_t)__builtin_ctzll(rest);
            make_barrier(&b, lane_core(o, lane), lane_pipe(lane))->stage = o->items[i]->stage;
        }
    }
}

void ascend_insert_flags(struct tile_program *program) {
    struct orderer r = {program};
    order_block(&r, program->body, &(struct id_set){0});
    if (r.is_short_of_ids) {
        r = (struct orderer){program, true};
        order_block(&r, program->body, &(struct id_set){0});
    }
    for (size_t i = 0; i < r.n_blocks; i++)
        emit_block(r.blocks[i]);
    /* Last, so that they stand nearest to their item, between its own flags. */
    for (size_t i = 0; i < r.n_blocks; i++) {
        struct block_order *o = r.blocks[i];
        for (size_t f = 0; f < o->n_flags; f++)
            if (o->flags[f]->need.distance && !is_barrier(o, o->flags[f]))
                prime_and_drain(o->flags[f],
                                o->flags[f]->n_ids > 1 ? turn_of(program, o->block) : NULL);
    }
    program->plan->has_flags = true;
}
