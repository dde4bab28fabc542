/* policy: what it costs to send a request to a server. The cheapest gets it, and of equals the one
 * that has waited longest. */
#pragma once

#include "base/util.h"

#include <math.h>

enum policy {
    POLICY_CACHE_AWARE,
    POLICY_LEAST_LOADED,
    POLICY_ROUND_ROBIN
};

/* What the router has sent to a server. All but the first are in blocks. */
struct load {
    size_t n_requests;
    double pending; /* to be computed before first tokens */
    double active;  /* of the requests that have not ended */
    double recent;  /* a fading sum over the last requests, ended or not */
};

enum {
    RECENT_REQUESTS = 64 /* for each server, over which `recent` fades */
};

/* With a weight of 1 and no recent load, the cache-aware cost is that of NVIDIA's Dynamo. A larger
 * weight says that computing a block again is worse than waiting behind one. The recent load
 * spreads requests that come one by one, which would else all go to the first server with their
 * system prompt. */
static inline double policy_cost(enum policy policy, const struct load *load, size_t n_blocks,
                                 double overlap, double cache_weight) {
    if (policy != POLICY_CACHE_AWARE)
        return policy == POLICY_LEAST_LOADED ? (double)load->n_requests : 0;
    return cache_weight * fmax((double)n_blocks - overlap, 0) + load->pending + load->active +
           (double)n_blocks + load->recent / 4;
}
