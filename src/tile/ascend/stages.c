/* pipeline: cuts a loop in which cube and vector take turns into stages, which "schedule" will run
 * on different iterations at once. An item is an instruction, or control flow for one core.
 *
 * Items that feed each other in a circle, through a value that the loop carries, cannot run ahead
 * of each other, and share a level. Elsewhere each change of core begins a level. What only
 * prepares for later work of its own core then sinks to that, so that its buffer needs no extra
 * slots. */
#include "tile/ascend/buffers.h"

enum {
    MOST_ITEMS = 256
};

struct item {
    struct tile_op *op;
    enum tile_pipe core;
    struct touches touches;
    struct gm_use gm;
    bool feeds[MOST_ITEMS], reaches[MOST_ITEMS];
    bool is_in_mixed_circle, sinks;
    size_t level;
};

struct loop {
    struct tile_program *program;
    struct tile_block *body, **homes;
    struct item *items, *current;
    size_t n_items;
    bool is_unfit, has_scalar_loads;
};

/* A variable that an item changes has that item as its note. */
static void gather(struct tile_op *op, void *context) {
    struct loop *l = context;
    struct touches touches = op->pipe ? touches_of(l->program, op) : (struct touches){0};
    struct item *item = l->current;
    l->has_scalar_loads |= op->pipe == PIPE_S;
    l->is_unfit |= op->pipeline || (op->pipe == PIPE_S && op->core) ||
                   tile_opcodes[op->opcode].traits & TILE_IS_ATOMIC ||
                   (op->core && item->core && core_kind(op) != item->core);
    item->core = op->core ? core_kind(op) : item->core;
    for (size_t i = 0; i < touches.count; i++)
        *TILE_APPEND(l->program, item->touches.items, item->touches.count) = touches.items[i];
}

static void claim_variables(struct tile_op *op, void *body) {
    if (op->opcode == TILE_PUT)
        op->operands[0]->note = body;
}

static void check_variables(struct tile_op *op, void *context) {
    struct loop *l = context;
    l->is_unfit |= op->opcode == TILE_GET && op->operands[0]->note == l->body;
}

static bool find_items(struct loop *l) {
    struct item *item = TILE_NEW(l->program, struct item, 1);
    TILE_EACH_OP (op, l->body) {
        *(l->current = item) = (struct item){op, .gm = gm_use_of(op)};
        tile_visit(op, gather, l);
        if (item->core)
            *TILE_APPEND(l->program, l->items, l->n_items) = *item;
        tile_visit(op, item->core ? claim_variables : check_variables,
                   item->core ? (void *)l->body : l);
        if (l->is_unfit || l->n_items > MOST_ITEMS)
            return false;
    }
    return !l->has_scalar_loads || !gm_use_of(l->body->owner).written;
}

/* With `is_carried`, only through what outlasts an iteration. */
static bool conflict(const struct loop *l, const struct item *a, const struct item *b,
                     bool is_carried) {
    for (size_t i = 0; i < a->touches.count; i++) {
        const struct touch *x = &a->touches.items[i];
        if (is_carried && tile_enclosing(l->homes[x->buffer->id]->first, l->body))
            continue;
        for (size_t j = 0; j < b->touches.count; j++)
            if (x->buffer == b->touches.items[j].buffer &&
                (x->is_write || b->touches.items[j].is_write))
                return true;
    }
    return gm_uses_conflict(a->gm, b->gm) && (!is_carried || repeats_in_a_program(l->body));
}

static void connect(struct loop *l) {
    struct item *items = l->items;
    for (size_t i = 0; i < l->n_items; i++)
        for (size_t j = 0; j < l->n_items; j++)
            items[i].reaches[j] = items[i].feeds[j] =
                i != j && conflict(l, &items[i], &items[j], j < i);
    for (size_t via = 0; via < l->n_items; via++)
        for (size_t i = 0; i < l->n_items; i++)
            for (size_t j = 0; items[i].reaches[via] && j < l->n_items; j++)
                items[i].reaches[j] |= items[via].reaches[j];
    for (size_t i = 0; i < l->n_items; i++) {
        bool has_users = false, stays = items[i].reaches[i];
        for (size_t j = 0; j < l->n_items; j++) {
            bool is_foreign = items[j].core != items[i].core;
            items[i].is_in_mixed_circle |= is_foreign && items[i].reaches[j] && items[j].reaches[i];
            has_users |= items[i].feeds[j];
            stays |= is_foreign &&
                     (items[i].feeds[j] || (items[i].core == CORE_VECTOR && items[j].reaches[i]));
        }
        items[i].sinks = has_users && !stays;
    }
}

