#include "serve/generate.h"

#include "base/clock.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    STREAM_BLOCK_BYTES = 16 << 10,
    KEEP_ALIVE_SECONDS = 15
};

static void trace_since(const struct exchange *exchange, const char *name, double start) {
    isotile_trace_add(exchange->service->engine, name, clock_seconds() - start);
}

/* The place is free before the client has the reply, so that its next request finds it free, and a
 * slow reader of a finished reply keeps nobody out. */
static void leave_queue(struct exchange *exchange) {
    exchange->server->n_completions -= exchange->has_place;
    exchange->has_place = false;
}

static bool enter_queue(struct exchange *exchange) {
    struct server *server = exchange->server;
    size_t n_places = exchange->service->info.max_streams + server->options.max_queue;
    exchange->has_place = true;
    if (server->n_completions++ < n_places)
        exchange->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return exchange->doorbell >= 0 ||
           fault_set(&exchange->fault, HTTP_TOO_MANY_REQUESTS, NULL, "queue_full",
                     "the server's queue is full; try again later, or raise its --max-queue");
}

bool generate_open(struct exchange *exchange, enum endpoint endpoint, const struct body *body) {
    double start = clock_seconds();
    if (!enter_queue(exchange) ||
        !completion_open(exchange->service, endpoint, body, exchange->doorbell,
                         &exchange->completion, &exchange->fault)) {
        leave_queue(exchange);
        return false;
    }
    trace_since(exchange, "tokenize", start);
    const struct buf *unknown = &completion_params(exchange->completion)->unknown;
    buf_append(&exchange->ignored, unknown->data, unknown->size);
    return true;
}

void generate_close(struct exchange *exchange) {
    completion_close(exchange->completion);
    exchange->completion = NULL;
    if (exchange->doorbell >= 0)
        close(exchange->doorbell);
    exchange->doorbell = -1;
    leave_queue(exchange);
}

static void poll_completion(struct exchange *exchange) {
    double start = clock_seconds();
    eventfd_read(exchange->doorbell, &(eventfd_t){0});
    exchange->state = completion_poll(exchange->completion, &exchange->out, &exchange->fault);
    if (exchange->state == COMPLETION_DONE)
        leave_queue(exchange);
    trace_since(exchange, "respond", start);
}

/* Waits for news, for the client to hang up, or for the server to stop. Returns false if the time
 * ran out first. */
static bool await(struct exchange *exchange, int milliseconds) {
    struct pollfd events[] = {{exchange_socket(exchange), POLLRDHUP},
                              {exchange->server->alarm, POLLIN},
                              {exchange->doorbell, POLLIN}};
    if (poll(events, COUNT_OF(events), milliseconds) == 0)
        return false;
    if (events[0].revents)
        (void)fault_set(&exchange->fault, HTTP_CLIENT_LEFT, NULL, NULL, "the client hung up");
    else if (events[1].revents)
        (void)fault_set(&exchange->fault, HTTP_UNAVAILABLE, NULL, "shutting_down",
                        "the server was stopped before this reply was complete");
    if (exchange->fault.status)
        exchange->state = COMPLETION_FAILED;
    else
        poll_completion(exchange);
    return true;
}

static void end_stream(struct exchange *exchange) {
    struct buf *out = &exchange->out;
    if (out->failed)
        buf_free(out);
    if (exchange->state == COMPLETION_FAILED) {
        buf_puts(out, "data: {");
        fault_write(out, &exchange->fault);
        buf_puts(out, "}\n\n");
    }
    buf_puts(out, "data: [DONE]\n\n");
}

/* Comments keep a stream that waits for its turn from looking idle to clients and proxies. */
static void refill(struct exchange *exchange) {
    double patience =
        (double)min_size(2 * KEEP_ALIVE_SECONDS, exchange->server->options.idle_seconds) / 2;
    double deadline = clock_seconds() + patience;
    buf_truncate(&exchange->out, 0);
    exchange->n_sent = 0;
    while (exchange->out.size == 0 && !exchange->out.failed && exchange->state == COMPLETION_BUSY) {
        int milliseconds = (int)(1000 * (deadline - clock_seconds()));
        if (milliseconds <= 0 || !await(exchange, milliseconds))
            buf_puts(&exchange->out, ": keep-alive\n\n");
        if (exchange->state != COMPLETION_BUSY)
            end_stream(exchange);
    }
    exchange_reset_idle(exchange);
}

/* Tokens are fetched only as fast as the client takes them; the engine does not wait for that. */
static ssize_t read_stream(void *context, uint64_t position UNUSED, char *bytes, size_t n_room) {
    struct exchange *exchange = context;
    struct buf *out = &exchange->out;
    if (exchange->n_sent == out->size)
        refill(exchange);
    if (out->failed || exchange->fault.status == HTTP_CLIENT_LEFT)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (out->size == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t n_bytes = min_size(n_room, out->size - exchange->n_sent);
    memcpy(bytes, out->data + exchange->n_sent, n_bytes);
    exchange->n_sent += n_bytes;
    return (ssize_t)n_bytes;
}

enum MHD_Result generate_answer(struct exchange *exchange) {
    poll_completion(exchange);
    if (exchange->state != COMPLETION_FAILED && completion_params(exchange->completion)->stream) {
        if (exchange->state == COMPLETION_DONE)
            end_stream(exchange);
        struct MHD_Response *response = MHD_create_response_from_callback(
            MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, exchange, NULL);
        if (response)
            MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* for nginx */
        return exchange_send(exchange, HTTP_OK, response, "text/event-stream");
    }
    while (exchange->state == COMPLETION_BUSY)
        await(exchange, -1);
    if (exchange->fault.status == HTTP_CLIENT_LEFT)
        return MHD_NO;
    return exchange->state == COMPLETION_DONE ? exchange_send_out(exchange, JSON_TYPE)
                                              : exchange_send_fault(exchange);
}
