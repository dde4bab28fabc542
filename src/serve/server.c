/* libmicrohttpd's callbacks: the life of the server, and of each exchange up to its route. */
#include "base/clock.h"
#include "base/system.h"
#include "serve/admit.h"
#include "serve/listener.h"
#include "serve/relay.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 8192,
    SPARE_DESCRIPTORS = 64,
    HEADER_BYTES = 128 << 10, /* a connection's buffer, of which the headers may take about half */
    BODIES_IN_MEMORY = 16,    /* of the largest size */
    REPLIES_BYTES = 4 << 20,
    SMALL_BODY_BYTES = 64 << 10, /* these are let in however many large ones are on their way */
    SLOWEST_BODY_BYTES = 8 << 10 /* a second, once the idle time has passed */
};

static const double linger_seconds = 5, farewell_seconds = 1;

/* ---- Reading a request ---- */

static void refuse_size(struct exchange *exchange) {
    if (exchange_takes_weights(exchange))
        (void)fault_set(&exchange->fault, HTTP_TOO_LARGE, NULL, "request_too_large",
                        "the weights are larger than %s, which is half of the free memory; send "
                        "them in parts, or as a folder",
                        human_size(exchange->most_body_bytes).text);
    else
        (void)fault_set(
            &exchange->fault, HTTP_TOO_LARGE, NULL, "request_too_large",
            "the request's body is larger than %s; send less at once, or raise the server's "
            "--max-body",
            human_size(exchange->server->options.max_body_bytes).text);
}

/* A router's envelope has four bytes for each token of the prompts and of the replies so far. */
static size_t body_limit(const struct exchange *exchange) {
    const struct server_options *options = &exchange->server->options;
    const char *relay =
        options->site->takes_relays ? exchange_header(exchange, RELAY_HEADER) : NULL;
    size_t most = min_size(options->max_body_bytes, SIZE_MAX / 8);
    if (exchange_takes_weights(exchange) && !exchange->fault.status)
        return system_available_memory() / 2;
    return most + min_size(relay ? relay_envelope_bytes(relay) : 0, 4 * most + REPLIES_BYTES);
}

static struct exchange *begin_exchange(struct server *server, struct MHD_Connection *connection,
                                       const char *method, const char *path) {
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){server,           connection,   server->subject,
                                  .method = method, .path = path, .started = clock_seconds()};
    system_name_thread("http");
    char address[ADDRESS_BYTES];
    listener_name_address(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
        address, sizeof address);
    snprintf(exchange->log_head, sizeof exchange->log_head, "%s %.20s %.120s", address, method,
             path);
    /* Before the check for draining, so that one of the two sees the other. */
    server->n_exchanges++;
    admit(exchange);

    const char *length = exchange_header(exchange, "Content-Length");
    exchange->most_body_bytes = body_limit(exchange);
    exchange->has_unread_body = length && strtoull(length, NULL, 10) > exchange->most_body_bytes;
    if (exchange->has_unread_body && !exchange->fault.status)
        refuse_size(exchange);
    return exchange;
}

/* Returns false if the client is too slow to wait for. */
static bool take_body(struct exchange *exchange, const char *bytes, size_t n_bytes) {
    struct server *server = exchange->server;
    struct buf *body = &exchange->body;
    size_t most = server->options.max_body_bytes, size = body->size + n_bytes;
    if (!exchange->fault.status && size > exchange->most_body_bytes)
        refuse_size(exchange);
    bool is_counted = !exchange_takes_weights(exchange);
    if (!exchange->fault.status && is_counted && size > SMALL_BODY_BYTES &&
        server->n_body_bytes / BODIES_IN_MEMORY > most)
        (void)fault_set(&exchange->fault, HTTP_TOO_MANY_REQUESTS, NULL, "queue_full",
                        "too many large requests are arriving at once; try again later");
    if (!exchange->fault.status) {
        buf_append(body, bytes, n_bytes);
        if (body->failed)
            (void)fault_no_memory(&exchange->fault);
        else if (is_counted)
            server->n_body_bytes += n_bytes;
    }
    if (exchange->fault.status)
        exchange_drop_body(exchange);
    return clock_seconds() - exchange->started <
           server->options.idle_seconds + (double)body->size / SLOWEST_BODY_BYTES;
}

/* Called once for the headers, once for each piece of the body, and once more. */
static enum MHD_Result handle(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version UNUSED, const char *bytes,
                              size_t *n_bytes, void **state) {
    struct exchange *exchange = *state;
    if (!exchange) {
        exchange = *state = begin_exchange(server, connection, method, path);
        if (!exchange)
            return MHD_queue_response(connection, HTTP_UNAVAILABLE,
                                      ((struct server *)server)->starved);
        return exchange->has_unread_body ? exchange_send_fault(exchange) : MHD_YES;
    }
    if (*n_bytes > 0) {
        bool goes_on = take_body(exchange, bytes, *n_bytes);
        *n_bytes = 0;
        return goes_on ? MHD_YES : MHD_NO;
    }
    return exchange->fault.status ? exchange_send_fault(exchange)
                                  : exchange->route->answer(exchange);
}

/* ---- Ending an exchange ---- */

/* Closing a socket with unread data resets it, and a client that is still sending would then never
 * see our reply. */
