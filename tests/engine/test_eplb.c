#include "engine/ranks/eplb.h"
#include "support/unit.h"

enum {
    MAX_SLOTS = 512,
    N_TRIALS = 400
};

static isotile_error err;

static double heaviest_of(const struct eplb_shape *shape, const uint64_t *loads,
                          const int32_t *experts) {
    double heaviest;
    require_ok(eplb_heaviest(shape, loads, experts, &heaviest, &err));
    return heaviest;
}

/* The first two are the example of DeepSeek's EPLB. */
TEST(plans_equal_the_known_ones) {
    static const uint64_t a[] = {90, 132, 40, 61, 104, 165, 39, 4, 73, 56, 183, 86};
    static const uint64_t b[] = {20, 107, 104, 64, 19, 197, 187, 157, 172, 86, 16, 27};
    static const struct {
        const uint64_t *loads;
        size_t n_groups, n_nodes;
        int32_t experts[16];
        double heaviest;
    } cases[] = {
        {a, 4, 2, {5, 6, 5, 7, 8, 4, 3, 4, 10, 9, 10, 2, 0, 1, 11, 1}, 156},
        {b, 4, 2, {7, 10, 6, 8, 6, 11, 8, 9, 2, 4, 5, 1, 5, 0, 3, 1}, 179.5},
        {a, 1, 1, {10, 6, 10, 7, 0, 2, 11, 4, 5, 9, 5, 4, 8, 3, 1, 1}, 138.5},
        {b, 1, 1, {1, 10, 2, 4, 5, 11, 5, 0, 6, 7, 6, 3, 8, 8, 9, 7}, 172},
        /* Two nodes do not divide three groups, so the policy is global. */
        {b, 3, 2, {1, 10, 2, 4, 5, 11, 5, 0, 6, 7, 6, 3, 8, 8, 9, 7}, 172},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct eplb_shape shape = {12, 16, cases[i].n_groups, cases[i].n_nodes, 8};
        int32_t experts[16];
        require_ok(eplb_plan(&shape, cases[i].loads, experts, &err));
        assert_memory_equal(experts, cases[i].experts, sizeof experts);
        require(heaviest_of(&shape, cases[i].loads, experts) == cases[i].heaviest);
    }
}

TEST(bins_of_one_item_keep_the_order) {
    int32_t experts[6];
    require_ok(
        eplb_plan(&(struct eplb_shape){4, 6, 2, 2, 6}, (uint64_t[]){1, 2, 9, 3}, experts, &err));
    assert_memory_equal(experts, ((int32_t[]){0, 1, 1, 2, 3, 2}), sizeof experts);
}

struct trial {
    struct eplb_shape shape;
    size_t n_parts; /* the nodes that the policy tells apart */
    uint64_t loads[MAX_SLOTS];
    int32_t experts[MAX_SLOTS];
    size_t replicas[MAX_SLOTS], part[MAX_SLOTS];
};

/* Some have no load at all, some many ties, and some loads near the top of the range. */
static struct trial random_trial(uint64_t seed) {
    struct trial trial = {0};
    struct eplb_shape *shape = &trial.shape;
    shape->n_groups = 1 + random_below(&seed, 8);
    shape->n_experts = shape->n_groups * (1 + random_below(&seed, 12));
    shape->n_nodes = 1 + random_below(&seed, 4);
    shape->n_ranks = shape->n_nodes * (1 + random_below(&seed, 8));
    shape->n_slots =
        round_up(shape->n_experts, shape->n_ranks) + shape->n_ranks * random_below(&seed, 4);
    trial.n_parts = shape->n_groups % shape->n_nodes ? 1 : shape->n_nodes;
    uint64_t mask = (uint64_t[]){0, 3, 0xffff, UINT64_MAX}[random_below(&seed, 4)];
    for (size_t e = 0; e < shape->n_experts; e++) {
        trial.loads[e] = random_u64(&seed) & mask;
        trial.loads[e] /= 1 + random_below(&seed, 8);
    }
    require_ok(eplb_plan(shape, trial.loads, trial.experts, &err));
    for (size_t slot = 0; slot < shape->n_slots; slot++) {
        require((size_t)trial.experts[slot] < shape->n_experts);
        trial.replicas[trial.experts[slot]]++;
        trial.part[trial.experts[slot]] = slot * trial.n_parts / shape->n_slots;
    }
    return trial;
}

