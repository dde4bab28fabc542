/* isotile serve: the OpenAI API over HTTP, until a signal ends it. */
#include "base/clock.h"
#include "cli/cli_service.h"
#include "cli/print.h"
#include "serve/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* mpirun kills its ranks a second after it has signalled them. */
#define RANKS_DRAIN_SECONDS 0.3

static const char *api_key(const struct options *options) {
    const char *from_environment = getenv("ISOTILE_API_KEY");
    return options->api_key ? options->api_key : from_environment;
}

static void log_line(const char *line) {
    char when[32];
    struct tm now;
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    fprintf(stderr, "%s %s\n", when, line);
}

static void prepare_for_many_clients(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
#ifdef __GLIBC__
    /* Or else glibc, having seen a large body, keeps that much in the heap of every thread. */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
#endif
}

/* Returns at a signal, or when a rank has failed. */
static void wait_for_end(const sigset_t *signals, isotile_ranks *ranks) {
    if (!ranks)
        sigwait(signals, &(int){0});
    while (ranks && isotile_ranks_check(ranks, NULL) == ISOTILE_OK)
        if (sigtimedwait(signals, NULL, &(struct timespec){.tv_nsec = 50000000}) > 0)
            break;
}

/* Lets running replies finish, until the time is up or a second signal comes. */
static void drain(struct server *server, const sigset_t *signals, double seconds) {
    size_t n_left = server_drain(server);
    if (n_left > 0)
        print_note("Stopping: waiting up to %.10g s for %zu request%s. Signal again to stop now.",
                   seconds, n_left, n_left == 1 ? "" : "s");
    for (double end = clock_seconds() + seconds; server_drain(server) > 0 && clock_seconds() < end;)
        if (sigtimedwait(signals, NULL, &(struct timespec){.tv_nsec = 20000000}) > 0)
            break;
}

static isotile_status serve(const struct options *options, struct server **server,
                            struct cli_service *service, isotile_error *err) {
    struct server_options settings = {.host = options->host,
                                      .port = (uint16_t)options->port,
                                      .api_key = api_key(options),
                                      .origins = options->origins.items,
                                      .n_origins = options->origins.n_items,
                                      .max_queue = options->max_queue,
                                      .max_body_bytes = options->max_body_bytes,
                                      .idle_seconds = (unsigned)options->idle_seconds,
                                      .log = log_line};
    prepare_for_many_clients();

    /* The server's threads inherit the blocked signals. While the model loads, this one lets them
     * end the process. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    TRY(server_start(&settings, server, err));
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    TRY(cli_service_open(options, false, service, err));
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    const isotile_engine_info *info = &service->model.info;
    server_set_service(*server, &service->service);
    print_note("Serving %s at %s (context %" PRIu64 ", %" PRIu64 " streams, KV cache up to %s)",
               service->service.options.model_name, server_url(*server), info->context,
               info->max_streams, human_size(info->kv_bytes).text);
    isotile_ranks *ranks = options->engine.ranks;
    wait_for_end(&signals, ranks);
    drain(*server, &signals, ranks ? RANKS_DRAIN_SECONDS : (double)options->drain_seconds);
    return isotile_ranks_check(ranks, err);
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct server *server = NULL;
    struct cli_service service = {0};
    isotile_status status = serve(options, &server, &service, err);
    server_stop(server);
    cli_service_close(&service);
    return status;
}

/* An empty key is most often a variable that was not set, and must not leave the server open. */
static isotile_status check(const struct options *options, isotile_error *err) {
    const char *key = api_key(options);
    if (key && (!key[0] || key[strcspn(key, " \t\r\n")]))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is empty or has white space; give a key, or none",
                         options->api_key ? "--api-key" : "ISOTILE_API_KEY");
    for (size_t i = 0; i < options->origins.n_items; i++) {
        const char *origin = options->origins.items[i];
        if (strcmp(origin, "*") != 0 && !strstr(origin, "://"))
            return error_set(
                err, ISOTILE_ERR_INVALID,
                "--cors-origin takes * or an origin such as https://example.org, not \"%s\"",
                origin);
    }
    return ISOTILE_OK;
}

const struct command serve_command = {
    .name = "serve",
    .operands = "MODEL",
    .summary = "serve the OpenAI API and a chat page",
    .details = "Serves /v1/chat/completions, /v1/completions, /v1/models, /tokenize, /detokenize,\n"
               "/health and /metrics, and a chat page at /. A seeded request gets the same reply\n"
               "under any load. The sampling flags set the defaults of requests.\n",
    .examples = "  isotile serve " EXAMPLE_MODEL "\n"
                "  ISOTILE_API_KEY=secret isotile serve ./model.gguf --host 0.0.0.0 --port 8080\n",
    .groups = FLAGS_SERVE | FLAGS_SERVICE | FLAGS_TEMPLATE | FLAGS_HELP | FLAGS_SAMPLING |
              FLAGS_ENGINE | FLAGS_RANKS,
    .check = check,
    .run = run,
};
