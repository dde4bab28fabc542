/* usage: who touches each buffer. */
#pragma once

#include "tile/ascend/buffers.h"

struct usage {
    struct tile_block *home;
    uint32_t pipes;     /* a bit for each pipe of each kind of core */
    uint64_t stages;    /* a byte for each pipelined loop, with a bit for each of its stages */
    size_t least_slots; /* that the schedule of such a loop needs */
    size_t best_slots;  /* with which none of its stages waits for a slot */
};

struct usage *find_usage(struct tile_program *program);

static inline bool has_one_bit(uint64_t bits) {
    return bits && !(bits & (bits - 1));
}
