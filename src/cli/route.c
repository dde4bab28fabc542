/* isotile route: the OpenAI API in front of replicas, until a signal ends it. */
#include "base/file.h"
#include "cli/cli_server.h"
#include "cli/print.h"
#include "route/cluster.h"
#include "route/router_site.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const double watch_seconds = 0.2;

/* The file of replicas. A new content counts once it has been read twice, since a program that
 * rewrites the file first empties it. */
struct watched_file {
    struct buf applied, seen;
    bool has_complained;
};

static const char *replica_key(const struct options *options) {
    const char *key = options->replica_key ? options->replica_key : getenv("ISOTILE_REPLICA_KEY");
    return key ? key : cli_server_key(options);
}

static isotile_status list_flags(const struct options *options, struct roster *roster,
                                 isotile_error *err) {
    const struct text_list *lists[] = {
        [ROLE_REPLICA] = &options->replicas, [ROLE_PREFILLER] = &options->prefillers};
    for (enum role role = 0; role < COUNT_OF(lists); role++)
        for (size_t i = 0; i < lists[role]->n_items; i++)
            TRY(roster_add(roster, role, lists[role]->items[i], strlen(lists[role]->items[i]),
                           err));
    return ISOTILE_OK;
}

static isotile_status configure(struct cluster *cluster, const struct options *options,
                                const struct buf *lines, isotile_error *err) {
    struct roster roster = {0};
    isotile_status status = list_flags(options, &roster, err);
    if (status == ISOTILE_OK)
        status = roster_add_lines(&roster, lines->data, lines->size, options->replicas_path, err);
    if (status == ISOTILE_OK && !roster_has(&roster, ROLE_REPLICA))
        cli_server_log("--replicas names no replica; requests get a 503 until it does");
    if (status == ISOTILE_OK)
        status = cluster_configure(cluster, &roster, err);
    roster_free(&roster);
    return status;
}

static bool is_equal(const struct buf *a, const struct buf *b) {
    return a->size == b->size && (a->size == 0 || memcmp(a->data, b->data, a->size) == 0);
}

static isotile_status reload(struct cluster *cluster, const struct options *options,
                             struct watched_file *file, isotile_error *err) {
    struct buf now = {0};
    isotile_status status = file_read_text(options->replicas_path, &now, err);
    bool is_steady = is_equal(&now, &file->seen);
    file->has_complained &= is_steady;
    buf_free(&file->seen);
    file->seen = now;
    if (status != ISOTILE_OK || !is_steady || is_equal(&now, &file->applied))
        return status;
    TRY(configure(cluster, options, &now, err));
    buf_truncate(&file->applied, 0);
    buf_append(&file->applied, now.data, now.size);
    return ISOTILE_OK;
}

/* A pipe can be read only once. */
static void watch(struct cluster *cluster, const struct options *options,
                  struct watched_file *file) {
    bool can_change = options->replicas_path && path_is_file(options->replicas_path);
    while (cli_server_rest(watch_seconds)) {
        isotile_error err;
        if (can_change && reload(cluster, options, file, &err) != ISOTILE_OK &&
            !file->has_complained) {
            error_prefix(&err, "keeping the replicas as they are");
            cli_server_log(err.message);
            file->has_complained = true;
        }
        cluster_sweep(cluster);
    }
}

static isotile_status route(const struct options *options, struct server **server,
                            struct cluster **cluster, struct watched_file *file,
                            isotile_error *err) {
    struct cluster_options settings = {
        .policy = strcmp(options->policy, "round-robin") == 0    ? POLICY_ROUND_ROBIN
                  : strcmp(options->policy, "least-loaded") == 0 ? POLICY_LEAST_LOADED
                                                                 : POLICY_CACHE_AWARE,
        .cache_weight = options->cache_weight,
        .key = replica_key(options),
        .fingerprint = options->fingerprint,
        .prefill_tokens = options->prefill_threshold,
        .most_attempts = options->max_attempts,
        .health_seconds = options->health_seconds,
        .stall_seconds = options->stall_seconds,
        .resume_seconds = options->resume_seconds,
        .prefill_seconds = options->prefill_seconds,
        .log = cli_server_log};
    if (options->replicas_path) {
        TRY(file_read_text(input_path(options->replicas_path), &file->applied, err));
        signal(SIGHUP, SIG_IGN); /* which people send to have a file read again */
    }
    TRY(cluster_create(&settings, cluster, err));
    TRY(cli_server_start(options, &router_site, server, err));
    TRY(configure(*cluster, options, &file->applied, err));
    cli_server_open(*server, *cluster);
    print_note("Serving %s routes at %s (see /replicas)", options->policy, server_url(*server));
    watch(*cluster, options, file);
    cli_server_drain(*server, (double)options->drain_seconds);
    return ISOTILE_OK;
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct server *server = NULL;
    struct cluster *cluster = NULL;
    struct watched_file file = {0};
    isotile_status status = route(options, &server, &cluster, &file, err);
    server_stop(server);
    cluster_destroy(cluster);
    buf_free(&file.applied);
    buf_free(&file.seen);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    TRY(cli_server_check(options, err));
    TRY(cli_server_check_key(replica_key(options),
                             options->replica_key ? "--replica-key" : "ISOTILE_REPLICA_KEY", err));
    if (options->replicas.n_items == 0 && !options->replicas_path)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "route needs a --replica URL, or --replicas FILE");
    struct roster roster = {0};
    isotile_status status = list_flags(options, &roster, err);
    roster_free(&roster);
    return status;
}

const struct command route_command = {
    .name = "route",
    .operands = "",
    .summary = "serve the OpenAI API from several replicas",
    .details =
        "Sends each request to the `isotile serve` that suits it best. If that one fails,\n"
        "another goes on with the same tokens, even in the middle of a stream. With a\n"
        "prefiller and a common --kv-store, long prompts are computed apart from decoding.\n",
    .examples = "  isotile route --replica http://10.0.0.1:8000 --replica http://10.0.0.2:8000\n"
                "  isotile route --replicas replicas.txt --host 0.0.0.0\n",
    .groups = FLAGS_ROUTE | FLAGS_LISTEN | FLAGS_HELP,
    .check = check,
    .run = run,
};
