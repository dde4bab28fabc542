/* cluster: the router's servers, and what it knows of their health, load and caches.
 *
 * All replicas must have one identity, which is that of the first that answers, in the order of the
 * configuration. It holds while any configured replica was last seen with it. Any thread may call
 * these functions. The fields are under the lock. */
#pragma once

#include "route/demand.h"
#include "route/link.h"
#include "route/policy.h"
#include "route/roster.h"
#include "serve/status.h"

#include <pthread.h>
#include <stdatomic.h>

/* It borrows the strings. */
struct cluster_options {
    enum policy policy;
    double cache_weight;
    const char *key;         /* for the servers; may be NULL */
    const char *fingerprint; /* that they must have; may be NULL */
    size_t prefill_tokens;   /* the least that is worth a prefiller */
    size_t most_attempts;
    double health_seconds, stall_seconds, resume_seconds, prefill_seconds;
    void (*log)(const char *line);
};

enum health {
    HEALTH_UNKNOWN,
    HEALTH_UP,
    HEALTH_UNREADY, /* it is loading or draining, and what it has begun goes on */
    HEALTH_DOWN,
    HEALTH_MISCONFIGURED
};

struct member {
    struct member *next;
    struct cluster *cluster;
    struct address address;
    uint64_t number;            /* no other has ever had it */
    _Atomic uint64_t n_outages; /* a call that sees this change gives up */
    pthread_t thread;           /* which checks its health */
    bool has_thread_ended;
    bool is_leaving; /* it is no longer configured, and goes with its last request */

    enum health health;
    isotile_error reason;        /* why it is not up */
    isotile_error refusal;       /* why it does not suit the cluster */
    size_t n_failures, n_passes; /* in a row */
    struct status status;        /* the last that it gave */
    double last_step;

    struct load load;
    struct block_set blocks;
    size_t n_claims;
    uint64_t last_turns[2], n_dispatched, n_dispatched_blocks; /* turns: for errands and for work */
    struct link *idle_links;
    size_t n_idle_links;
};

enum tally {
    TALLY_FAILOVERS,
    TALLY_LOST,
    TALLY_HANDOFFS,
    TALLY_HANDOFF_FALLBACKS,
    TALLY_BLOCKS,
    TALLY_EXPECTED_HITS,
    N_TALLIES
};

struct cluster {
    struct cluster_options options;
    struct demand_key key;
    _Atomic uint64_t tallies[N_TALLIES];
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    struct member *members;
    uint64_t n_joined, n_turns;
    struct status model; /* of the replica that gave the identity; zero until one has */
    struct block_set stored;
    uint64_t n_replies[N_HTTP_STATUSES];
    bool is_stopping;
};

/* Destroy it whether or not this succeeds, once no claim is left. */
isotile_status cluster_create(const struct cluster_options *options, struct cluster **cluster,
                              isotile_error *err);
void cluster_destroy(struct cluster *cluster);

/* Servers that are new to the roster join, and those that it lacks drain. The first call returns
 * once each has been checked. */
isotile_status cluster_configure(struct cluster *cluster, const struct roster *roster,
                                 isotile_error *err);

/* Frees the members that have left. Call it now and then. */
void cluster_sweep(struct cluster *cluster);

bool cluster_is_ready(struct cluster *cluster);

/* ---- With the lock ---- */

bool member_is_usable(const struct member *member);

/* "up", "draining", "refused" and so on, and the cause, which may be empty. */
const char *member_state(const struct member *member, const char **cause);

/* Logs a change. The cause may be NULL. */
void member_set_health(struct member *member, enum health health, const char *cause);

/* After a change of members or of their statuses: settles the identity, and who is refused. */
void cluster_review(struct cluster *cluster);
