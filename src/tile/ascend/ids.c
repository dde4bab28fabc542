/* Colours a block's flags with ids. Flags that rotate choose first. Those that are awaited in the
 * run that sets them, and on one lane, can follow each other on one id. When the ids run out, a
 * flag is merged with a neighbour, or else replaced by a barrier on all pipes. */
#include "tile/ascend/sync.h"

static size_t pool_of(const struct block_order *o, const struct flag *flag, size_t *n_ids) {
    size_t from = flag->need.source.lane, to = flag->need.sink.lane;
    size_t first = lane_core(o, from) == CORE_CUBE ? 0 : POOL_COUNT / 2;
    bool crosses = lane_core(o, from) != lane_core(o, to);
    *n_ids = crosses ? MEETING_ID : CHIP_PIPE_FLAGS;
    return crosses ? first : first + (size_t)lane_pipe(from) * TILE_PIPE_COUNT + lane_pipe(to);
}

/* Whether each set of `later` is behind the last wait of `earlier`. */
static bool follows(const struct block_order *o, const struct flag *earlier,
                    const struct flag *later) {
    const struct need *a = &earlier->need, *b = &later->need;
    struct need need = {{a->sink.item, a->sink.lane},
                        {b->source.item, b->source.lane},
                        b->source.item <= a->source.item};
    return is_met(o, &need);
}

static bool is_simple(const struct flag *flag) {
    return flag->n_ids == 1 && flag->need.distance == 0;
}

static bool can_share(const struct block_order *o, struct flag *const *done, size_t n_done,
                      const struct flag *flag, size_t id) {
    bool has_any = false;
    for (size_t i = 0; i < n_done; i++) {
        if (done[i]->pool != flag->pool || id < done[i]->id || id >= done[i]->id + done[i]->n_ids)
            continue;
        if (!is_simple(done[i]) || done[i]->need.sink.lane != flag->need.sink.lane ||
            done[i]->need.source.item == flag->need.source.item || !follows(o, done[i], flag) ||
            !follows(o, flag, done[i]))
            return false;
        has_any = true;
    }
    return has_any;
}

static bool colour(const struct block_order *o, struct flag *const *done, size_t n_done,
                   struct flag *flag, struct id_set *taken) {
    size_t n_ids;
    flag->pool = pool_of(o, flag, &n_ids);
    for (flag->id = 0; is_simple(flag) && !o->pipeline && flag->id < n_ids; flag->id++)
        if (can_share(o, done, n_done, flag, flag->id))
            return true;
    for (flag->id = 0; flag->id + flag->n_ids <= n_ids; flag->id++) {
        uint16_t wanted = (uint16_t)(((1U << flag->n_ids) - 1) << flag->id);
        if (!(taken->pools[flag->pool] & wanted)) {
            taken->pools[flag->pool] |= wanted;
            return true;
        }
    }
    return false;
}

/* Adds the need of one flag that does the work of this one and its nearest like. */
static bool merge(struct block_order *o, const struct flag *flag) {
    const struct need *own = &flag->need;
    struct need best = {0};
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < o->n_flags; i++) {
        const struct need *other = &o->flags[i]->need;
        struct need both = {{max_size(own->source.item, other->source.item), own->source.lane},
                            {min_size(own->sink.item, other->sink.item), own->sink.lane},
                            min_size(own->distance, other->distance)};
        size_t loss = 2 * both.source.item - own->source.item - other->source.item +
                      own->sink.item + other->sink.item - 2 * both.sink.item;
        if (other != own && other->source.lane == own->source.lane &&
            other->sink.lane == own->sink.lane && !own->distance == !other->distance &&
            (both.distance || both.source.item < both.sink.item) && loss < least) {
            best = both;
            least = loss;
        }
    }
    if (least != SIZE_MAX)
        *TILE_APPEND(o->program, o->needs, o->n_needs) = best;
    return least != SIZE_MAX;
}

bool assign_ids(struct block_order *o, struct id_set *taken, enum remedy remedy) {
    struct id_set trial = *taken;
    struct flag **done = TILE_NEW(o->program, struct flag *, o->n_flags);
    size_t n_done = 0;
    bool fits = true;
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < o->n_flags; i++) {
            struct flag *flag = o->flags[i];
            if (is_barrier(o, flag) || (flag->n_ids == 1) != (round == 1))
                continue;
            if (colour(o, done, n_done, flag, &trial)) {
                done[n_done++] = flag;
                continue;
            }
            fits = false;
            if (remedy == ONLY_HALT || (remedy == MERGE_OR_HALT && !merge(o, flag)))
                halt_for(o, &flag->need);
        }
    }
    *taken = fits ? trial : *taken;
    return fits;
}