static size_t find_levels(struct loop *l) {
    size_t n_levels = 1;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t i = 0; i < l->n_items; i++) {
            for (size_t j = 0; j < l->n_items; j++) {
                const struct item *from = &l->items[i];
                struct item *to = &l->items[j];
                bool steps =
                    !to->reaches[i] &&
                    (from->core != to->core || from->is_in_mixed_circle || to->is_in_mixed_circle);
                if (!from->feeds[j] || to->level >= from->level + steps)
                    continue;
                to->level = from->level + steps;
                n_levels = max_size(n_levels, to->level + 1);
                has_changed = true;
            }
        }
    }
    return n_levels;
}

/* Adds the stages of one level. False if there are too many. */
static bool add_stages(struct loop *l, size_t level, struct ascend_pipeline *p) {
    size_t first = p->n_stages + 1;
    bool has_circle = false;
    for (size_t i = 0; i < l->n_items; i++)
        has_circle |= l->items[i].level == level && l->items[i].is_in_mixed_circle;
    for (size_t i = 0; i < l->n_items; i++) {
        struct item *item = &l->items[i];
        size_t stage = has_circle ? max_size(first, p->n_stages) : first;
        if (item->level != level || item->sinks)
            continue;
        while (stage <= p->n_stages && p->cores[stage] != item->core)
            stage++;
        if (stage > MOST_STAGES)
            return false;
        p->n_stages = max_size(p->n_stages, item->op->stage = stage);
        p->cores[stage] = item->core;
        p->levels[stage] = p->n_levels;
    }
    /* A circle starts first and ends last, so that the other levels' work fills its waits. */
    for (size_t stage = first; stage <= p->n_stages; stage++)
        p->ranks[stage] = stage + MOST_STAGES * (!has_circle ? 1 : stage < p->n_stages ? 0 : 2);
    p->n_levels += p->n_stages >= first;
    return true;
}

static void sink(struct loop *l) {
    for (size_t i = l->n_items; i-- > 0;) {
        size_t *stage = &l->items[i].op->stage;
        for (size_t j = i + 1; l->items[i].sinks && j < l->n_items; j++)
            if (l->items[i].feeds[j] && (!*stage || l->items[j].op->stage < *stage))
                *stage = l->items[j].op->stage;
    }
}

static void pipeline(struct tile_builder *b, struct tile_op *op, void *homes) {
    struct ascend_plan *plan = b->program->plan;
    struct loop l = {b->program, op->blocks[0], homes};
    if (op->opcode != TILE_FOR || plan->n_pipelines == MOST_PIPELINES || !find_items(&l))
        return;
    struct ascend_pipeline *p = TILE_NEW(b->program, struct ascend_pipeline, 1);
    bool fits = true;
    connect(&l);
    for (size_t level = 0, n_levels = find_levels(&l); fits && level < n_levels; level++)
        fits = add_stages(&l, level, p);
    /* With one stage each, the cores overlap by their buffers' slots alone. */
    if (!fits || p->n_levels < 2 || p->n_stages < 3) {
        for (size_t i = 0; i < l.n_items; i++)
            l.items[i].op->stage = 0;
        return;
    }
    sink(&l);
    for (size_t stage = 1; stage <= p->n_stages; stage++)
        for (size_t i = 0; i < l.n_items; i++)
            if (l.items[i].op->stage == stage)
                tile_move(l.items[i].op, l.body, l.body->last);
    p->index = plan->n_pipelines++;
    op->pipeline = p;
}

void ascend_find_stages(struct tile_program *program) {
    if (program->plan->is_mixed && program->plan->choices.pipelining != PIPELINING_OFF)
        tile_rewrite(program, program->body, pipeline, find_homes(program));
}
