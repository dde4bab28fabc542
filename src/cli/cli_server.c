#include "cli/cli_server.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/saved_text.h"
#include "base/system.h"
#include "cli/print.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* An empty key is most often a variable that was not set, and must not leave the server open. */
isotile_status cli_server_check_key(const char *key, const char *name, isotile_error *err) {
    TRY(saved_text_check_secret(key, name, err));
    if (key && (!key[0] || key[strcspn(key, " \t")]))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is empty or has white space; give a key, or none", name);
    return ISOTILE_OK;
}

isotile_status cli_server_check(const struct options *options, isotile_error *err) {
    TRY(cli_server_check_key(cli_server_key(options),
                             options->api_key ? "--api-key" : "ISOTILE_API_KEY", err));
    for (size_t i = 0; i < options->weights_folders.n_items; i++) {
        if (!cli_server_key(options))
            return error_set(err, ISOTILE_ERR_INVALID, "--weights-folder needs --api-key");
        if (!path_is_folder(options->weights_folders.items[i]))
            return error_set(err, ISOTILE_ERR_INVALID, "--weights-folder %s is no folder",
                             options->weights_folders.items[i]);
    }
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

const char *cli_server_key(const struct options *options) {
    const char *from_environment = getenv("ISOTILE_API_KEY");
    return options->api_key ? options->api_key : from_environment;
}

void cli_server_log(const char *line) {
    char when[32];
    struct tm now;
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    fprintf(stderr, "%s %s\n", when, line);
}

static void prepare_for_many_clients(void) {
    system_raise_file_limit();
#ifdef __GLIBC__
    /* Or else glibc, having seen a large body, keeps that much in the heap of every thread. */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
#endif
}

static sigset_t ending_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

/* The server's threads inherit the blocked signals. */
isotile_status cli_server_start(const struct options *options, const struct site *site,
                                struct server **server, isotile_error *err) {
    struct server_options settings = {
        .site = site,
        .host = options->host,
        .port = (uint16_t)options->port,
        .api_key = cli_server_key(options),
        .origins = options->origins.items,
        .n_origins = options->origins.n_items,
        .weights_folders = {options->weights_folders.items, options->weights_folders.n_items},
        .max_queue = options->max_queue,
        .max_body_bytes = options->max_body_bytes,
        .idle_seconds = (unsigned)options->idle_seconds,
        .log = cli_server_log};
    prepare_for_many_clients();
    sigset_t signals = ending_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    isotile_status status = server_start(&settings, server, err);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    return status;
}

void cli_server_open(struct server *server, void *subject) {
    sigset_t signals = ending_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    server_set_subject(server, subject);
}

bool cli_server_rest(double seconds) {
    sigset_t signals = ending_signals();
    return !system_take_signal(&signals, seconds);
}

void cli_server_drain(struct server *server, double seconds) {
    size_t n_left = server_drain(server);
    if (n_left > 0)
        print_note("Stopping: waiting up to %.10g s for %zu request%s. Signal again to stop now.",
                   seconds, n_left, n_left == 1 ? "" : "s");
    for (double end = clock_seconds() + seconds; server_drain(server) > 0 && clock_seconds() < end;)
        if (!cli_server_rest(0.02))
            break;
}
