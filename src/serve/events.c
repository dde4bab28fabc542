#include "serve/events.h"

#include "base/clock.h"
#include "serve/relay.h"

#include <string.h>

enum {
    STREAM_BLOCK_BYTES = 16 << 10,
    KEEP_ALIVE_SECONDS = 15
};

/* A router gets the same ending on all routes, and gives its client the right one. */
static const struct dialect *dialect_of_ending(const struct exchange *exchange) {
    bool is_relayed =
        exchange->server->options.site->takes_relays && exchange_header(exchange, RELAY_HEADER);
    return is_relayed ? NULL : exchange->route->dialect;
}

static void end_stream(struct exchange *exchange) {
    struct buf *out = &exchange->out;
    const struct dialect *dialect = dialect_of_ending(exchange);
    exchange->has_ended = true;
    if (out->failed) {
        buf_free(out);
        if (!exchange->fault.status)
            (void)fault_no_memory(&exchange->fault);
    }
    if (exchange->fault.status) {
        buf_puts(out, dialect ? "event: error\ndata: {" : "data: {");
        if (dialect)
            dialect->write_fault_event(out, &exchange->fault, exchange->n_events);
        else
            fault_write(out, &exchange->fault);
        buf_puts(out, "}\n\n");
    }
    if (!dialect)
        buf_puts(out, "data: [DONE]\n\n");
    if (out->failed) {
        buf_free(out);
        (void)fault_no_memory(&exchange->fault);
        exchange->last_words = dialect ? "event: error\ndata: {" STARVED_MEMBERS "}\n\n"
                                       : "data: {" STARVED_MEMBERS "}\n\ndata: [DONE]\n\n";
    }
}

/* Comments keep a stream that waits for its turn from looking idle to clients and proxies. */
static void refill(struct exchange *exchange) {
    double patience =
        (double)min_size(2 * KEEP_ALIVE_SECONDS, exchange->server->options.idle_seconds) / 2;
    if (exchange->keep_alive_seconds > 0 && exchange->keep_alive_seconds < patience)
        patience = exchange->keep_alive_seconds;
    double deadline = clock_seconds() + patience;
    buf_truncate(&exchange->out, 0);
    exchange->n_sent = 0;
    while (exchange->out.size == 0 && !exchange->out.failed && !exchange->has_ended) {
        int milliseconds = (int)(1000 * (deadline - clock_seconds()));
        if (milliseconds <= 0)
            buf_puts(&exchange->out, ": keep-alive\n\n");
        else if (!exchange->await_events(exchange, milliseconds))
            end_stream(exchange);
    }
    exchange_reset_idle(exchange);
}

/* Events are fetched only as fast as the client takes them; the engine does not wait for that. */
static ssize_t read_stream(void *context, uint64_t position UNUSED, char *bytes, size_t n_room) {
    struct exchange *exchange = context;
    struct buf *out = &exchange->out;
    if (exchange->n_sent == out->size)
        refill(exchange);
    if (out->failed)
        end_stream(exchange);
    if (exchange->fault.status == HTTP_CLIENT_LEFT)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (exchange->last_words && exchange->last_words[0]) {
        size_t n_bytes = strnlen(exchange->last_words, n_room);
        memcpy(bytes, exchange->last_words, n_bytes);
        exchange->last_words += n_bytes;
        return (ssize_t)n_bytes;
    }
    if (out->size == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t n_bytes = min_size(n_room, out->size - exchange->n_sent);
    memcpy(bytes, out->data + exchange->n_sent, n_bytes);
    exchange->n_sent += n_bytes;
    return (ssize_t)n_bytes;
}

enum MHD_Result events_send(struct exchange *exchange, events_fn *await, bool goes_on) {
    exchange->await_events = await;
    if (!goes_on)
        end_stream(exchange);
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, exchange, NULL);
    exchange_add_header(&response, "X-Accel-Buffering", "no"); /* for nginx */
    return exchange_send(exchange, HTTP_OK, response, "text/event-stream");
}
