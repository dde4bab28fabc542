/* http: requests to the hub, over libcurl. It follows redirects, sends the token only to the
 * endpoint's own scheme, host and port, and tries again after a fault that may pass.
 * A client keeps its connections open and belongs to one thread. */
#pragma once

#include "hub/settings.h"

#define HTTP_UNKNOWN_SIZE UINT64_MAX

struct http;

struct http_request {
    const char *url;
    bool is_download; /* the download time-out applies, and a broken transfer is resumed */
    uint64_t offset;  /* the first byte wanted */

    /* Takes the body of a successful reply; NULL makes a HEAD request. `offset` is where the last
     * call ended, or 0 if the transfer had to start over. */
    isotile_status (*receive)(void *user, uint64_t offset, const char *bytes, size_t n_bytes,
                              isotile_error *err);
    bool (*keep_going)(void *user); /* optional; called about once a second or more often */
    void *user;
};

/* A header that was absent is empty. */
struct http_reply {
    long status;
    uint64_t size_bytes; /* of the file itself, even if the reply only points to it */
    char etag[160];      /* likewise; without quotes */
    char commit[48];
    char error_code[32];
    char error_message[200];
};

/* Borrows the settings. */
isotile_status http_create(const struct hub_settings *settings, struct http **http,
                           isotile_error *err);
void http_destroy(struct http *http);

/* The endpoint's host, for messages: the whole URL may hold a password. */
const char *http_host(const struct http *http);

/* Succeeds if the server gave a whole reply, whatever its status. */
isotile_status http_send(struct http *http, const struct http_request *request,
                         struct http_reply *reply, isotile_error *err);

/* A status that says nothing about the request, only that the server cannot answer now. */
bool http_is_outage(long status);
