/* claim: one call's hold on a member, which the policy has chosen. Its load is charged at once, so
 * that a burst spreads. Any thread may call these functions, for a claim of its own. */
#pragma once

#include "route/cluster.h"

struct wish {
    enum role role;
    const struct demand *demand; /* NULL for an errand that computes nothing */
    const char *identity;        /* that a replica must have; may be NULL */
    const char *store_namespace; /* that a prefiller must have */
    const uint64_t *shunned;     /* the numbers of members that it may not get */
    size_t n_shunned;
    uint64_t suspect; /* the number of one to avoid, if there is another */
    uint64_t planner; /* that of one which has the identity, even if it has not said so yet */
    bool may_hand_off;
};

/* A zeroed struct is none. */
struct claim {
    struct member *member;
    struct link *link;
    uint64_t n_outages;
    struct load load; /* that it has charged */
    size_t block_tokens;
    bool may_be_loading;                       /* its member may first have to load the model */
    char handoff_namespace[STATUS_HASH_BYTES]; /* empty unless a prefiller should go first */
};

/* Returns false if no member suits. */
bool claim_take(struct claim *claim, struct cluster *cluster, const struct wish *wish);

/* Whether its member has gone down since. */
static inline bool claim_is_void(const struct claim *claim) {
    return claim->member->n_outages != claim->n_outages;
}

/* Whether its member keeps new requests waiting, for a pause or an update. */
bool claim_is_shut_out(const struct claim *claim);

/* How many claims its member has now. */
size_t claim_count_peers(const struct claim *claim);

/* Its prompts have been computed. */
void claim_settle(struct claim *claim);

/* Its member has not taken the work on. */
void claim_refund(const struct claim *claim);

/* Its member now also has these blocks. */
void claim_remember(const struct claim *claim, const struct demand *demand);

/* Its member could not be reached, and gets nothing more until its health is checked. */
void claim_blame(const struct claim *claim, const char *cause);

/* Hangs up on a call that is not done. Accepts a zeroed struct, and leaves one. */
void claim_release(struct claim *claim);
