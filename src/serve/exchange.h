/* exchange: one HTTP request and its reply, on its connection's thread.
 * It is for the server and its sites. */
#pragma once

#include "base/doorbell.h"
#include "base/permits.h"
#include "serve/dialect/dialect.h"
#include "serve/doorman.h"
#include "serve/params.h"
#include "serve/server.h"
#include "serve/shelf.h"

#include <microhttpd.h>
#include <stdatomic.h>

enum {
    ADDRESS_BYTES = 64
};

struct exchange;

struct route {
    const char *method;
    const char *path; /* one that ends in "*" takes any rest */
    enum MHD_Result (*answer)(struct exchange *exchange);
    enum endpoint endpoint;
    bool is_public;     /* it needs no API key */
    bool needs_key;     /* a server without one refuses it */
    bool takes_weights; /* only the free memory limits its body */
    const struct dialect *dialect;
};

/* What a server answers. */
struct site {
    const struct route *routes;
    size_t n_routes;
    /* Ends the work of an exchange that has a subject. Unless `note` is NULL, it also counts the
     * reply, and may add to its line in the log. */
    void (*finish)(struct exchange *exchange, enum http_status status, struct buf *note);
    const char *starting; /* what the server is doing while it has no subject */
    size_t n_descriptors; /* that a connection may need */
    bool takes_relays;
};

struct server {
    struct server_options options;
    struct MHD_Daemon *daemon;
    struct doorman doorman;
    char url[ADDRESS_BYTES + 32];
    struct doorbell alarm;        /* rings, and is never answered, when replies must end */
    struct MHD_Response *starved; /* made beforehand, for when a reply finds no memory */
    struct permits large_bodies;  /* how many more may be parsed now */
    _Atomic(void *) subject;
    atomic_bool is_draining;
    _Atomic size_t n_exchanges, n_body_bytes;
};

struct exchange {
    struct server *server;
    struct MHD_Connection *connection;
    void *subject;
    const struct route *route;
    const char *method, *path;
    struct buf url_model; /* the name in /models/NAME before the path, or in ?model=NAME */
    double started;
    char log_head[ADDRESS_BYTES + 160];

    struct buf body;
    size_t most_body_bytes;
    struct fault fault; /* once it is set, the rest of the body is dropped */
    bool has_unread_body;
    enum http_status status; /* 0 until a reply is queued */

    struct hold hold;       /* on its model; see serve/lookup.h */
    bool is_in_single_file; /* it has taken `large_bodies` */
    bool is_inside;         /* its model's turnstile */

    void *work;         /* the site's */
    bool is_quiet;      /* unless it fails, it is neither logged nor counted */
    struct buf ignored; /* the names of the body's unknown members */
    struct buf out;
    char note[64]; /* for its line in the log, if it has no work */

    /* Of a stream of events. */
    bool (*await_events)(struct exchange *exchange, int milliseconds);
    double keep_alive_seconds; /* the longest silence that the client allows; 0 for the usual */
    size_t n_sent, n_events;   /* the second only in a dialect */
    bool has_ended;
    const char *last_words; /* what is left to send of an ending that found no memory */
};

const char *exchange_header(const struct exchange *exchange, const char *name);
int exchange_socket(const struct exchange *exchange);

/* The route's, or else for a GET or an unknown path, the one that the client is known to speak. */
const struct dialect *exchange_dialect(const struct exchange *exchange);

/* Waits until `fd`, which may be -1, is readable. Returns false if the time runs out first, or with
 * a fault if the client hangs up or the server stops. */
bool exchange_await(struct exchange *exchange, int fd, int milliseconds);

/* Begins the idle time anew. The time that we spend on a reply is not the client's. */
void exchange_reset_idle(const struct exchange *exchange);

/* Such a body is not counted in the server's memory for bodies. */
static inline bool exchange_takes_weights(const struct exchange *exchange) {
    return exchange->route && exchange->route->takes_weights;
}

/* Frees the body, and its share of the server's memory for bodies. */
void exchange_drop_body(struct exchange *exchange);

/* Lets the next large body be parsed, if this one kept it waiting. */
void exchange_leave_single_file(struct exchange *exchange);

/* These queue a reply. The first adds the headers that all have, and takes over the response, which
 * may be NULL. The others send `out`, and the fault, unless the client has left. */
enum MHD_Result exchange_send(struct exchange *exchange, enum http_status status,
                              struct MHD_Response *response, const char *content_type);
enum MHD_Result exchange_send_out(struct exchange *exchange, const char *content_type);
enum MHD_Result exchange_send_json(struct exchange *exchange, enum http_status status);
enum MHD_Result exchange_send_fault(struct exchange *exchange);

/* If memory runs out, it destroys the response and leaves NULL. A NULL value adds nothing. */
void exchange_add_header(struct MHD_Response **response, const char *name, const char *value);

/* For the server's `starved`. NULL without memory. */
struct MHD_Response *exchange_make_starved(void);

/* The request's Origin, if it is one that the server was told to allow. Else NULL. */
const char *exchange_allowed_origin(const struct exchange *exchange);

/* The members of an error that every dialect's clients can read. */
#define STARVED_MEMBERS                                                                            \
    "\"type\":\"error\",\"message\":\"out of memory\",\"error\":{\"message\":\"out of "            \
    "memory\",\"param\":null,\"code\":null,\"type\":\"server_error\"}"

#define JSON_TYPE "application/json"
#define IGNORED_HEADER "Isotile-Ignored-Parameters"
#define CODE_SHUTTING_DOWN "shutting_down"
