/* What the block around a finished one needs to know of it: its accesses, and which of the cores'
 * lanes its flags have already put before and behind each. */
#include "tile/ascend/sync.h"

struct summary {
    struct block_order *outer, *inner;
    size_t n_lanes, branch;
    struct arrivals *from_starts; /* by lane */
    struct arrivals *from_waits;  /* by flag */
};

static size_t physical_lane(const struct block_order *o, size_t lane) {
    return (lane_core(o, lane) == CORE_CUBE ? CUBE_PART : VECTOR_PART) * LANES_PER_PART +
           lane_pipe(lane);
}

static lane_set physical_lanes(const struct block_order *o, lane_set lanes) {
    lane_set physical = 0;
    for (; lanes; lanes &= lanes - 1)
        physical |= lane_bit(physical_lane(o, (size_t)__builtin_ctzll(lanes)));
    return physical;
}

static bool runs_backwards(const struct flag *flag) {
    return flag->need.distance && !is_barrier(flag->owner, flag);
}

static void add_flag(const struct summary *s, struct flag_list *list, const struct flag *flag) {
    *TILE_APPEND(s->inner->program, list->items, list->count) = flag;
}

static struct flag_list copy_of(const struct summary *s, struct flag_list list) {
    struct flag_list copy = {0};
    for (size_t i = 0; i < list.count; i++)
        add_flag(s, &copy, list.items[i]);
    return copy;
}

static void add_with_knowledge(const struct summary *s, struct access access) {
    const struct block_order *inner = s->inner;
    struct arrivals from_source;
    lane_set earlier = access.before.known;
    for (size_t lane = 0; lane < s->n_lanes; lane++)
        earlier |= (lane_set)has_reached(inner, &s->from_starts[lane], access.before, 0) << lane;
    reach_from(inner, access.after, &from_source);
    access.later = copy_of(s, access.later);
    access.earlier = copy_of(s, access.earlier);
    for (size_t i = 0; i < inner->n_flags; i++) {
        const struct flag *flag = inner->flags[i];
        if (runs_backwards(flag) && is_carried_by(&from_source, &flag->need))
            add_flag(s, &access.later, flag);
        if (runs_backwards(flag) && has_reached(inner, &s->from_waits[i], access.before, 0))
            add_flag(s, &access.earlier, flag);
    }
    access.after = (struct end){0, physical_lane(inner, access.after.lane),
                                physical_lanes(inner, reached_by_end(inner, &from_source))};
    access.before =
        (struct end){0, physical_lane(inner, access.before.lane), physical_lanes(inner, earlier)};
    add_access(s->outer, access);
}

/* Ids that are primed outside the block are in use before its first access and after its last. */
static void summarise(const struct summary *s, struct access access) {
    access.branch = s->branch;
    if (access.is_wait || (access.flag && access.flag->need.distance)) {
        access.after = (struct end){0, physical_lane(s->inner, access.after.lane)};
        access.before = (struct end){0, physical_lane(s->inner, access.before.lane)};
        add_access(s->outer, access);
    } else if (stands_aside(s->inner, &access)) {
        access.later = access.earlier = (struct flag_list){0};
        add_access(s->outer, access);
    } else {
        add_with_knowledge(s, access);
    }
}

/* Ids between cores serve any pipe, so a wait that came early could take another flag's set. */
static void summarise_ids(const struct summary *s, struct flag *flag) {
    struct end set = {flag->need.source.item, flag->need.source.lane};
    struct end wait = {flag->need.sink.item, flag->need.sink.lane};
    summarise(s, (struct access){wait, set, .flag = flag, .is_write = true});
    if (lane_core(s->inner, set.lane) != lane_core(s->inner, wait.lane))
        add_access(s->outer, (struct access){{0, physical_lane(s->inner, wait.lane)},
                                             {0, physical_lane(s->inner, wait.lane)},
                                             s->branch,
                                             .flag = flag,
                                             .is_write = true,
                                             .is_wait = true});
}

void add_inner_block(struct block_order *o, struct block_order *inner, size_t branch) {
    size_t n_lanes = (inner->pipeline ? inner->pipeline->n_stages : 2) * LANES_PER_PART;
    const struct summary s = {o,
                              inner,
                              n_lanes,
                              branch,
                              TILE_NEW(o->program, struct arrivals, n_lanes),
                              TILE_NEW(o->program, struct arrivals, inner->n_flags)};
    for (size_t lane = 0; lane < n_lanes; lane++)
        reach_from_start(inner, lane, &s.from_starts[lane]);
    for (size_t i = 0; i < inner->n_flags; i++)
        reach_from_wait(inner, &inner->flags[i]->need, &s.from_waits[i]);
    for (size_t i = 0; i < inner->n_accesses; i++)
        summarise(&s, inner->accesses[i]);
    for (size_t i = 0; i < inner->n_flags; i++)
        if (!is_barrier(inner, inner->flags[i]))
            summarise_ids(&s, inner->flags[i]);
}

void learn_from_scopes(struct block_order *o) {
    for (struct access *a = o->accesses; !o->pipeline && a < o->accesses + o->n_accesses; a++) {
        if (a->flag && a->flag->need.distance && !a->is_wait &&
            a->flag->scope == o->items[a->after.item])
            *TILE_APPEND(o->program, o->passages, o->n_passages) =
                (struct need){a->before, a->after};
        for (size_t i = 0; i < a->later.count + a->earlier.count; i++) {
            bool is_later = i < a->later.count;
            const struct flag *flag =
                is_later ? a->later.items[i] : a->earlier.items[i - a->later.count];
            size_t lane = is_later ? flag->need.sink.lane : flag->need.source.lane;
            if (flag->scope == o->items[a->after.item])
                (is_later ? &a->after : &a->before)->known |=
                    lane_bit(physical_lane(flag->owner, lane));
        }
    }
}
