/* multibuffer: gives several slots to each buffer that one pipe hands to another, so that the first
 * can fill the next while the second still reads. "plan" takes slots away again if they do not fit,
 * and picks each by a counter of the buffer's home block, which no loop's index has a part in. */
#include "tile/ascend/usage.h"

struct census {
    struct tile_program *program;
    struct usage *usage;
};

static void count_in(struct tile_op *op, void *context) {
    struct census *c = context;
    struct touches touches = op->pipe ? touches_of(c->program, op) : (struct touches){0};
    const struct tile_op *item = op;
    while (item && !item->stage)
        item = item->parent->owner;
    for (size_t i = 0; i < touches.count; i++) {
        struct usage *usage = &c->usage[touches.items[i].buffer->id];
        usage->pipes |= 1U << (op->pipe + (op->core == CORE_CUBE ? 0 : TILE_PIPE_COUNT));
        if (item)
            usage->stages |= (uint64_t)1 << (item->parent->owner->pipeline->index * MOST_STAGES +
                                             item->stage - 1);
    }
}

static void count_slots(struct usage *usage, enum ascend_pipelining mode) {
    const struct ascend_pipeline *p = usage->home->owner ? usage->home->owner->pipeline : NULL;
    size_t lowest = SIZE_MAX, highest = 0;
    for (size_t stage = 1; p && stage <= p->n_stages; stage++) {
        if (usage->stages >> (p->index * MOST_STAGES + stage - 1) & 1) {
            lowest = min_size(lowest, p->levels[stage]);
            highest = max_size(highest, p->levels[stage]);
        }
    }
    usage->best_slots = highest <= lowest           ? 1
                        : mode == PIPELINING_UNROLL ? UNROLL_DEPTH
                                                    : highest - lowest + 1;
    usage->least_slots = mode == PIPELINING_DYNAMIC ? 1 : usage->best_slots;
}

struct usage *find_usage(struct tile_program *program) {
    size_t n_buffers = list_buffers(program).count;
    struct census c = {program, TILE_NEW(program, struct usage, n_buffers)};
    struct tile_block **homes = find_homes(program);
    tile_visit_block(program->body, count_in, &c);
    for (size_t i = 0; i < n_buffers; i++) {
        c.usage[i].home = homes[i] ? homes[i] : program->body;
        count_slots(&c.usage[i], program->plan->choices.pipelining);
    }
    return c.usage;
}

void ascend_multibuffer(struct tile_program *program) {
    struct buffer_list buffers = list_buffers(program);
    const struct usage *usage = find_usage(program);
    for (size_t i = 0; i < buffers.count; i++)
        buffers.declarations[i]->attributes[BUFFER_SLOTS] = (int64_t)max_size(
            usage[i].best_slots, has_one_bit(usage[i].pipes) ? 1 : program->plan->choices.n_slots);
}
