/* Follows flags and halts through the runs of a block. Time counts the phases of its gaps. */
#include "tile/ascend/sync.h"

enum phase {
    SETS,
    HALTS,
    MEETINGS,
    WAITS,
    PHASE_COUNT
};

static const int64_t NEVER = INT64_MAX;

static int64_t time_of(size_t gap, enum phase phase) {
    return (int64_t)(gap * PHASE_COUNT + phase);
}

static int64_t period_of(const struct block_order *o) {
    return time_of(o->n_items + 1, SETS);
}

static bool arrive(struct arrivals *a, lane_set lanes, int64_t time) {
    bool is_news = false;
    for (; lanes; lanes &= lanes - 1) {
        size_t lane = (size_t)__builtin_ctzll(lanes);
        is_news |= time < a->behind[lane];
        a->behind[lane] = time < a->behind[lane] ? time : a->behind[lane];
        a->carries[lane] = time < a->carries[lane] ? time : a->carries[lane];
    }
    return is_news;
}

static int64_t earliest(const struct arrivals *a, lane_set lanes) {
    int64_t time = NEVER;
    for (; lanes; lanes &= lanes - 1)
        time =
            a->carries[__builtin_ctzll(lanes)] < time ? a->carries[__builtin_ctzll(lanes)] : time;
    return time;
}

/* Takes the first edge, of one that each run has, that leaves late enough. */
static bool follow(const struct block_order *o, struct arrivals *a, lane_set from, int64_t leaves,
                   lane_set to, int64_t arrives) {
    int64_t ready = earliest(a, from), period = period_of(o);
    if (ready == NEVER)
        return false;
    return arrive(
        a, to, arrives + (ready <= leaves ? 0 : (ready - leaves + period - 1) / period * period));
}

static bool follow_flag(const struct block_order *o, struct arrivals *a, const struct need *flag) {
    size_t to = flag->sink.lane;
    return follow(o, a, lane_bit(flag->source.lane), time_of(flag->source.item + 1, SETS),
                  lane_pipe(to) == PIPE_S ? part_lanes(to / LANES_PER_PART) : lane_bit(to),
                  time_of(flag->sink.item, WAITS) + (int64_t)flag->distance * period_of(o));
}

static bool follow_halts(const struct block_order *o, struct arrivals *a, size_t gap) {
    const lane_set all = part_lanes(CUBE_PART) | part_lanes(VECTOR_PART);
    const lane_set scalars = lane_bit(PIPE_S) | lane_bit(LANES_PER_PART + PIPE_S);
    bool is_news = false;
    for (size_t part = CUBE_PART; part <= VECTOR_PART; part++)
        if (o->halts[gap] & HALT_CUBE << part)
            is_news |= follow(o, a, part_lanes(part), time_of(gap, HALTS), part_lanes(part),
                              time_of(gap, HALTS));
    if (o->halts[gap] & MEETING)
        is_news |= follow(o, a, scalars, time_of(gap, MEETINGS), all, time_of(gap, MEETINGS));
    return is_news;
}

static void spread(const struct block_order *o, struct arrivals *a) {
    for (bool is_news = true; is_news;) {
        is_news = false;
        for (size_t i = 0; i < o->n_flags; i++)
            is_news |= !o->flags[i]->is_dropped && follow_flag(o, a, &o->flags[i]->need);
        for (size_t gap = 0; gap <= o->n_items; gap++)
            is_news |= o->halts[gap] && follow_halts(o, a, gap);
    }
}

static void leave(const struct block_order *o, struct arrivals *a, struct end source,
                  int64_t time) {
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        a->behind[lane] = a->carries[lane] = NEVER;
    a->carries[source.lane] = time;
    arrive(a, source.known, time);
    spread(o, a);
}

void reach_from(const struct block_order *o, struct end source, struct arrivals *a) {
    leave(o, a, source, time_of(source.item + 1, SETS));
}

void reach_from_start(const struct block_order *o, size_t lane, struct arrivals *a) {
    leave(o, a, (struct end){0, lane}, 0);
}

bool has_reached(const struct block_order *o, const struct arrivals *a, struct end sink,
                 size_t distance) {
    int64_t time = time_of(sink.item, WAITS) + (int64_t)distance * period_of(o);
    return a->behind[sink.lane] <= time || earliest(a, sink.known) <= time;
}

lane_set reached_by_end(const struct block_order *o, const struct arrivals *a) {
    lane_set lanes = 0;
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        lanes |= (lane_set)(a->behind[lane] < period_of(o)) << lane;
    return lanes;
}

bool is_met(const struct block_order *o, const struct need *need) {
    struct arrivals a;
    reach_from(o, need->source, &a);
    if (need->joins_vector_cores) {
        size_t n_parts = o->pipeline ? o->pipeline->n_stages : 2;
        for (size_t lane = 0; lane < n_parts * LANES_PER_PART; lane++)
            if (lane_core(o, lane) != CORE_CUBE)
                a.behind[lane] = a.carries[lane] = NEVER;
        spread(o, &a);
    }
    return has_reached(o, &a, need->sink, need->distance);
}
