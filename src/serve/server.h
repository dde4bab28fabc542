/* server: the API over HTTP. Each connection has a thread, on which its requests are parsed,
 * tokenized and written, so that a slow or costly one holds up no other. */
#pragma once

#include "serve/allowed_folders.h"

/* The routes of models, whose subject is a shelf. */
extern const struct site model_site;

/* The server borrows the strings. */
struct server_options {
    const struct site *site;
    const char *host;
    uint16_t port;              /* 0: any that is free */
    const char *api_key;        /* NULL: none */
    const char *const *origins; /* that browsers may call from; "*" is any */
    size_t n_origins;
    struct allowed_folders weights_folders;
    size_t max_queue; /* requests beyond those that the engine runs at once */
    size_t max_body_bytes;
    unsigned idle_seconds;
    void (*log)(const char *line); /* one line of clean UTF-8 for each request, from any thread */
};

struct server;

/* Listens at once, so that a port that is taken is known before a model is loaded. Until the server
 * has a subject, it answers 503. */
isotile_status server_start(const struct server_options *options, struct server **server,
                            isotile_error *err);

/* Such as http://127.0.0.1:8000. */
const char *server_url(const struct server *server);

/* What the site's routes work on. It is borrowed until the server is stopped. */
void server_set_subject(struct server *server, void *subject);

/* From now on new requests get a 503. Returns how many are still being answered. */
size_t server_drain(struct server *server);

/* Ends the replies that are left with an error, and frees the server. Accepts NULL. */
void server_stop(struct server *server);
