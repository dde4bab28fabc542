/* Gives the tiles their places in a thread's scratch memory. A freed slot is the first to be used
 * again, while it is in the cache. A result takes the slot of an operand that dies in making it, so
 * an accumulator goes round its loop without a copy. */
#include "tile/cpu/emit.h"

struct deaths {
    struct tile_value **tiles;
    size_t count;
};

struct planner {
    struct tile_program *program;
    const struct tile_uses *uses;
    struct deaths *deaths; /* by the id of the last operation of a tile's block that uses it */
    struct slot *free;
    size_t n_bytes;
};

static struct slot *new_slot(struct planner *p, size_t n_bytes) {
    n_bytes = round_up(n_bytes, CACHE_LINE);
    struct slot **link = &p->free;
    while (*link && (*link)->n_bytes != n_bytes)
        link = &(*link)->next_free;
    struct slot *slot = *link;
    if (slot) {
        *link = slot->next_free;
        return slot;
    }
    slot = TILE_NEW(p->program, struct slot, 1);
    *slot = (struct slot){p->n_bytes, n_bytes};
    /* Tiles that are whole pages apart would have their loads wait for each other's stores. */
    p->n_bytes += n_bytes + (n_bytes >= 4096 ? 5 * CACHE_LINE : 0);
    return slot;
}

static void release(struct planner *p, struct slot *slot) {
    if (slot && --slot->n_holders == 0) {
        slot->next_free = p->free;
        p->free = slot;
    }
}

/* `slot` may be NULL. */
static void place(struct planner *p, struct tile_value *value, struct slot *slot) {
    if (tile_is_scalar(value))
        return;
    value->note = slot = slot ? slot : new_slot(p, tile_bytes(value->type));
    slot->n_holders++;
    struct tile_uses uses = p->uses[value->id];
    const struct tile_op *last = uses.count
                                     ? tile_enclosing(uses.users[uses.count - 1], tile_home(value))
                                 : value->op ? value->op
                                             : value->block->first;
    *TILE_APPEND(p->program, p->deaths[last->id].tiles, p->deaths[last->id].count) = value;
}

static bool can_be_overwritten(const struct planner *p, const struct tile_op *op,
                               const struct tile_value *tile, size_t result) {
    struct tile_uses uses = p->uses[tile->id];
    size_t n_uses = 0;
    for (size_t u = uses.count; u-- > 0 && tile_enclosing(uses.users[u], op->parent) == op;
         n_uses++)
        if (op->opcode == TILE_GROUP && tile_reads_elsewhere(uses.users[u], tile))
            return false;
    for (size_t earlier = 0; earlier < result; earlier++)
        if (op->results[earlier]->note == tile->note)
            return false;
    if (op->opcode == TILE_GROUP)
        return n_uses > 0 && tile->type.shape == op->results[result]->type.shape &&
               tile_bytes(tile->type) == tile_bytes(op->results[result]->type);
    return n_uses == 1 && ((op->opcode == TILE_DOT && op->operands[2] == tile) ||
                           (op->opcode == TILE_FOR && op->operands[FOR_CARRIED + result] == tile));
}

/* Prefers a slot that a loop holds, to which the result will have to go in the end. */
static struct slot *inheritance(const struct planner *p, const struct tile_op *op, size_t result) {
    struct slot *best = NULL;
    for (size_t i = 0; i < p->deaths[op->id].count; i++) {
        const struct tile_value *tile = p->deaths[op->id].tiles[i];
        struct slot *slot = tile->note;
        if (can_be_overwritten(p, op, tile, result) && (!best || slot->n_holders > best->n_holders))
            best = slot;
    }
    return best;
}

struct tile_value *const *yield_targets(const struct tile_block *block, size_t *skipped) {
    const struct tile_op *owner = block->owner;
    bool is_while = owner && owner->opcode == TILE_WHILE;
    *skipped = is_while && block == owner->blocks[0];
    return !owner ? NULL : is_while && !*skipped ? owner->blocks[0]->arguments : owner->results;
}

/* A tile that sits where another is about to go is first moved aside. */
static void plan_yield(struct planner *p, struct tile_op *yield) {
    size_t skipped, n = yield->n_operands;
    struct tile_value *const *targets = yield_targets(yield->parent, &skipped);
    struct slot **detours = yield->note = TILE_NEW(p->program, struct slot *, n);
    for (size_t i = skipped; targets && i < n; i++) {
        const struct slot *from =
            tile_is_scalar(yield->operands[i]) ? NULL : yield->operands[i]->note;
        for (size_t j = skipped; from && !detours[i] && j < n; j++)
            if (j != i && targets[j - skipped]->note == from)
                detours[i] = new_slot(p, from->n_bytes);
        if (detours[i])
            detours[i]->n_holders++;
    }
    for (size_t i = 0; i < n; i++)
        release(p, detours[i]);
}

static void plan_block(struct planner *p, struct tile_block *block);

static void plan_inside(struct planner *p, struct tile_op *op) {
    struct tile_block *head = op->blocks[0];
    size_t n_held = op->opcode == TILE_WHILE ? head->n_arguments : 0;
    for (size_t i = 0; i < n_held; i++) {
        place(p, head->arguments[i], NULL);
        if (head->arguments[i]->note)
            ((struct slot *)head->arguments[i]->note)->n_holders++;
    }
    for (size_t i = 0; i < op->n_results && (op->opcode == TILE_FOR || op->opcode == TILE_WHILE);
         i++)
        place(p, op->opcode == TILE_FOR ? head->arguments[1 + i] : op->blocks[1]->arguments[i],
              op->results[i]->note);
    for (size_t i = 0; i < op->n_blocks; i++)
        plan_block(p, op->blocks[i]);
    for (size_t i = 0; i < n_held; i++)
        release(p, head->arguments[i]->note);
}

static void plan_block(struct planner *p, struct tile_block *block) {
    TILE_EACH_OP (op, block) {
        for (size_t i = 0; i < op->n_results; i++)
            place(p, op->results[i], inheritance(p, op, i));
        if (op->opcode == TILE_YIELD)
            plan_yield(p, op);
        else if (op->n_blocks && op->opcode != TILE_GROUP && op->opcode != TILE_SCAN)
            plan_inside(p, op);
        for (size_t i = 0; i < p->deaths[op->id].count; i++)
            release(p, p->deaths[op->id].tiles[i]->note);
    }
}

size_t plan_scratch(struct tile_program *program) {
    struct planner p = {program, tile_find_uses(program)};
    p.deaths = TILE_NEW(program, struct deaths, program->n_ops);
    plan_block(&p, program->body);
    return p.n_bytes;
}
