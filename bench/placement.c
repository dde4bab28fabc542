/* Projects the balance and the traffic of one layer of DeepSeek-V3's shape on many ranks, as JSON.
 *
 * The plans are the real planner's. The tokens are made up: each expert has a fixed, seeded liking,
 * each token adds Gumbel noise to that, and V3's rule picks from the sums. A plan is made from one
 * sample of tokens and measured on another. Tokens start on each rank in turn. One goes once to
 * each rank that has an expert for it, and a row returns from each expert. Replicas take turns. */
#include "engine/ranks/eplb.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    N_EXPERTS = 256,
    N_GROUPS = 8,
    GROUP_SIZE = N_EXPERTS / N_GROUPS,
    TOP_GROUPS = 4,
    TOP_K = 8,
    ROW_BYTES = 7168 * sizeof(float),
    RANKS_PER_NODE = 8,
    MAX_RANKS = 128,
    MAX_SLOTS = N_EXPERTS + 2 * MAX_RANKS,
    N_TOKENS = 1 << 16,
    SEED = 1
};

/* The standard deviation of the likings, which makes loads about log-normal. */
static const double SKEW = 0.7;

struct sample {
    uint8_t experts[N_TOKENS][TOP_K];
    uint64_t loads[N_EXPERTS];
};

/* In (0, 1), by SplitMix64. */
static double uniform(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return ((double)((bits ^ (bits >> 31)) >> 12) + 0.5) * 0x1p-52;
}

static double normal(uint64_t *state) {
    double radius = sqrt(-2 * log(uniform(state)));
    return radius * cos(2 * M_PI * uniform(state));
}