TEST(every_expert_has_a_slot_on_the_node_of_its_group) {
    for (uint64_t seed = 0; seed < N_TRIALS; seed++) {
        struct trial trial = random_trial(seed);
        size_t group_size = trial.shape.n_experts / trial.shape.n_groups;
        require(group_size > 0);
        for (size_t e = 0; e < trial.shape.n_experts; e++)
            require(trial.replicas[e] > 0);
        for (size_t slot = 0; slot < trial.shape.n_slots; slot++)
            require(slot * trial.n_parts / trial.shape.n_slots ==
                    trial.part[(size_t)trial.experts[slot] / group_size * group_size]);
    }
}

TEST(no_replica_would_serve_another_expert_of_its_node_better) {
    for (uint64_t seed = 0; seed < N_TRIALS; seed++) {
        struct trial trial = random_trial(seed);
        for (size_t giver = 0; giver < trial.shape.n_experts; giver++)
            for (size_t taker = 0; taker < trial.shape.n_experts; taker++)
                if (trial.replicas[giver] > 1 && trial.part[giver] == trial.part[taker])
                    require((double)trial.loads[giver] / (double)(trial.replicas[giver] - 1) >=
                            (double)trial.loads[taker] / (double)trial.replicas[taker]);
    }
}

TEST(global_plan_is_within_one_replica_of_the_mean) {
    for (uint64_t seed = 0; seed < N_TRIALS; seed++) {
        struct trial trial = random_trial(seed);
        double mean = 0, largest = 0;
        for (size_t e = 0; e < trial.shape.n_experts; e++) {
            double load = (double)trial.loads[e] / (double)trial.replicas[e];
            largest = load > largest ? load : largest;
            mean += (double)trial.loads[e] / (double)trial.shape.n_ranks;
        }
        double heaviest = heaviest_of(&trial.shape, trial.loads, trial.experts);
        require(heaviest >= mean * (1 - 1e-12));
        require(trial.n_parts > 1 || heaviest <= (mean + largest) * (1 + 1e-12));
    }
}

TEST(bad_shapes_and_plans_are_refused) {
    static const struct {
        struct eplb_shape shape;
        const char *words;
    } cases[] = {
        {{0, 4, 1, 1, 2}, "0 experts"}, {{4, 4, 0, 1, 2}, "0 groups"},
        {{4, 4, 3, 1, 2}, "3 groups"},  {{4, 4, 1, 3, 2}, "3 nodes"},
        {{4, 4, 1, 1, 0}, "0 ranks"},   {{4, 5, 1, 1, 2}, "5 slots"},
        {{4, 2, 1, 1, 2}, "too few"},   {{4, (size_t)1 << 40, 1, 1, 2}, "too many"},
    };
    uint64_t loads[4] = {0};
    int32_t experts[4] = {0, 1, 2, 4};
    double heaviest;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        require_error(eplb_plan(&cases[i].shape, loads, experts, &err), ISOTILE_ERR_INVALID,
                      cases[i].words);
    require_error(
        eplb_heaviest(&(struct eplb_shape){4, 4, 1, 1, 2}, loads, experts, &heaviest, &err),
        ISOTILE_ERR_INVALID, "expert 4");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_equal_the_known_ones),
        cmocka_unit_test(bins_of_one_item_keep_the_order),
        cmocka_unit_test(every_expert_has_a_slot_on_the_node_of_its_group),
        cmocka_unit_test(no_replica_would_serve_another_expert_of_its_node_better),
        cmocka_unit_test(global_plan_is_within_one_replica_of_the_mean),
        cmocka_unit_test(bad_shapes_and_plans_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
