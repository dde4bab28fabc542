/* link: HTTP calls to one server, one at a time, over a connection that stays open. It follows no
 * redirect and uses no proxy. One thread at a time. */
#pragma once

#include "base/buf.h"

#include <curl/curl.h>

/* The link borrows the body until the call is stopped. */
struct link_request {
    const char *url, *path;
    const char *key, *relay, *model; /* each may be NULL */
    const char *body;                /* NULL for a GET */
    size_t n_bytes;
    double timeout_seconds; /* of the whole call; 0 for none */
    size_t most_bytes;      /* of the reply; 0 for any */
    bool is_anthropics;     /* it says that it comes from a client of theirs */
};

struct link {
    struct link *next; /* for its owner */

    /* Of the present call. The caller may take bytes out of `received`. */
    long status; /* 0 until all headers have come */
    struct buf received, ignored;
    size_t n_heard_bytes;
    bool is_done;
    CURLcode result;

    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    size_t most_bytes;
};

/* NULL without memory or descriptors. */
struct link *link_create(void);
void link_destroy(struct link *link);

/* One that cannot be started is done at once. */
void link_start(struct link *link, const struct link_request *request);

/* Returns when something has come, or after this time at the latest. */
void link_wait(struct link *link, int milliseconds);

/* The same, but also returns when `fd` can be read, and says whether it can. */
bool link_wait_beside(struct link *link, int fd, int milliseconds);

/* Hangs up if the call is not done. */
void link_stop(struct link *link);

/* Of a call that is done: whether the request never left. */
bool link_is_unreachable(const struct link *link);
