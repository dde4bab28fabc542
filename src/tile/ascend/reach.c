/* Follows flags and halts through the runs of a block. Time counts the phases of its gaps. */
#include "tile/ascend/sync.h"

#include <assert.h>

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
    assert(period > 0);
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

/* Iteration t of one stage is issued before iteration t + lead of another on its core. A smaller
 * lead than 0 is of no use, since the iterations in between may not exist. */
static bool find_lead(const struct block_order *o, size_t from, size_t to, int64_t *lead) {
    const struct ascend_pipeline *p = o->pipeline;
    enum ascend_pipelining mode = o->program->plan->choices.pipelining;
    int64_t levels = (int64_t)p->levels[from] - (int64_t)p->levels[to];
    *lead = mode == PIPELINING_SKEW ? levels + (p->ranks[from] > p->ranks[to])
            : levels > 0            ? UNROLL_DEPTH
                                    : from > to;
    *lead = *lead < (from > to) ? from > to : *lead;
    return mode != PIPELINING_DYNAMIC && from != to && p->cores[from] == p->cores[to];
}

/* The start of the sink's first run that is issued after what the source's stage did by `time`. */
static bool hand_over(const struct block_order *o, int64_t time, size_t from, size_t to,
                      int64_t lead, int64_t *sinks_time) {
    int64_t period = period_of(o), run = time / period;
    if (time == NEVER)
        return false;
    run += time % period > time_of(o->stage_gaps[from + 1], MEETINGS);
    time = (run + lead) * period + time_of(o->stage_gaps[to], WAITS);
    bool is_news = time < *sinks_time;
    *sinks_time = is_news ? time : *sinks_time;
    return is_news;
}

/* Stages of one core share its pipes, which keep the order of a fixed schedule. */
static bool follow_schedule(const struct block_order *o, struct arrivals *a) {
    bool is_news = false;
    for (size_t from = 1; from <= o->pipeline->n_stages; from++) {
        for (size_t to = 1; to <= o->pipeline->n_stages; to++) {
            int64_t lead;
            for (size_t pipe = PIPE_S; find_lead(o, from, to, &lead) && pipe < TILE_PIPE_COUNT;
                 pipe++) {
                size_t source = (from - 1) * LANES_PER_PART + pipe,
                       sink = (to - 1) * LANES_PER_PART + pipe;
                is_news |= hand_over(o, a->behind[source], from, to, lead, &a->behind[sink]);
                is_news |= hand_over(o, a->carries[source], from, to, lead, &a->carries[sink]);
            }
        }
    }
    return is_news;
}

/* The gaps that matter, in the order of time, which goes round to the block's next run. */
struct stretch {
    size_t first, n_gaps;
    const struct need *goal; /* ends the search when it is met; may be NULL */
};

static bool follow_gap(const struct block_order *o, struct arrivals *a, size_t gap) {
    bool is_news = false;
    for (const struct flag *flag = o->sets[gap]; flag; flag = flag->next_in_gap)
        is_news |= !flag->is_dropped && follow_flag(o, a, &flag->need);
    return (o->halts[gap] && follow_halts(o, a, gap)) || is_news;
}

static void spread(const struct block_order *o, struct arrivals *a, struct stretch s) {
    for (bool is_news = true; is_news;) {
        is_news = o->pipeline && follow_schedule(o, a);
        for (size_t i = 0, gap = s.first; i < s.n_gaps; i++, gap = gap < o->n_items ? gap + 1 : 0) {
            if (!follow_gap(o, a, gap))
                continue;
            if (s.goal && has_reached(o, a, s.goal->sink, s.goal->distance))
                return;
            is_news = true;
        }
        for (const struct need *p = o->passages; p < o->passages + o->n_passages; p++)
            is_news |= follow(o, a, lane_bit(p->source.lane), time_of(p->source.item, WAITS),
                              lane_bit(p->sink.lane), time_of(p->sink.item + 1, SETS));
    }
}

static void start(struct arrivals *a, struct end source, int64_t time) {
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        a->behind[lane] = a->carries[lane] = NEVER;
    a->carries[source.lane] = time;
    arrive(a, source.known, time);
}

static void leave(const struct block_order *o, struct arrivals *a, struct end source,
                  int64_t time) {
    start(a, source, time);
    spread(o, a, (struct stretch){(size_t)time / PHASE_COUNT, o->n_items + 1});
}

void reach_from(const struct block_order *o, struct end source, struct arrivals *a) {
    leave(o, a, source, time_of(source.item + 1, SETS));
}

void reach_from_start(const struct block_order *o, size_t lane, struct arrivals *a) {
    leave(o, a, (struct end){0, lane}, 0);
}

void reach_from_wait(const struct block_order *o, const struct need *flag, struct arrivals *a) {
    struct end wait = {0, flag->sink.lane, lane_bit(flag->sink.lane)};
    leave(o, a, wait, time_of(flag->sink.item, WAITS));
}

bool has_reached(const struct block_order *o, const struct arrivals *a, struct end sink,
                 size_t distance) {
    int64_t time = time_of(sink.item, WAITS) + (int64_t)distance * period_of(o);
    return a->behind[sink.lane] <= time || earliest(a, sink.known) <= time;
}

bool is_carried_by(const struct arrivals *a, const struct need *flag) {
    return a->carries[flag->source.lane] <= time_of(flag->source.item + 1, SETS);
}

lane_set reached_by_end(const struct block_order *o, const struct arrivals *a) {
    lane_set lanes = 0;
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        lanes |= (lane_set)(a->behind[lane] < period_of(o)) << lane;
    return lanes;
}

bool is_met(const struct block_order *o, const struct need *need) {
    struct arrivals a;
    size_t all = o->n_items + 1, first = need->source.item + 1;
    size_t end = need->sink.item + need->distance * all + 1;
    struct stretch s = {first, o->pipeline ? all : min_size(all, max_size(end, first) - first)};
    start(&a, need->source, time_of(first, SETS));
    if (need->joins_vector_cores) {
        size_t n_parts = o->pipeline ? o->pipeline->n_stages : 2;
        spread(o, &a, s);
        for (size_t lane = 0; lane < n_parts * LANES_PER_PART; lane++)
            if (lane_core(o, lane) != CORE_CUBE)
                a.behind[lane] = a.carries[lane] = NEVER;
    }
    s.goal = need;
    spread(o, &a, s);
    return has_reached(o, &a, need->sink, need->distance);
}
