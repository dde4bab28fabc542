#include "grammar/schema/distinct.h"

static uint32_t next_bucket(uint32_t bucket, uint32_t c) {
    return (3 * bucket + (uint32_t)min_size(c, 0x80)) % KEY_BUCKETS;
}

static bool visit_bucket(struct dfa_explorer *explorer, const uint32_t *bucket,
                         void *context UNUSED) {
    for (uint32_t c = 0; c <= 0x80; c++)
        dfa_add_edge(explorer, c, c < 0x80 ? c : LAST_CHARACTER,
                     &(uint32_t){next_bucket(*bucket, c)});
    return true;
}

struct hashed_keys hashed_keys_of(struct draft *draft, struct dfa keys) {
    struct dfa dfa = dfa_combine(draft, keys, DFA_AND,
                                 dfa_explore(draft, &(uint32_t){0}, 1, visit_bucket, NULL));
    struct hashed_keys hashed = {dfa, draft_array(draft, dfa.n_states, sizeof(uint32_t)),
                                 draft_array(draft, dfa.n_states, sizeof(uint32_t))};
    /* Each state was found from one with a lower number. */
    for (size_t s = 0; s < dfa.n_states; s++) {
        hashed.reachable[s] = dfa.states[s].accepts ? 1u << hashed.bucket[s] : 0;
        for (size_t i = 0; i < dfa.states[s].edges.n; i++) {
            struct dfa_edge edge = dfa.states[s].edges.items[i];
            hashed.bucket[edge.target] = next_bucket(hashed.bucket[s], edge.first);
        }
    }
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t s = dfa.n_states; s-- > 0;) {
            uint32_t before = hashed.reachable[s];
            for (size_t i = 0; i < dfa.states[s].edges.n; i++)
                hashed.reachable[s] |= hashed.reachable[dfa.states[s].edges.items[i].target];
            has_grown |= hashed.reachable[s] != before;
            draft_spend(draft, dfa.states[s].edges.n);
        }
    }
    return hashed;
}

struct expr *hashed_key_expr(struct draft *draft, const struct hashed_keys *keys,
                             enum spelling spelling, struct expr *rest) {
    struct expr *rules = draft_array(draft, keys->dfa.n_states, sizeof *rules);
    expr_list ways = {0};
    for (size_t s = 0; s < keys->dfa.n_states; s++) {
        dfa_branch_list branches = dfa_branches(draft, &keys->dfa.states[s]);
        uint32_t own = 1u << keys->bucket[s];
        ways.n = 0;
        if (keys->dfa.states[s].accepts)
            LIST_PUSH(draft, ways, SEQUENCE(draft, expr_claim(draft, own, own), rest));
        for (size_t i = 0; i < branches.n; i++) {
            uint32_t target = branches.items[i].target;
            LIST_PUSH(draft, ways,
                      SEQUENCE(draft, expr_claim(draft, keys->reachable[target], 0),
                               expr_chars(draft, branches.items[i].chars, spelling),
                               &rules[target]));
        }
        rules[s] =
            (struct expr){EXPR_RULE, .body = expr_join(draft, EXPR_CHOICE, ways.items, ways.n)};
    }
    return rules;
}
