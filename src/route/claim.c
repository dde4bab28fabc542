#include "route/claim.h"

#include <string.h>

enum {
    MOST_IDLE_LINKS = 64,
    MOST_BACKLOG = 8 /* of a prefiller, over what the replica would have to compute */
};

struct offer {
    struct member *member;
    bool is_doubtful;
    double cost, overlap;
    size_t n_own, n_found; /* blocks that it has; with those that it can fetch */
    uint64_t last_turn;
};

static bool suits(const struct member *member, const struct wish *wish) {
    if (member->address.role != wish->role || !member_is_usable(member))
        return false;
    for (size_t i = 0; i < wish->n_shunned; i++)
        if (wish->shunned[i] == member->number)
            return false;
    const struct status *status = &member->status;
    if (wish->role == ROLE_PREFILLER)
        return status->store_credit > 0 && !status->is_shut &&
               strcmp(status->store_namespace, wish->store_namespace) == 0;
    /* One with several models compares the plan's identity itself. */
    return !wish->identity || status->is_on_demand || member->number == wish->planner ||
           strcmp(status->identity, wish->identity) == 0;
}

static struct offer ask(struct member *member, const struct wish *wish, size_t n_stored) {
    const struct cluster_options *options = &member->cluster->options;
    struct offer offer = {
        member, member->n_failures > 0 || member->status.is_shut || member->number == wish->suspect,
        .last_turn = member->last_turns[wish->demand != NULL]};
    if (!wish->demand) {
        offer.cost = (double)member->n_claims;
        return offer;
    }
    size_t n_own = offer.n_own = demand_overlap(wish->demand, &member->blocks);
    offer.n_found = member->status.store_credit > 0 ? max_size(n_own, n_stored) : n_own;
    offer.overlap = (double)n_own + member->status.store_credit * (double)(offer.n_found - n_own);
    offer.cost = policy_cost(options->policy, &member->load, wish->demand->n_blocks, offer.overlap,
                             options->cache_weight);
    return offer;
}

static bool is_better(const struct offer *a, const struct offer *b) {
    if (a->is_doubtful != b->is_doubtful)
        return b->is_doubtful;
    return a->cost != b->cost ? a->cost < b->cost : a->last_turn < b->last_turn;
}

static struct offer choose(struct cluster *cluster, const struct wish *wish) {
    size_t n_stored = wish->demand ? demand_overlap(wish->demand, &cluster->stored) : 0;
    struct offer best = {0};
    for (struct member *member = cluster->members; member; member = member->next) {
        if (!suits(member, wish))
            continue;
        struct offer offer = ask(member, wish, n_stored);
        best = !best.member || is_better(&offer, &best) ? offer : best;
    }
    return best;
}

/* The store may have forgotten what it was sent, and if not, the prefiller soon finds out. */
static bool gains_by_handoff(const struct offer *offer, const struct wish *wish) {
    const struct cluster *cluster = offer->member->cluster;
    const struct status *status = &offer->member->status;
    size_t n_full = 0;
    for (size_t i = 0; i < wish->demand->n_chains; i++)
        n_full += wish->demand->chains[i].n_hashes;
    size_t n_missing = n_full - offer->n_own;
    if (!wish->may_hand_off || !wish->demand->uses_cache || status->store_credit == 0 ||
        n_missing * status->block_tokens < max_size(1, cluster->options.prefill_tokens))
        return false;
    struct wish pairing = {ROLE_PREFILLER, .store_namespace = status->store_namespace};
    for (const struct member *member = cluster->members; member; member = member->next)
        if (suits(member, &pairing) &&
            member->load.pending <=
                MOST_BACKLOG * (offer->member->load.pending + (double)n_missing))
            return true;
    return false;
}

static void fade_recent(struct cluster *cluster, enum role role) {
    size_t n = 0;
    for (const struct member *member = cluster->members; member; member = member->next)
        n += member->address.role == role;
    for (struct member *member = cluster->members; member; member = member->next)
        if (member->address.role == role)
            member->load.recent *= 1 - 1.0 / (double)(RECENT_REQUESTS * n);
}

static void remember(struct member *member, const struct demand *demand) {
    demand_touch(demand, &member->blocks);
    if (member->status.store_credit > 0)
        demand_touch(demand, &member->cluster->stored);
}

