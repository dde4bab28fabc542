/* status: what a replica tells a router's health checks. */
#pragma once

#include "serve/shelf.h"

#define STATUS_PATH "/isotile/status"

enum {
    STATUS_PROTOCOL = 1, /* of this and of relay.h. Members may be added without raising it. */
    STATUS_HASH_BYTES = 72
};

struct status {
    char identity[STATUS_HASH_BYTES], boot[STATUS_HASH_BYTES];
    char fingerprint[STATUS_HASH_BYTES], defaults[STATUS_HASH_BYTES], model[256];
    char store_namespace[STATUS_HASH_BYTES]; /* empty without a store */
    double store_credit; /* the share of a block's time that fetching it saves; 0 if it is down */
    uint64_t context, block_tokens, n_cache_blocks, n_steps, n_running;
    bool is_on_demand; /* it loads its models when they are asked for */
    bool is_shut;      /* new requests wait, for a pause or an update */
};

/* With models that are loaded on demand, the identity covers their names and the flags. That of a
 * model's weights is in each plan. */
void status_write(struct shelf *shelf, struct buf *out);

/* Returns false if this is no status of our protocol. */
bool status_parse(const char *text, size_t n_bytes, struct status *status);