static size_t best_of(const double *scores, size_t n) {
    size_t best = 0;
    for (size_t i = 1; i < n; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

static double best_two(double *scores) {
    size_t best = best_of(scores, GROUP_SIZE);
    double first = scores[best];
    scores[best] = -INFINITY;
    double second = scores[best_of(scores, GROUP_SIZE)];
    scores[best] = first;
    return first + second;
}

static void route(const double *likings, uint64_t *state, uint8_t *experts) {
    double scores[N_EXPERTS], groups[N_GROUPS];
    for (size_t e = 0; e < N_EXPERTS; e++)
        scores[e] = likings[e] - log(-log(uniform(state)));
    for (size_t g = 0; g < N_GROUPS; g++)
        groups[g] = best_two(scores + g * GROUP_SIZE);
    for (size_t i = 0; i < TOP_GROUPS; i++)
        groups[best_of(groups, N_GROUPS)] = -INFINITY;
    for (size_t e = 0; e < N_EXPERTS; e++)
        scores[e] = isinf(groups[e / GROUP_SIZE]) ? scores[e] : -INFINITY;
    for (size_t i = 0; i < TOP_K; i++) {
        experts[i] = (uint8_t)best_of(scores, N_EXPERTS);
        scores[experts[i]] = -INFINITY;
    }
}

static void draw(const double *likings, uint64_t *state, struct sample *sample) {
    for (size_t token = 0; token < N_TOKENS; token++) {
        route(likings, state, sample->experts[token]);
        for (size_t i = 0; i < TOP_K; i++)
            sample->loads[sample->experts[token][i]]++;
    }
}

static double over_mean(const uint64_t *loads, size_t n) {
    uint64_t most = 0;
    for (size_t i = 0; i < n; i++)
        most = loads[i] > most ? loads[i] : most;
    return (double)most * (double)n / (N_TOKENS * TOP_K);
}

/* Rows that stay on their own rank count as nothing. */
struct traffic {
    uint64_t loads[MAX_RANKS];
    uint64_t n_rows, n_rows_between_nodes;
};

static struct traffic run(const struct eplb_shape *shape, const int32_t *slots,
                          const struct sample *sample) {
    struct traffic traffic = {0};
    size_t turns[N_EXPERTS] = {0}; /* the slot that served last */
    for (size_t token = 0; token < N_TOKENS; token++) {
        size_t home = token % shape->n_ranks;
        bool has_token[MAX_RANKS] = {0};
        for (size_t i = 0; i < TOP_K; i++) {
            uint8_t expert = sample->experts[token][i];
            do
                turns[expert] = (turns[expert] + 1) % shape->n_slots;
            while (slots[turns[expert]] != expert);
            size_t rank = turns[expert] * shape->n_ranks / shape->n_slots;
            size_t n_rows = rank == home ? 0 : 1 + !has_token[rank];
            has_token[rank] = true;
            traffic.loads[rank]++;
            traffic.n_rows += n_rows;
            if (rank / RANKS_PER_NODE != home / RANKS_PER_NODE)
                traffic.n_rows_between_nodes += n_rows;
        }
    }
    return traffic;
}

enum policy {
    POLICY_NONE,
    POLICY_GLOBAL,
    POLICY_HIERARCHICAL
};

static isotile_status report(size_t n_ranks, size_t n_redundant, enum policy policy,
                             const struct sample *past, const struct sample *future,
                             isotile_error *err) {
    static const char *const names[] = {"none", "global", "hierarchical"};
    size_t n_nodes = n_ranks / RANKS_PER_NODE;
    struct eplb_shape shape = {N_EXPERTS, N_EXPERTS + n_redundant, N_GROUPS, n_nodes, n_ranks};
    if (policy != POLICY_HIERARCHICAL)
        shape.n_groups = shape.n_nodes = 1;
    int32_t slots[MAX_SLOTS];
    for (int32_t e = 0; e < N_EXPERTS; e++)
        slots[e] = e;
    if (policy != POLICY_NONE)
        TRY(eplb_plan(&shape, past->loads, slots, err));
    struct traffic traffic = run(&shape, slots, future);
    printf("    {\"ranks\": %zu, \"nodes\": %zu, \"redundant_slots\": %zu, \"policy\": \"%s\", "
           "\"falls_back_to_global\": %s, \"heaviest_over_mean\": %.3f, \"bytes_per_token\": %.0f, "
           "\"bytes_between_nodes\": %.0f}",
           n_ranks, n_nodes, n_redundant, names[policy],
           shape.n_groups % shape.n_nodes ? "true" : "false", over_mean(traffic.loads, n_ranks),
           (double)traffic.n_rows * ROW_BYTES / N_TOKENS,
           (double)traffic.n_rows_between_nodes * ROW_BYTES / N_TOKENS);
    return ISOTILE_OK;
}

int main(void) {
    static struct sample past, future;
    uint64_t state = SEED;
    double likings[N_EXPERTS];
    for (size_t e = 0; e < N_EXPERTS; e++)
        likings[e] = SKEW * normal(&state);
    draw(likings, &state, &past);
    draw(likings, &state, &future);
    printf("{\n  \"tokens_per_sample\": %d,\n  \"row_bytes\": %d,\n"
           "  \"hottest_expert_over_mean\": %.2f,\n  \"projections\": [",
           N_TOKENS, ROW_BYTES, over_mean(future.loads, N_EXPERTS));
    const char *separator = "\n";
    for (size_t n_ranks = 64; n_ranks <= MAX_RANKS; n_ranks *= 2)
        for (size_t n_redundant = 0; n_redundant <= 2 * n_ranks; n_redundant += n_ranks)
            for (enum policy policy = n_redundant ? POLICY_GLOBAL : POLICY_NONE;
                 policy <= POLICY_HIERARCHICAL; policy++) {
                isotile_error err;
                fputs(separator, stdout);
                separator = ",\n";
                if (report(n_ranks, n_redundant, policy, &past, &future, &err) != ISOTILE_OK) {
                    fprintf(stderr, "%s\n", err.message);
                    return EXIT_FAILURE;
                }
            }
    printf("\n  ]\n}\n");
    return EXIT_SUCCESS;
}
