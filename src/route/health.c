#include "route/health.h"

#include "base/clock.h"
#include "base/system.h"
#include "route/cluster.h"

#include <string.h>

enum {
    FAILURES_TO_LEAVE = 3,
    PASSES_TO_RETURN = 2,
    MOST_STATUS_BYTES = 64 << 10,
    STOP_CHECK_MILLISECONDS = 100
};

static const double least_timeout_seconds = 0.25;

static void see_status(struct member *member, const struct status *status) {
    bool has_restarted = strcmp(status->boot, member->status.boot) != 0;
    bool has_new_weights = strcmp(status->identity, member->status.identity) != 0;
    if (has_restarted || has_new_weights)
        block_set_reset(&member->blocks, status->n_cache_blocks);
    member->n_outages += has_restarted && member->health == HEALTH_UP;
    if (has_restarted || status->n_steps != member->status.n_steps || status->n_running == 0)
        member->last_step = clock_seconds();
    member->status = *status;
    if (clock_seconds() - member->last_step > member->cluster->options.stall_seconds)
        member_set_health(member, HEALTH_DOWN,
                          "its engine has not finished a step in --stall-timeout");
    else if (++member->n_passes >= PASSES_TO_RETURN || has_restarted)
        member_set_health(member, HEALTH_UP, NULL);
    if (has_restarted || has_new_weights)
        cluster_review(member->cluster);
}

static void see_reply(struct member *member, const struct link *link) {
    /* The router's own lack of memory says nothing of a member, but the start waits for a verdict.
     */
    if (link->result == CURLE_OUT_OF_MEMORY && member->health != HEALTH_UNKNOWN)
        return;
    bool is_answered = link->result == CURLE_OK || link->result == CURLE_WRITE_ERROR;
    bool is_outage = link->status >= HTTP_SERVER_ERROR && link->status != HTTP_UNAVAILABLE;
    struct status status;
    if (!is_answered || is_outage) {
        member->n_passes = 0;
        if (++member->n_failures >= FAILURES_TO_LEAVE || member->health == HEALTH_UNKNOWN ||
            link->result == CURLE_COULDNT_CONNECT)
            member_set_health(member, HEALTH_DOWN,
                              is_outage ? "a server error" : curl_easy_strerror(link->result));
        return;
    }
    member->n_failures = 0;
    if (link->status == HTTP_UNAVAILABLE)
        member_set_health(member, HEALTH_UNREADY, "it is loading or stopping");
    else if (link->status == HTTP_UNAUTHORIZED)
        member_set_health(member, HEALTH_MISCONFIGURED, "it wants another --replica-key");
    else if (link->status != HTTP_OK ||
             !status_parse(link->received.data, link->received.size, &status))
        member_set_health(member, HEALTH_MISCONFIGURED,
                          "it is no `isotile serve` of a fitting version");
    else
        see_status(member, &status);
}

/* It gives up the lock meanwhile. */
static void check(struct member *member, struct link *link) {
    struct cluster *cluster = member->cluster;
    link_start(link,
               &(struct link_request){member->address.url, STATUS_PATH, cluster->options.key,
                                      .timeout_seconds = fmax(least_timeout_seconds,
                                                              2 * cluster->options.health_seconds),
                                      .most_bytes = MOST_STATUS_BYTES});
    while (!link->is_done && !cluster->is_stopping) {
        pthread_mutex_unlock(&cluster->lock);
        link_wait(link, STOP_CHECK_MILLISECONDS);
        pthread_mutex_lock(&cluster->lock);
    }
    if (!cluster->is_stopping)
        see_reply(member, link);
    link_stop(link);
}

void *health_main(void *argument) {
    struct member *member = argument;
    struct cluster *cluster = member->cluster;
    struct link *link = NULL;
    system_name_thread("health");
    pthread_mutex_lock(&cluster->lock);
    while (!cluster->is_stopping && !(member->is_leaving && member->n_claims == 0)) {
        double next = clock_seconds() + cluster->options.health_seconds;
        bool is_first = member->health == HEALTH_UNKNOWN;
        if (link || (link = link_create()))
            check(member, link);
        else
            member_set_health(member, HEALTH_DOWN, "the router is out of memory or descriptors");
        if (is_first)
            pthread_cond_broadcast(&cluster->has_changed);
        while (!cluster->is_stopping &&
               system_wait_until(&cluster->has_changed, &cluster->lock, next))
            continue;
    }
    member->has_thread_ended = true;
    pthread_mutex_unlock(&cluster->lock);
    link_destroy(link);
    return NULL;
}
