/* place: decides which tiles stay in L0C. A dot's result does. So does what control flow passes on,
 * if a dot's result reaches it and no block yields vector work to it, which would cost a trip
 * through L1 each time. The two rules spread through `for`, `while` and `if` to a fixed point. */
#include "tile/ascend/tiles.h"

struct inference {
    struct ascend_plan *plan;
    const struct tile_uses *uses;
    bool has_changed;
};

static void put(struct inference *in, struct tile_value *target, enum tile_space space) {
    struct tile_value *twin = edge_twin(target);
    in->has_changed |= target->space != space;
    target->space = space;
    if (twin)
        twin->space = space;
}

static void spread(struct tile_op *op, void *inference) {
    if (op->opcode == TILE_DOT)
        op->results[0]->space = TILE_L0C;
    for (size_t i = 0; i < op->n_operands; i++)
        if (edge_target(op, i) && op->operands[i]->space == TILE_L0C)
            put(inference, edge_target(op, i), TILE_L0C);
}

/* Whether a loop's argument goes on as the start of a dot, or into more control flow. */
static bool accumulates(const struct inference *in, const struct tile_value *argument) {
    struct tile_uses uses = in->uses[argument->id];
    for (size_t u = 0; u < uses.count; u++) {
        const struct tile_op *user = uses.users[u];
        if (user->opcode == TILE_DOT ? user->operands[2] == argument
                                     : is_control(user) || user->opcode == TILE_YIELD)
            return true;
    }
    return false;
}

/* Where L0C is short, a loop's later sums go round through UB. */
static void ration(struct inference *in, struct tile_op *loop) {
    size_t n_sums = 0;
    for (size_t i = 0; i < loop->blocks[0]->n_arguments; i++) {
        struct tile_value *argument = loop->blocks[0]->arguments[i];
        if (argument->space && ++n_sums > in->plan->choices.most_sums)
            put(in, argument, TILE_UNPLACED);
    }
    in->plan->most_sums = max_size(in->plan->most_sums, n_sums);
}

static void withdraw(struct tile_op *op, void *inference) {
    if (is_control(op))
        ration(inference, op);
    for (size_t i = 0; op->opcode == TILE_YIELD && i < op->n_operands; i++) {
        struct tile_value *target = edge_target(op, i), *value = op->operands[i];
        bool is_vector_work = !value->space && tile_unsplat(value) == value;
        if (target && target->space &&
            (is_vector_work || (!target->op && !accumulates(inference, target))))
            put(inference, target, TILE_UNPLACED);
    }
}

void ascend_place(struct tile_program *program) {
    struct inference inference = {program->plan, tile_find_uses(program)};
    tile_visit_fn *const rules[] = {spread, withdraw};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        do {
            inference.has_changed = false;
            tile_visit_block(program->body, rules[i], &inference);
        } while (inference.has_changed);
    }
}
