/* exchange: one HTTP request and its reply, on its connection's thread. Private to the server. */
#pragma once

#include "serve/completion.h"
#include "serve/server.h"

#include <microhttpd.h>
#include <semaphore.h>
#include <stdatomic.h>

enum {
    ADDRESS_BYTES = 64
};

struct server {
    struct server_options options;
    struct MHD_Daemon *daemon;
    char url[ADDRESS_BYTES + 32];
    int alarm;          /* an eventfd that becomes readable, for good, when replies must end */
    sem_t large_bodies; /* how many more may be parsed now */
    _Atomic(struct service *) service;
    atomic_bool is_draining;
    _Atomic size_t n_exchanges, n_completions, n_body_bytes;
};

struct exchange {
    struct server *server;
    struct MHD_Connection *connection;
    struct service *service;
    const struct route *route;
    const char *method, *path;
    double started;
    char log_head[ADDRESS_BYTES + 160];

    struct buf body;
    struct fault fault; /* once it is set, the rest of the body is dropped */
    bool has_unread_body;
    enum http_status status; /* 0 until a reply is queued */

    struct completion *completion;
    bool has_place;     /* in the queue */
    int doorbell;       /* -1 if there is none */
    struct buf ignored; /* the names of the body's unknown members */
    struct buf out;
    size_t n_sent;
    enum completion_state state;
};

const char *exchange_header(const struct exchange *exchange, const char *name);
int exchange_socket(const struct exchange *exchange);

/* Begins the idle time anew. The time that we spend on a reply is not the client's. */
void exchange_reset_idle(const struct exchange *exchange);

/* Frees the body, and its share of the server's memory for bodies. */
void exchange_drop_body(struct exchange *exchange);

/* These queue a reply. The first adds the headers that all have, and takes over the response, which
 * may be NULL. The others send `out`, and the fault. */
enum MHD_Result exchange_send(struct exchange *exchange, enum http_status status,
                              struct MHD_Response *response, const char *content_type);
enum MHD_Result exchange_send_out(struct exchange *exchange, const char *content_type);
enum MHD_Result exchange_send_fault(struct exchange *exchange);

/* The request's Origin, if it is one that the server was told to allow. Else NULL. */
const char *exchange_allowed_origin(const struct exchange *exchange);

#define JSON_TYPE "application/json"