static void linger(const struct exchange *exchange) {
    struct pollfd events[] = {{exchange_socket(exchange), POLLIN},
                              {exchange->server->alarm.fd, POLLIN}};
    char bytes[1 << 16];
    for (double end = clock_seconds() + linger_seconds; clock_seconds() < end;)
        if (poll(events, COUNT_OF(events), 1000) <= 0 || events[1].revents ||
            read(events[0].fd, bytes, sizeof bytes) <= 0)
            break;
}

static void log_exchange(const struct exchange *exchange, enum http_status status,
                         const char *note) {
    /* The message of a client's error may quote its prompt, so only ours are logged. */
    const struct fault *fault = &exchange->fault;
    const char *cause = status >= HTTP_SERVER_ERROR ? fault->err.message
                        : fault->code               ? fault->code
                                                    : "";
    isotile_error line; /* cleans what the client chose */
    error_write(&line, ISOTILE_OK, "%s %d %.3fs%s%s%s%s%s", exchange->log_head, (int)status,
                clock_seconds() - exchange->started, note,
                exchange->ignored.size ? " ignored=" : "",
                exchange->ignored.size ? exchange->ignored.data : "", cause[0] ? " " : "", cause);
    exchange->server->options.log(line.message);
}

static void end_exchange(void *context, struct MHD_Connection *connection UNUSED, void **state,
                         enum MHD_RequestTerminationCode ending) {
    struct server *server = context;
    struct exchange *exchange = *state;
    if (!exchange)
        return;
    enum http_status status = exchange->fault.status ? exchange->fault.status
                              : ending == MHD_REQUEST_TERMINATED_COMPLETED_OK ? exchange->status
                                                                              : HTTP_CLIENT_LEFT;
    bool is_quiet = exchange->is_quiet && status == HTTP_OK;
    struct buf note = {0};
    if (exchange->subject)
        server->options.site->finish(exchange, status, is_quiet ? NULL : &note);
    if (!is_quiet)
        log_exchange(exchange, status, note.size ? note.data : exchange->note);
    buf_free(&note);
    server->n_exchanges--;
    if (exchange->has_unread_body)
        linger(exchange);
    exchange_drop_body(exchange);
    buf_free(&exchange->out);
    buf_free(&exchange->ignored);
    buf_free(&exchange->url_model);
    free(exchange);
    *state = NULL;
}

/* ---- The server ---- */

static unsigned connection_limit(const struct site *site) {
    struct rlimit limit = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t n_free = limit.rlim_cur - min_size(limit.rlim_cur / 2, SPARE_DESCRIPTORS);
    return (unsigned)min_size(MAX_CONNECTIONS, n_free / site->n_descriptors);
}

isotile_status server_start(const struct server_options *options, struct server **out,
                            isotile_error *err) {
    struct server *server = calloc(1, sizeof *server);
    if (server)
        server->starved = exchange_make_starved();
    if (!server || !server->starved) {
        free(server);
        return error_no_memory(err);
    }
    server->options = *options;
    bool has_alarm = doorbell_open(&server->alarm);
    permits_init(&server->large_bodies, 1);
    int listener = -1;
    isotile_status status = listener_open(options->host, options->port, &listener, server->url,
                                          sizeof server->url, err);
    unsigned n_places = connection_limit(options->site);
    doorman_init(&server->doorman, listener, server->alarm.fd, n_places);
    /* The daemon's own limit is higher, since it counts a connection for a little longer. */
    if (status == ISOTILE_OK && has_alarm)
        server->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                MHD_USE_NO_LISTEN_SOCKET,
            0, NULL, NULL, handle, server, MHD_OPTION_NOTIFY_CONNECTION, doorman_see,
            &server->doorman, MHD_OPTION_NOTIFY_COMPLETED, end_exchange, server,
            MHD_OPTION_CONNECTION_LIMIT, 2 * n_places, MHD_OPTION_CONNECTION_TIMEOUT,
            options->idle_seconds, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_BYTES,
            MHD_OPTION_THREAD_STACK_SIZE, system_stack_bytes(), MHD_OPTION_END);
    if (status == ISOTILE_OK && !server->daemon)
        status =
            error_set(err, ISOTILE_ERR_IO,
                      "cannot start the HTTP server; check the limits on threads and open files");
    if (status == ISOTILE_OK)
        status = doorman_start(&server->doorman, server->daemon, err);
    if (status == ISOTILE_OK)
        *out = server;
    else
        server_stop(server);
    return status;
}

const char *server_url(const struct server *server) {
    return server->url;
}

void server_set_subject(struct server *server, void *subject) {
    server->subject = subject;
}

size_t server_drain(struct server *server) {
    server->is_draining = true;
    return server->n_exchanges;
}

void server_stop(struct server *server) {
    if (!server)
        return;
    if (server->daemon) {
        server_drain(server);
        doorbell_ring(server->alarm);
        for (double end = clock_seconds() + farewell_seconds;
             server->n_exchanges && clock_seconds() < end;)
            usleep(10000);
        doorman_stop(&server->doorman);
        MHD_stop_daemon(server->daemon);
    }
    MHD_destroy_response(server->starved);
    doorman_free(&server->doorman);
    doorbell_close(server->alarm);
    permits_destroy(&server->large_bodies);
    free(server);
}
