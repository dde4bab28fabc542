#include "route/report.h"

#include "base/json_out.h"
#include "serve/prometheus.h"

#include <string.h>

#define PREFIX "isotile_router_"

static const char *text_or_null(const char *text) {
    return text[0] ? text : NULL;
}

void report_members(struct cluster *cluster, struct buf *out) {
    pthread_mutex_lock(&cluster->lock);
    buf_putc(out, '{');
    json_out_string(out, "model", text_or_null(cluster->model.model));
    json_out_string(out, "fingerprint", text_or_null(cluster->model.fingerprint));
    json_out_begin(out, "replicas", '[');
    for (const struct member *member = cluster->members; member; member = member->next) {
        const char *cause, *state = member_state(member, &cause);
        json_out_begin(out, NULL, '{');
        json_out_string(out, "url", member->address.url);
        json_out_string(out, "role", role_name(member->address.role));
        json_out_string(out, "state", state);
        json_out_string(out, "cause", text_or_null(cause));
        json_out_string(out, "fingerprint", text_or_null(member->status.fingerprint));
        json_out_raw(out, "store", member->status.store_credit > 0 ? "true" : "false");
        json_out_count(out, "running", member->load.n_requests);
        json_out_count(out, "requests", member->n_dispatched);
        json_out_count(out, "blocks", member->n_dispatched_blocks);
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
    pthread_mutex_unlock(&cluster->lock);
}

/* An address that has left and joined again has one series. */
static bool is_superseded(const struct member *member) {
    for (const struct member *other = member->next; other; other = other->next)
        if (strcmp(other->address.url, member->address.url) == 0)
            return true;
    return false;
}

static void write_members(struct prometheus *page, const struct cluster *cluster) {
    static const char *const series[][2] = {
        {"replica_up", "Whether a server gets new requests."},
        {"replica_running", "Requests that a server has from this router."},
        {"replica_requests_total", "Requests sent to a server."},
        {"replica_blocks_total", "Blocks of their prompts."},
    };
    for (size_t i = 0; i < COUNT_OF(series); i++) {
        prometheus_head(page, PREFIX, series[i][0], series[i][1]);
        for (const struct member *member = cluster->members; member; member = member->next) {
            const uint64_t values[COUNT_OF(series)] = {
                member_is_usable(member), member->load.n_requests, member->n_dispatched,
                member->n_dispatched_blocks};
            if (!is_superseded(member))
                prometheus_sample(page, PREFIX, series[i][0], "", "replica", member->address.url,
                                  (double)values[i]);
        }
    }
}

void report_metrics(struct cluster *cluster, struct buf *out) {
    static const char *const tallies[N_TALLIES][2] = {
        [TALLY_FAILOVERS] = {"failovers_total",
                             "Times that a request was sent to a further replica."},
        [TALLY_LOST] = {"lost_requests_total", "Requests that were sent to one and still failed."},
        [TALLY_HANDOFFS] = {"handoffs_total", "Prompts that a replica has had from a prefiller."},
        [TALLY_HANDOFF_FALLBACKS] = {"handoff_fallbacks_total", "Prompts for which that failed."},
        [TALLY_BLOCKS] = {"blocks_total", "Blocks of the prompts that were sent to replicas."},
        [TALLY_EXPECTED_HITS] = {"expected_hits_total",
                                 "Of those, the ones believed to be cached."},
    };
    struct prometheus page;
    pthread_mutex_lock(&cluster->lock);
    prometheus_begin(&page, cluster->model.model, out);
    if (!out->failed) {
        for (enum tally i = 0; i < N_TALLIES; i++)
            prometheus_single(&page, PREFIX, tallies[i][0], tallies[i][1],
                              (double)cluster->tallies[i]);
        write_members(&page, cluster);
        prometheus_replies(&page, cluster->n_replies);
    }
    pthread_mutex_unlock(&cluster->lock);
    prometheus_end(&page);
}