static void charge(struct claim *claim, const struct offer *offer, const struct wish *wish) {
    struct member *member = offer->member;
    struct cluster *cluster = member->cluster;
    size_t n_blocks = wish->demand->n_blocks;
    claim->load = (struct load){1, ceil((double)n_blocks - offer->overlap), (double)n_blocks};
    if (gains_by_handoff(offer, wish)) {
        memcpy(claim->handoff_namespace, member->status.store_namespace, STATUS_HASH_BYTES);
        claim->load.pending = 0;
    }
    fade_recent(cluster, wish->role);
    member->load.n_requests++;
    member->load.pending += claim->load.pending;
    member->load.active += claim->load.active;
    member->load.recent += claim->load.active;
    member->n_dispatched++;
    member->n_dispatched_blocks += n_blocks;
    if (wish->role == ROLE_REPLICA) {
        cluster->tallies[TALLY_BLOCKS] += n_blocks;
        cluster->tallies[TALLY_EXPECTED_HITS] += offer->n_found;
    }
    remember(member, wish->demand);
}

bool claim_take(struct claim *claim, struct cluster *cluster, const struct wish *wish) {
    pthread_mutex_lock(&cluster->lock);
    struct offer best = choose(cluster, wish);
    struct member *member = best.member;
    if (member) {
        *claim = (struct claim){member, member->idle_links, member->n_outages,
                                .block_tokens = member->status.block_tokens,
                                .may_be_loading = member->status.is_on_demand};
        if (claim->link) {
            member->idle_links = claim->link->next;
            member->n_idle_links--;
        }
        member->n_claims++;
        member->last_turns[wish->demand != NULL] = ++cluster->n_turns;
        if (wish->demand)
            charge(claim, &best, wish);
    }
    pthread_mutex_unlock(&cluster->lock);
    if (member && !claim->link && !(claim->link = link_create()))
        claim_release(claim);
    return member && claim->member;
}

bool claim_is_shut_out(const struct claim *claim) {
    pthread_mutex_lock(&claim->member->cluster->lock);
    bool is_shut = claim->member->status.is_shut;
    pthread_mutex_unlock(&claim->member->cluster->lock);
    return is_shut;
}

size_t claim_count_peers(const struct claim *claim) {
    pthread_mutex_lock(&claim->member->cluster->lock);
    size_t n_claims = claim->member->n_claims;
    pthread_mutex_unlock(&claim->member->cluster->lock);
    return n_claims;
}

void claim_settle(struct claim *claim) {
    if (claim->load.pending == 0)
        return;
    pthread_mutex_lock(&claim->member->cluster->lock);
    claim->member->load.pending -= claim->load.pending;
    pthread_mutex_unlock(&claim->member->cluster->lock);
    claim->load.pending = 0;
}

void claim_refund(const struct claim *claim) {
    struct member *member = claim->member;
    pthread_mutex_lock(&member->cluster->lock);
    member->load.recent = fmax(0, member->load.recent - claim->load.active);
    pthread_mutex_unlock(&member->cluster->lock);
}

void claim_remember(const struct claim *claim, const struct demand *demand) {
    pthread_mutex_lock(&claim->member->cluster->lock);
    remember(claim->member, demand);
    pthread_mutex_unlock(&claim->member->cluster->lock);
}

void claim_blame(const struct claim *claim, const char *cause) {
    pthread_mutex_lock(&claim->member->cluster->lock);
    if (!claim_is_void(claim))
        member_set_health(claim->member, HEALTH_DOWN, cause);
    pthread_mutex_unlock(&claim->member->cluster->lock);
}

void claim_release(struct claim *claim) {
    struct member *member = claim->member;
    struct link *link = claim->link;
    if (!member)
        return;
    if (link)
        link_stop(link);
    struct cluster *cluster = member->cluster;
    pthread_mutex_lock(&cluster->lock);
    member->load.n_requests -= claim->load.n_requests;
    member->load.pending -= claim->load.pending;
    member->load.active -= claim->load.active;
    if (link && !claim_is_void(claim) && member->n_idle_links < MOST_IDLE_LINKS) {
        link->next = member->idle_links;
        member->idle_links = link;
        member->n_idle_links++;
        link = NULL;
    }
    member->n_claims--;
    pthread_mutex_unlock(&cluster->lock);
    link_destroy(link);
    *claim = (struct claim){0};
}
