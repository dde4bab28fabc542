/* Flags and barriers. */
#include "tile/ascend_c/emitter.h"

#include <inttypes.h>

enum {
    SECOND_VECTOR_CORE = 16 /* what the cube core adds to the ids of its flags */
};

const char *asc_turn(struct emitter *e, const struct tile_value *turn, int64_t n) {
    int64_t bits = 0;
    if (n == 1 || tile_is_constant(turn, &bits))
        return asc_text(e, "%zu", pipe_turn(bits, n));
    if (!(n & (n - 1)) && turn->type.element > TILE_I8)
        return asc_text(e, "%s %% %" PRId64, e->texts[turn->id], n);
    return asc_text(e, "slot(%s, %" PRId64 ")", asc_wide(e, turn), n);
}

static const char *id_of(struct emitter *e, const struct tile_op *op, int64_t added) {
    const char *first = asc_text(e, "%" PRId64, op->attributes[FLAG_ID] + added);
    return op->n_operands
               ? asc_sum(e, first, asc_turn(e, op->operands[0], op->attributes[FLAG_IDS]))
               : first;
}

static void cross(struct emitter *e, const struct tile_op *op) {
    bool sets = op->opcode == TILE_SET_FLAG;
    int64_t own = op->attributes[sets ? FLAG_FROM : FLAG_TO];
    int64_t other = op->attributes[sets ? FLAG_TO : FLAG_FROM];
    if (!e->is_mixed)
        asc_refuse(e, op, "the program has no core for its other end");
    for (int64_t core = 0; core < CHIP_VECTOR_CORES; core++)
        if (other == CORE_VECTOR || other == (core ? CORE_VECTOR1 : CORE_VECTOR0) ||
            (other == CORE_CUBE && core == 0))
            asc_line(e, "asc_sync_intra_%s(PIPE_%s, %s);", sets ? "arrive" : "wait",
                     tile_pipe_names[own], id_of(e, op, core * SECOND_VECTOR_CORE));
}

void asc_flag(struct emitter *e, const struct tile_op *op) {
    bool sets = op->opcode == TILE_SET_FLAG;
    const char *from = tile_pipe_names[op->attributes[FLAG_FROM]];
    const char *to = tile_pipe_names[op->attributes[FLAG_TO]];
    int n_ids = pipe_crosses_cores(op) ? CHIP_CORE_FLAGS : CHIP_PIPE_FLAGS;
    if (op->attributes[FLAG_ID] + (op->n_operands ? op->attributes[FLAG_IDS] : 1) > n_ids)
        asc_refuse(e, op, "the ids of such a flag are 0 to %d", n_ids - 1);
    if (pipe_crosses_cores(op))
        cross(e, op);
    else if (e->is_950)
        asc_line(e, "asc_sync_%s(PIPE_%s, PIPE_%s, event_t(%s));", sets ? "notify" : "wait", from,
                 to, id_of(e, op, 0));
    else
        asc_line(e, "AscendC::%sFlag<AscendC::HardEvent::%s_%s>(%s);", sets ? "Set" : "Wait", from,
                 to, id_of(e, op, 0));
}

void asc_barrier(struct emitter *e, enum tile_pipe pipe) {
    if (pipe == PIPE_S || (pipe == PIPE_V && e->is_950)) /* they keep their order */
        return;
    if (!e->is_950)
        asc_line(e, "AscendC::PipeBarrier<PIPE_%s>();", tile_pipe_names[pipe]);
    else if (pipe == PIPE_ALL)
        asc_line(e, "asc_sync();");
    else
        asc_line(e, "asc_sync_pipe(PIPE_%s);", tile_pipe_names[pipe]);
}

void asc_hand_over(struct emitter *e, enum tile_pipe from, enum tile_pipe to) {
    if (from != to)
        asc_line(e, "HAND_OVER(%s, %s);", tile_pipe_names[from], tile_pipe_names[to]);
}
