/* sync: what the files of the pass "flags" share.
 *
 * Each block is ordered by itself, from the inside out. Its items are its instructions and the
 * control flow that has any, and flags stand only in the gaps between them, so a set and its wait
 * run equally often on every path. Two accesses are ordered in the innermost block that has both.
 *
 * A lane is a pipe of a core. In a pipelined loop it is a pipe of a stage, and two stages are
 * in order only by a flag, or as far as a fixed schedule has them so from its first step to its
 * last. */
#pragma once

#include "tile/ascend/buffers.h"

enum {
    LANES_PER_PART = TILE_PIPE_COUNT,
    LANE_COUNT = MOST_STAGES * LANES_PER_PART,
    CUBE_PART = 0, /* outside pipelined loops */
    VECTOR_PART,
    /* Ids come from a pool for each ordered pair of a core's pipes, and each way between cores. */
    POOL_COUNT = 2 * TILE_PIPE_COUNT * TILE_PIPE_COUNT,
    MEETING_ID = CHIP_CORE_FLAGS - 1
};
_Static_assert(LANE_COUNT <= 64, "a bit for each");

typedef uint64_t lane_set;

/* One side of a hazard. */
struct end {
    size_t item, lane;
    /* For a source, the lanes that are known to be behind it when its item ends. For a sink, those
     * whose state at its item's start it is known to be behind. */
    lane_set known;
};

/* Run n + distance of the block may reach `sink` only after run n has finished `source`. */
struct need {
    struct end source, sink;
    size_t distance;
    bool joins_vector_cores; /* which have no path to each other but through the cube core */
};

/* Set after an item and awaited before one. Between two stages on one pipe, it is a barrier. */
struct flag {
    struct need need;
    size_t n_ids, pool, id;
    bool is_dropped;
    /* With a distance, it is set beforehand and awaited afterwards, around this operation. */
    struct tile_op *scope;
    struct block_order *owner;
    const struct flag *next_in_gap;
};

struct flag_list {
    const struct flag **items;
    size_t count;
};

/* To a buffer, to tensors, or to ids, which are a resource too. */
struct access {
    struct end after, before; /* as a source and as a sink */
    size_t branch;            /* of its item */
    const struct tile_op *buffer;
    size_t n_bytes; /* of that */
    uint64_t tensors;
    struct flag *flag;
    /* Backward flags within its item: whose last sets are behind it, and whose waits it
     * is behind. */
    struct flag_list later, earlier;
    bool is_write;
    bool is_wait;     /* for ids between cores: only a sink, which knows nothing as it arrives */
    bool is_on_both;  /* vector cores, in memory that they share */
    bool is_repeated; /* a scalar load, which each core does for itself */
};

enum {
    HALT_CUBE = 1, /* a barrier on all pipes */
    HALT_VECTOR = 2,
    MEETING = 4
};

struct block_order {
    struct tile_program *program;
    struct tile_block *block;
    struct ascend_pipeline *pipeline;
    struct tile_op **items;
    struct access *accesses;
    struct need *needs;
    struct need *passages; /* from an item's start to its end, by a flag that is primed there */
    struct flag **flags;
    size_t n_items, n_accesses, n_needs, n_passages, n_flags;
    size_t stage_gaps[MOST_STAGES + 2]; /* where each stage begins, and where the last ends */
    uint8_t *halts;                     /* by gap; gap i is before item i */
    const struct flag **sets;           /* by gap, a list */
    lane_set *barriers;                 /* by item */
};

static inline lane_set lane_bit(size_t lane) {
    return (lane_set)1 << lane;
}

static inline enum tile_pipe lane_pipe(size_t lane) {
    return (enum tile_pipe)(lane % LANES_PER_PART);
}

static inline lane_set part_lanes(size_t part) {
    return (lane_set)UINT8_MAX << part * LANES_PER_PART;
}

static inline enum tile_pipe lane_core(const struct block_order *o, size_t lane) {
    size_t part = lane / LANES_PER_PART;
    return o->pipeline ? o->pipeline->cores[part + 1] : part == CUBE_PART ? CORE_CUBE : CORE_VECTOR;
}

static inline bool is_barrier(const struct block_order *o, const struct flag *flag) {
    size_t from = flag->need.source.lane, to = flag->need.sink.lane;
    return lane_pipe(from) == lane_pipe(to) && lane_core(o, from) == lane_core(o, to);
}

/* A pipelined loop that has scalar loads writes no tensor, so they take no part in its order. */
static inline bool stands_aside(const struct block_order *o, const struct access *access) {
    return o->pipeline && access->is_repeated;
}

/* hazards.c */

/* Adds the accesses of the instruction that is the block's last item. */
void add_instruction(struct block_order *o, struct tile_op *op);

/* Its ends have the cores' lanes. */
void add_access(struct block_order *o, struct access access);

void find_needs(struct block_order *o);

/* summary.c */

/* Adds the accesses of a finished block within the last item, with what its flags make known. */
void add_inner_block(struct block_order *o, struct block_order *inner, size_t branch);

/* Adds what is known from the flags that are primed and drained around the block's items. */
void learn_from_scopes(struct block_order *o);

/* reach.c */

/* When each lane is behind something, and when a set on it would carry that on. */
struct arrivals {
    int64_t behind[LANE_COUNT], carries[LANE_COUNT];
};

void reach_from(const struct block_order *o, struct end source, struct arrivals *a);
void reach_from_start(const struct block_order *o, size_t lane, struct arrivals *a);
void reach_from_wait(const struct block_order *o, const struct need *flag, struct arrivals *a);
bool has_reached(const struct block_order *o, const struct arrivals *a, struct end sink,
                 size_t distance);
bool is_carried_by(const struct arrivals *a, const struct need *flag); /* its set in the same run */
lane_set reached_by_end(const struct block_order *o, const struct arrivals *a);
bool is_met(const struct block_order *o, const struct need *need);

/* choose.c */

/* Makes the flags and halts that meet the needs between lanes, with none that others imply. */
void choose_flags(struct block_order *o);
void choose_barriers(struct block_order *o);
void halt_for(struct block_order *o, const struct need *need);

/* ids.c */

struct id_set {
    uint16_t pools[POOL_COUNT];
};

enum remedy {
    NO_REMEDY,
    MERGE_OR_HALT,
    ONLY_HALT
};

/* Gives the flags ids that are not in `taken`, and adds them there. If they run out, it returns
 * false and leaves `taken` alone, after adding, as a remedy, needs or halts with which fewer flags
 * will be chosen. */
bool assign_ids(struct block_order *o, struct id_set *taken, enum remedy remedy);
