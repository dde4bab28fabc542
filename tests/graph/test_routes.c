/* The routes that each rank finds alone fit those of the others. */
#include "graph/routes.h"

#include "support/unit.h"

enum {
    RANKS = 5,
    ROWS = 6,
    EXPERTS = 12,
    MOST = RANKS * ROWS * 4
};

static struct rank {
    struct routes routes;
    struct row_run runs[4][RANKS];
    int32_t lists[4][MOST];
    _Atomic uint64_t loads[EXPERTS], rank_loads[RANKS];
} ranks[RANKS];

static void find_all(size_t n_ranks, size_t k, size_t n_own, const int32_t *experts,
                     size_t n_experts, const int32_t *choices, const size_t *n_rows) {
    uint32_t starts[EXPERTS + 1], slots[MOST];
    struct replicas replicas = {starts, slots};
    replicas_list(&replicas, experts, n_ranks * n_own, n_experts);
    memset(ranks, 0, sizeof ranks);
    for (size_t i = 0; i < n_ranks; i++) {
        struct rank *r = &ranks[i];
        r->routes = (struct routes){i,           n_ranks,     k,          n_own,      r->rank_loads,
                                    r->runs[0],  r->runs[1],  r->runs[2], r->runs[3], r->lists[0],
                                    r->lists[1], r->lists[2], r->lists[3]};
        routes_find(&r->routes, &replicas, choices, n_rows, r->loads);
    }
}

TEST(a_row_goes_once_to_a_rank_and_returns_for_each_expert) {
    find_all(2, 2, 2, (int32_t[]){0, 1, 2, 3}, 4, (int32_t[]){0, 1, 1, 2, 3, 2}, (size_t[]){3, 0});
    const struct routes *routes = &ranks[0].routes;
    require(routes->rows_out[0].count == 2 && routes->rows_out[1].count == 2);
    require(runs_end(routes->pairs_in, 2) == 6);
    const uint64_t loads[] = {1, 2, 2, 1};
    for (size_t e = 0; e < COUNT_OF(loads); e++)
        require(ranks[0].loads[e] == loads[e] && ranks[1].loads[e] == loads[e]);
}

/* Follows a returned row back to the slot that computed it, and to the row that it was made of. */
static void trace_back(size_t home, size_t row, size_t returned, size_t *slot) {
    const struct routes *own = &ranks[home].routes;
    size_t far = 0;
    while (returned >= runs_end(own->pairs_in, far + 1))
        far++;
    const struct routes *other = &ranks[far].routes;
    require(other->pairs_out[home].count == own->pairs_in[far].count);
    require(other->rows_in[home].count == own->rows_out[far].count);
    size_t pair = other->pairs_out[home].first + returned - own->pairs_in[far].first;
    size_t came = (size_t)other->pair_rows[pair] - other->rows_in[home].first;
    require(came < own->rows_out[far].count);
    require((size_t)own->sent_rows[own->rows_out[far].first + came] == row);
    *slot = far * own->slots_per_rank + (size_t)other->pair_slots[pair];
}

TEST(each_pair_comes_back_from_its_expert_with_its_row) {
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint64_t seed = trial;
        size_t n_ranks = 1 + trial % RANKS, k = 1 + trial % 4, n_rows[RANKS];
        size_t n_own = div_up(EXPERTS, n_ranks) + trial % 3;
        int32_t experts[MOST], choices[MOST];
        for (size_t i = 0; i < MOST; i++) {
            experts[i] = (int32_t)(i < EXPERTS ? i * 5 % EXPERTS : random_below(&seed, EXPERTS));
            choices[i] = (int32_t)random_below(&seed, EXPERTS);
            n_rows[i % RANKS] = random_below(&seed, ROWS + 1);
        }
        find_all(n_ranks, k, n_own, experts, EXPERTS, choices, n_rows);
        for (size_t home = 0, next = 0; home < n_ranks; home++) {
            for (size_t pair = 0, slot; pair < n_rows[home] * k; pair++) {
                trace_back(home, pair / k, (size_t)ranks[home].routes.returns[pair], &slot);
                require(experts[slot] == choices[next++]);
            }
        }
    }
}

TEST(replicas_take_turns) {
    find_all(2, 1, 2, (int32_t[]){0, 1, 2, 0}, 3, (int32_t[]){0, 0, 0, 0, 0, 0}, (size_t[]){5, 1});
    require(ranks[0].rank_loads[0] == 3 && ranks[0].rank_loads[1] == 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_goes_once_to_a_rank_and_returns_for_each_expert),
        cmocka_unit_test(each_pair_comes_back_from_its_expert_with_its_row),
        cmocka_unit_test(replicas_take_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
