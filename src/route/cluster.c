#include "route/cluster.h"

#include "base/system.h"
#include "route/health.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    STORED_BLOCKS = 1 << 20
};

/* ---- States ---- */

bool member_is_usable(const struct member *member) {
    return member->health == HEALTH_UP && !member->refusal.status && !member->is_leaving &&
           member->cluster->model.identity[0];
}

const char *member_state(const struct member *member, const char **cause) {
    static const char *const names[] = {"unknown", "up", "unready", "down", "refused"};
    bool is_refused = member->health == HEALTH_UP && member->refusal.status;
    *cause = member->is_leaving ? ""
             : is_refused       ? member->refusal.message
                                : member->reason.message;
    return member->is_leaving ? "draining" : is_refused ? "refused" : names[member->health];
}

static void announce(const struct member *member, const char *state, const char *cause) {
    isotile_error line; /* cleans what a server has said */
    error_write(&line, ISOTILE_OK, "%s %s is %s%s%s", role_name(member->address.role),
                member->address.url, state, cause[0] ? ": " : "", cause);
    member->cluster->options.log(line.message);
}

static void announce_state(const struct member *member) {
    const char *cause, *state = member_state(member, &cause);
    announce(member, state, cause);
}

void member_set_health(struct member *member, enum health health, const char *cause) {
    if (member->health == health)
        return;
    member->health = health;
    member->n_passes = 0;
    member->n_outages += health == HEALTH_DOWN;
    error_write(&member->reason, ISOTILE_OK, "%s", cause ? cause : "");
    cluster_review(member->cluster);
    if (!member->is_leaving && !(health == HEALTH_UP && member->refusal.status))
        announce_state(member);
}

/* ---- The identity ---- */

static isotile_status compare(const char *what, const char *own, const char *wanted,
                              const char *advice, isotile_error *err) {
    if (strcmp(own, wanted) == 0)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID, "its %s is %s, and the cluster's is %s; %s", what,
                     own, wanted, advice);
}

static isotile_status check_member(const struct member *member, isotile_error *err) {
    const struct cluster *cluster = member->cluster;
    const struct status *own = &member->status, *model = &cluster->model;
    const char *fingerprint = cluster->options.fingerprint ? cluster->options.fingerprint
                              : model->identity[0]         ? model->fingerprint
                                                           : own->fingerprint;
    TRY(compare("fingerprint", own->fingerprint, fingerprint,
                "give all the same model, --weights, --kv-type, template and kind of device", err));
    if (member->address.role == ROLE_PREFILLER && !own->store_namespace[0])
        return error_set(err, ISOTILE_ERR_INVALID, "a prefiller needs the replicas' --kv-store");
    if (member->address.role == ROLE_PREFILLER && model->store_namespace[0])
        return compare("store's namespace", own->store_namespace, model->store_namespace,
                       "give all the same --context", err);
    if (member->address.role == ROLE_PREFILLER || !model->identity[0])
        return ISOTILE_OK;
    TRY(compare("model's name", own->model, model->model, "give all the same --served-model-name",
                err));
    if (own->context != model->context)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "its context is %" PRIu64 ", and the cluster's is %" PRIu64
                         "; give all the same --context",
                         own->context, model->context);
    if (own->is_on_demand && strcmp(own->identity, model->identity) != 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "its models or flags differ from the cluster's; give all the same");
    if (strcmp(own->identity, model->identity) != 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "its defaults for requests differ; give all the same sampling flags");
    return ISOTILE_OK;
}

static bool is_configured_replica(const struct member *member) {
    return member->address.role == ROLE_REPLICA && !member->is_leaving;
}

static void settle_identity(struct cluster *cluster) {
    for (const struct member *member = cluster->members; member; member = member->next)
        if (is_configured_replica(member) && cluster->model.identity[0] &&
            strcmp(member->status.identity, cluster->model.identity) == 0)
            return;
    cluster->model = (struct status){0};
    for (const struct member *member = cluster->members; member; member = member->next) {
        if (!is_configured_replica(member))
            continue;
        if (member->health == HEALTH_UNKNOWN)
            return; /* its word comes first */
        if (member->health == HEALTH_UP && check_member(member, NULL) == ISOTILE_OK) {
            cluster->model = member->status;
            block_set_reset(&cluster->stored, STORED_BLOCKS);
            return;
        }
    }
}

