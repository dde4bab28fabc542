#include "serve/exchange.h"

#include "base/descriptor.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *exchange_header(const struct exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

int exchange_socket(const struct exchange *exchange) {
    return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
        ->connect_fd;
}

const struct dialect *exchange_dialect(const struct exchange *exchange) {
    const struct route *route = exchange->route;
    if (route && strcmp(route->method, "POST") == 0)
        return route->dialect;
    return exchange_header(exchange, ANTHROPIC_HEADER) ? &messages_dialect : NULL;
}

bool exchange_await(struct exchange *exchange, int fd, int milliseconds) {
    struct pollfd events[] = {
        {exchange_socket(exchange)}, {exchange->server->alarm.fd, POLLIN}, {fd, POLLIN}};
    if (descriptor_poll_hangup(events, COUNT_OF(events), milliseconds) == 0)
        return false;
    if (events[0].revents)
        return fault_set(&exchange->fault, HTTP_CLIENT_LEFT, NULL, NULL, "the client hung up");
    return !events[1].revents ||
           fault_set(&exchange->fault, HTTP_UNAVAILABLE, NULL, CODE_SHUTTING_DOWN,
                     "the server was stopped before this reply was complete");
}

/* libmicrohttpd starts its clock when a connection that had no timeout gets one. */
void exchange_reset_idle(const struct exchange *exchange) {
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0u);
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              exchange->server->options.idle_seconds);
}

void exchange_drop_body(struct exchange *exchange) {
    exchange->server->n_body_bytes -= exchange_takes_weights(exchange) ? 0 : exchange->body.size;
    buf_free(&exchange->body);
}

void exchange_leave_single_file(struct exchange *exchange) {
    if (exchange->is_in_single_file)
        permits_give(&exchange->server->large_bodies);
    exchange->is_in_single_file = false;
}

/* People copy an origin from the address bar, with its slash. */
const char *exchange_allowed_origin(const struct exchange *exchange) {
    const struct server_options *options = &exchange->server->options;
    const char *origin = exchange_header(exchange, "Origin");
    for (size_t i = 0; origin && i < options->n_origins; i++) {
        const char *allowed = options->origins[i];
        size_t n = strlen(origin);
        if (strcmp(allowed, "*") == 0)
            return allowed;
        if (strncasecmp(allowed, origin, n) == 0 && (!allowed[n] || strcmp(allowed + n, "/") == 0))
            return origin;
    }
    return NULL;
}

void exchange_add_header(struct MHD_Response **response, const char *name, const char *value) {
    errno = 0;
    if (*response && value && MHD_add_response_header(*response, name, value) == MHD_NO &&
        errno == ENOMEM) {
        MHD_destroy_response(*response);
        *response = NULL;
    }
}

struct MHD_Response *exchange_make_starved(void) {
    static char body[] = "{" STARVED_MEMBERS "}";
    struct MHD_Response *response =
        MHD_create_response_from_buffer(sizeof body - 1, body, MHD_RESPMEM_PERSISTENT);
    exchange_add_header(&response, "Content-Type", JSON_TYPE);
    exchange_add_header(&response, "Retry-After", "1");
    return response;
}

enum MHD_Result exchange_send(struct exchange *exchange, enum http_status status,
                              struct MHD_Response *response, const char *content_type) {
    const char *origin = exchange_allowed_origin(exchange);
    bool asks_patience = status == HTTP_TOO_MANY_REQUESTS || status == HTTP_UNAVAILABLE;
    bool is_last = exchange->has_unread_body || exchange->server->is_draining ||
                   doorman_is_crowded(&exchange->server->doorman);
    const char *const headers[][2] = {
        {"Content-Type", content_type},
        {"X-Content-Type-Options", "nosniff"},
        {"Cache-Control", "no-cache"},
        {"Access-Control-Allow-Origin", origin},
        {"Access-Control-Expose-Headers", origin ? "Retry-After, " IGNORED_HEADER : NULL},
        {"Vary", exchange->server->options.n_origins ? "Origin" : NULL},
        {"Allow", status == HTTP_METHOD_NOT_ALLOWED ? exchange->route->method : NULL},
        {"WWW-Authenticate", status == HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {"Retry-After", asks_patience ? "1" : NULL},
        {"Connection", is_last ? "close" : NULL},
        {IGNORED_HEADER, exchange->ignored.size ? exchange->ignored.data : NULL},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        exchange_add_header(&response, headers[i][0], headers[i][1]);
    bool is_whole = response && !exchange->ignored.failed;
    if (!is_whole)
        (void)fault_no_memory(&exchange->fault);
    exchange->status = is_whole ? status : HTTP_UNAVAILABLE;
    exchange_reset_idle(exchange);
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status,
                                                is_whole ? response : exchange->server->starved);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_out(struct exchange *exchange, enum http_status status,
                                const char *content_type) {
    struct buf *out = &exchange->out;
    struct MHD_Response *response =
        out->failed ? NULL
                    : MHD_create_response_from_buffer(out->size, out->data, MHD_RESPMEM_PERSISTENT);
    return exchange_send(exchange, status, response, content_type);
}

enum MHD_Result exchange_send_out(struct exchange *exchange, const char *content_type) {
    return send_out(exchange, HTTP_OK, content_type);
}

enum MHD_Result exchange_send_json(struct exchange *exchange, enum http_status status) {
    return send_out(exchange, status, JSON_TYPE);
}

enum MHD_Result exchange_send_fault(struct exchange *exchange) {
    if (exchange->fault.status == HTTP_CLIENT_LEFT)
        return MHD_NO;
    buf_free(&exchange->out);
    buf_putc(&exchange->out, '{');
    const struct dialect *dialect = exchange_dialect(exchange);
    (dialect ? dialect->write_fault : fault_write)(&exchange->out, &exchange->fault);
    buf_putc(&exchange->out, '}');
    return exchange_send_json(exchange, exchange->fault.status);
}
