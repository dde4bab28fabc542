/* fuse: gathers operations into groups, so that what passes between them stays in registers.
 *
 * Views and short index arithmetic are first repeated for each user, since computing them costs
 * less than reading them. Then, from the last operation to the first, each joins the group of its
 * earliest user. So operations only move down, and no cycle can form. A load never moves past a
 * write. */
#include "tile/passes/passes.h"

enum {
    MOST_REPEATED = 12 /* operations */
};

/* By the id of each original value: how many operations make it from scalars and views, or 0 if it
 * is not worth repeating. */
struct repeater {
    size_t *costs;
};

static size_t cost_of(const struct repeater *r, const struct tile_op *op) {
    if (op->opcode == TILE_IOTA || op->opcode == TILE_VIEW)
        return op->opcode == TILE_IOTA || tile_transposed_axis(op) == SIZE_MAX;
    bool is_slow = op->opcode == TILE_DIV || op->opcode == TILE_REM || op->opcode == TILE_UDIV ||
                   op->opcode == TILE_UREM || op->opcode == TILE_MULHI;
    if (!tile_is_elementwise(op) || is_slow || tile_is_float(op->results[0]->type.element))
        return 0;
    size_t cost = 1;
    for (size_t i = 0; i < op->n_operands; i++) {
        size_t own = r->costs[op->operands[i]->id];
        cost += tile_is_scalar(op->operands[i]) ? 0 : own ? own : MOST_REPEATED;
    }
    return cost <= MOST_REPEATED ? cost : 0;
}

static void find_cost(struct tile_op *op, void *context) {
    struct repeater *r = context;
    if (tile_is_fusable(op) && op->n_results == 1)
        r->costs[op->results[0]->id] = cost_of(r, op);
}

static bool takes_in_place(const struct tile_op *user, const struct tile_value *value) {
    return tile_is_fusable(user) && !tile_reads_elsewhere(user, value);
}

/* A repeated value's note is its original. */
static struct tile_value *repeated(struct tile_builder *b, const struct repeater *r,
                                   struct tile_value *value) {
    value = value->note ? value->note : value;
    if (!r->costs[value->id])
        return value;
    struct tile_value *operands[3];
    for (size_t i = 0; i < value->op->n_operands; i++) {
        struct tile_value *operand = value->op->operands[i];
        operands[i] = takes_in_place(value->op, operand) ? repeated(b, r, operand) : operand;
    }
    struct tile_value *copy = tile_repeat(b, value->op, operands);
    copy->note = value;
    return copy;
}

/* What is repeated for nobody is swept away afterwards. */
static void repeat_operands(struct tile_builder *b, struct tile_op *op, void *context) {
    for (size_t i = 0; i < op->n_operands; i++) {
        struct tile_value *operand = op->operands[i];
        if (takes_in_place(op, operand) || tile_unsplat(operand) != operand)
            op->operands[i] = repeated(b, context, operand);
    }
}

struct group {
    struct tile_op *anchor; /* its last member, or the block store that it comes right before */
    struct tile_op **members;
    size_t n_members;
};

/* A member's note is its group. */
static size_t position(const struct tile_op *op) {
    const struct group *group = op->note;
    return group ? 2 * group->anchor->id : 2 * op->id + 1;
}

static struct tile_op *earliest_user(const struct tile_op *op, struct tile_uses uses) {
    struct tile_op *earliest = NULL;
    for (size_t u = 0; u < uses.count; u++) {
        struct tile_op *user = tile_enclosing(uses.users[u], op->parent);
        earliest = earliest && position(earliest) <= position(user) ? earliest : user;
    }
    return earliest;
}

static bool stands_alone(const struct tile_op *op) {
    return op->opcode == TILE_VIEW && tile_transposed_axis(op) != SIZE_MAX;
}

static bool can_join(const struct tile_op *op, struct tile_uses uses, const struct group *group,
                     size_t next_write) {
    if (op->opcode == TILE_REDUCE || stands_alone(op) ||
        tile_domain(op) != tile_domain(group->members[0]))
        return false;
    for (size_t u = 0; u < uses.count; u++)
        if (uses.users[u]->note == group && tile_reads_elsewhere(uses.users[u], op->results[0]))
            return false;
    return op->opcode != TILE_LOAD ||
           (next_write >= group->anchor->id && group->members[0]->opcode != TILE_STORE);
}

static void fuse_block(struct tile_program *program, const struct tile_fusion *fusion,
                       const struct tile_uses *all_uses, struct tile_block *block) {
    struct group **groups = NULL;
    size_t n_groups = 0, next_write = SIZE_MAX;
    for (struct tile_op *op = block->last; op; op = op->previous) {
        for (size_t i = 0; i < op->n_blocks; i++)
            fuse_block(program, fusion, all_uses, op->blocks[i]);
        if (fusion->is_fusable(op)) {
            struct tile_uses uses =
                op->n_results == 1 ? all_uses[op->results[0]->id] : (struct tile_uses){0};
            struct tile_op *user = earliest_user(op, uses);
            struct group *group = user ? user->note : NULL;
            if (!group || !can_join(op, uses, group, next_write) ||
                (fusion->admits &&
                 !fusion->admits(program, op, group->members, group->n_members))) {
                group = *TILE_APPEND(program, groups, n_groups) =
                    TILE_NEW(program, struct group, 1);
                bool feeds_store =
                    user && user->opcode == TILE_STORE_BLOCK && user->id == next_write;
                group->anchor =
                    feeds_store && user->operands[ACCESS_VALUE] == op->results[0] ? user : op;
            }
            *TILE_APPEND(program, group->members, group->n_members) = op;
            op->note = group;
        }
        next_write = tile_traits(op) & TILE_WRITES ? op->id : next_write;
    }
    for (size_t i = 0; i < n_groups; i++)
        tile_make_group(program, all_uses, groups[i]->members, groups[i]->n_members,
                        groups[i]->anchor);
}

void tile_form_groups(struct tile_program *program, const struct tile_fusion *fusion) {
    fuse_block(program, fusion, tile_find_uses(program), program->body);
}

void tile_fuse(struct tile_program *program) {
    struct repeater repeater = {TILE_NEW(program, size_t, program->n_values)};
    tile_visit_block(program->body, find_cost, &repeater);
    tile_rewrite(program, program->body, repeat_operands, &repeater);
    tile_sweep(program);
    tile_form_groups(program, &(struct tile_fusion){tile_is_fusable});
}
