/* fuse, for Ascend: on a chip with vector registers, merges loops over one shape, so that what
 * passes between them is neither stored nor loaded. It stops when the registers run out, or when a
 * much wider type would cost the narrow operations more trips than the merge saves. In the mixed
 * mode only index arithmetic joins a gather or a scatter, and so runs as threads. */
#include "tile/ascend/registers.h"

static bool is_fusable(const struct tile_op *op) {
    return op->pipe == PIPE_V && op->opcode != TILE_ATOMIC && is_register_work(op);
}

static bool uses(const struct tile_op *user, const struct tile_value *value) {
    for (size_t i = 0; i < user->n_operands; i++)
        if (user->operands[i] == value)
            return true;
    return false;
}

/* The most that are needed at once, if each operand is loaded before the first operation. */
static size_t count_registers(const struct tile_op *op, struct tile_op *const *members, size_t n) {
    size_t most = 0;
    for (size_t cut = 0; cut < n; cut++) {
        size_t n_live = 0;
        for (size_t earlier = cut + 1; earlier <= n; earlier++) {
            const struct tile_op *maker = earlier < n ? members[earlier] : op;
            bool is_live = false;
            for (size_t later = 0; later <= cut && !is_live; later++)
                is_live = uses(members[later], maker->results[0]);
            n_live += is_live;
        }
        most = max_size(most, n_live + members[cut]->n_operands);
    }
    return most;
}

static bool admits(const struct tile_program *program, const struct tile_op *op,
                   struct tile_op *const *members, size_t n_members) {
    enum {
        MOST_MEMBERS = 64
    };
    size_t widest = 1, own = pipe_widest_bytes(op);
    bool has_access = false, has_floats = false, has_reduction = false;
    for (size_t i = 0; i < n_members; i++) {
        widest = max_size(widest, pipe_widest_bytes(members[i]));
        has_access |= is_gather(members[i]);
        has_floats |= computes_floats(members[i]);
        has_reduction |= members[i]->opcode == TILE_REDUCE;
    }
    bool is_mixed = program->plan->choices.vector_mode == VECTOR_MIXED;
    if (members[0]->core != op->core || (is_gather(op) && has_reduction) ||
        (is_mixed && (is_gather(op) ? has_floats : has_access && computes_floats(op))))
        return false;
    return n_members < MOST_MEMBERS && (has_access || (own < 4 * widest && widest < 4 * own)) &&
           count_registers(op, members, n_members) <= CHIP_REGISTERS;
}

void ascend_fuse(struct tile_program *program) {
    if (program->chip->has_registers)
        tile_form_groups(program, &(struct tile_fusion){is_fusable, admits});
}