void cluster_review(struct cluster *cluster) {
    settle_identity(cluster);
    for (struct member *member = cluster->members; member; member = member->next) {
        if (member->health != HEALTH_UP || member->is_leaving) {
            member->refusal = (isotile_error){0};
            continue;
        }
        isotile_error refusal = {0};
        check_member(member, &refusal);
        bool is_news = strcmp(refusal.message, member->refusal.message) != 0;
        member->refusal = refusal;
        if (is_news)
            announce_state(member);
    }
}

bool cluster_is_ready(struct cluster *cluster) {
    bool is_ready = false;
    pthread_mutex_lock(&cluster->lock);
    for (const struct member *member = cluster->members; member; member = member->next)
        is_ready |= member->address.role == ROLE_REPLICA && member_is_usable(member);
    pthread_mutex_unlock(&cluster->lock);
    return is_ready;
}

/* ---- Members ---- */

static bool is_same(const struct address *a, const struct address *b) {
    return a->role == b->role && strcmp(a->url, b->url) == 0;
}

static isotile_status join(struct cluster *cluster, const struct address *address,
                           isotile_error *err) {
    struct member **link = &cluster->members;
    for (; *link; link = &(*link)->next)
        if (!(*link)->is_leaving && is_same(&(*link)->address, address))
            return ISOTILE_OK;
    struct member *member = calloc(1, sizeof *member);
    if (!member)
        return error_no_memory(err);
    *member = (struct member){NULL, cluster, *address, ++cluster->n_joined};
    isotile_status status = system_start_thread(&member->thread, health_main, member, err);
    if (status == ISOTILE_OK)
        *link = member;
    else
        free(member);
    return status;
}

static bool is_checked(const struct cluster *cluster) {
    for (const struct member *member = cluster->members; member; member = member->next)
        if (member->health == HEALTH_UNKNOWN)
            return false;
    return true;
}

isotile_status cluster_configure(struct cluster *cluster, const struct roster *roster,
                                 isotile_error *err) {
    pthread_mutex_lock(&cluster->lock);
    bool is_first = cluster->n_joined == 0;
    for (struct member *member = cluster->members; member; member = member->next) {
        bool is_listed = member->is_leaving;
        for (size_t i = 0; i < roster->n_addresses; i++)
            is_listed |= is_same(&member->address, &roster->addresses[i]);
        member->is_leaving |= !is_listed;
        if (!is_listed)
            announce_state(member);
    }
    isotile_status status = ISOTILE_OK;
    for (size_t i = 0; status == ISOTILE_OK && i < roster->n_addresses; i++)
        status = join(cluster, &roster->addresses[i], err);
    cluster_review(cluster);
    while (is_first && !is_checked(cluster))
        pthread_cond_wait(&cluster->has_changed, &cluster->lock);
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

static void destroy_member(struct member *member) {
    pthread_join(member->thread, NULL);
    for (struct link *link; (link = member->idle_links); link_destroy(link))
        member->idle_links = link->next;
    block_set_free(&member->blocks);
    free(member);
}

void cluster_sweep(struct cluster *cluster) {
    pthread_mutex_lock(&cluster->lock);
    for (struct member **link = &cluster->members, *member; (member = *link);) {
        if (!member->has_thread_ended) {
            link = &member->next;
            continue;
        }
        *link = member->next;
        announce(member, "gone", "");
        destroy_member(member);
    }
    pthread_mutex_unlock(&cluster->lock);
}

isotile_status cluster_create(const struct cluster_options *options, struct cluster **out,
                              isotile_error *err) {
    struct cluster *cluster = *out = calloc(1, sizeof *cluster);
    if (!cluster)
        return error_no_memory(err);
    cluster->options = *options;
    randombytes_buf(&cluster->key, sizeof cluster->key);
    pthread_mutex_init(&cluster->lock, NULL);
    system_init_condition(&cluster->has_changed);
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return error_set(err, ISOTILE_ERR_NETWORK, "libcurl cannot start: %s",
                         curl_easy_strerror(code));
    return ISOTILE_OK;
}

void cluster_destroy(struct cluster *cluster) {
    if (!cluster)
        return;
    pthread_mutex_lock(&cluster->lock);
    cluster->is_stopping = true;
    pthread_cond_broadcast(&cluster->has_changed);
    pthread_mutex_unlock(&cluster->lock);
    for (struct member *member = cluster->members, *next; member; member = next) {
        next = member->next;
        destroy_member(member);
    }
    block_set_free(&cluster->stored);
    pthread_cond_destroy(&cluster->has_changed);
    pthread_mutex_destroy(&cluster->lock);
    free(cluster);
}
