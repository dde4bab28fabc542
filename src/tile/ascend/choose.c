/* Chooses a block's flags: the shortest needs first, since chains of those imply the long ones.
 *
 * A flag may be set again only after its wait, which is one more need, the other way. A flag takes
 * turns among as many ids as that leaves sets outstanding. */
#include "tile/ascend/sync.h"

#include <stdlib.h>

enum {
    MOST_OUTSTANDING = 4,
    MOST_TRIALS = 1 << 16 /* of needs without a flag; a longer block keeps a few spare flags */
};

static int by_length(const void *left, const void *right) {
    const struct need *a = left, *b = right;
    const int64_t keys[][2] = {
        {a->joins_vector_cores, b->joins_vector_cores},
        {(int64_t)a->distance, (int64_t)b->distance},
        {(int64_t)(a->sink.item - a->source.item), (int64_t)(b->sink.item - b->source.item)},
        {(int64_t)a->sink.item, (int64_t)b->sink.item},
        {(int64_t)a->source.lane, (int64_t)b->source.lane},
        {(int64_t)a->sink.lane, (int64_t)b->sink.lane},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static bool is_within_a_lane(const struct need *need) {
    return need->source.lane == need->sink.lane && !need->joins_vector_cores;
}

static bool is_within_a_stage(const struct tile_block *block) {
    return block->owner && (block->owner->pipeline || is_within_a_stage(block->owner->parent));
}

void halt_for(struct block_order *o, const struct need *need) {
    size_t from = need->source.lane / LANES_PER_PART, to = need->sink.lane / LANES_PER_PART;
    bool is_done = need->source.known & lane_bit(from * LANES_PER_PART + PIPE_S);
    bool is_local = from == to && !need->joins_vector_cores;
    if (o->pipeline || (!is_local && is_within_a_stage(o->block)))
        give_up_pipelining(o->program);
    if (is_local)
        o->halts[need->sink.item] |= HALT_CUBE << from;
    else if (is_done) /* then the scalar units meet before they have anything to wait for */
        o->halts[need->source.item + 1] |= MEETING;
    else
        o->halts[need->sink.item] |= HALT_CUBE << from | MEETING;
}

static void meet(struct block_order *o, const struct need *need) {
    if (is_within_a_lane(need) || is_met(o, need))
        return;
    if (need->joins_vector_cores) {
        halt_for(o, need);
        return;
    }
    struct flag *flag = TILE_NEW(o->program, struct flag, 1);
    *flag = (struct flag){*need, .owner = o, .next_in_gap = o->sets[need->source.item + 1]};
    o->sets[need->source.item + 1] = flag;
    *TILE_APPEND(o->program, o->flags, o->n_flags) = flag;
}

/* From the flag's wait to the set that reuses its id. */
static struct need reply_to(const struct flag *flag, size_t n_ids) {
    const struct need *need = &flag->need;
    size_t waiter = need->sink.lane;
    lane_set held = lane_pipe(waiter) == PIPE_S ? part_lanes(waiter / LANES_PER_PART) : 0;
    return (struct need){{need->sink.item, waiter, held},
                         {need->source.item, need->source.lane},
                         n_ids - need->distance};
}

/* 0 if no number is enough. */
static size_t count_ids(const struct block_order *o, const struct flag *flag, size_t most) {
    for (size_t n_ids = max_size(1, flag->need.distance); n_ids <= most; n_ids++) {
        struct need reply = reply_to(flag, n_ids);
        if (is_barrier(o, flag) || is_met(o, &reply))
            return n_ids;
    }
    return 0;
}

static void make_safe(struct block_order *o) {
    for (size_t i = 0; i < o->n_flags; i++) {
        struct flag *flag = o->flags[i];
        const struct need *need = &flag->need;
        flag->n_ids = count_ids(o, flag, max_size(need->distance + 1, MOST_OUTSTANDING));
        if (flag->n_ids)
            continue;
        flag->n_ids = !need->distance ? 2 : need->distance + (need->sink.item >= need->source.item);
        struct need reply = reply_to(flag, flag->n_ids);
        meet(o, &reply);
    }
}

static bool all_is_well(const struct block_order *o) {
    for (size_t i = 0; i < o->n_flags; i++)
        if (!o->flags[i]->is_dropped && !count_ids(o, o->flags[i], o->flags[i]->n_ids))
            return false;
    for (size_t i = 0; i < o->n_needs; i++)
        if (!is_within_a_lane(&o->needs[i]) && !is_met(o, &o->needs[i]))
            return false;
    return true;
}

static void drop_implied(struct block_order *o) {
    size_t n_kept = 0, n_trials = 0;
    for (size_t i = o->n_flags; i-- > 0 && n_trials < MOST_TRIALS;) {
        struct flag *flag = o->flags[i];
        flag->is_dropped = true;
        bool is_implied = is_met(o, &flag->need);
        n_trials += is_implied ? o->n_needs + o->n_flags : 0;
        flag->is_dropped = is_implied && all_is_well(o);
    }
    for (size_t i = 0; i < o->n_flags; i++)
        if (!o->flags[i]->is_dropped)
            o->flags[n_kept++] = o->flags[i];
    o->n_flags = n_kept;
    for (size_t i = 0; i < o->n_flags; i++)
        o->flags[i]->n_ids = count_ids(o, o->flags[i], o->flags[i]->n_ids);
}

void choose_flags(struct block_order *o) {
    o->n_flags = 0;
    o->sets = TILE_NEW(o->program, const struct flag *, o->n_items + 1);
    if (o->n_needs)
        qsort(o->needs, o->n_needs, sizeof *o->needs, by_length);
    for (size_t i = 0; i < o->n_needs; i++)
        meet(o, &o->needs[i]);
    make_safe(o);
    drop_implied(o);
}

static bool has_barrier_between(const struct block_order *o, const struct need *need) {
    size_t end = need->sink.item + need->distance * o->n_items;
    for (size_t at = need->source.item + 1; at <= end; at++)
        if (o->barriers[at % o->n_items] & lane_bit(need->sink.lane))
            return true;
    return false;
}

void choose_barriers(struct block_order *o) {
    for (const struct need *need = o->needs; need < o->needs + o->n_needs; need++)
        if (is_within_a_lane(need) && !(need->source.known & lane_bit(need->sink.lane)) &&
            !has_barrier_between(o, need) && !is_met(o, need))
            o->barriers[need->sink.item] |= lane_bit(need->sink.lane);
}
