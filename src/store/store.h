/* store: objects by name, in a folder or on a Redis server that several processes may share.
 *
 * Equal names mean equal bytes, so nothing is locked, and any object may vanish at any time. All
 * calls block. Each thread uses a lane of its own, and only lane 0 writes.
 *
 * ISOTILE_ERR_NETWORK says that the store cannot be reached, ISOTILE_ERR_INVALID that it rejects
 * the configuration, and any other error that it has refused this one call, as a full one does. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

enum {
    STORE_LANES = 3,
    STORE_SUFFIX_BYTES = 32,
    STORE_NAME_BYTES = 2 * DIGEST_BYTES + 1 + STORE_SUFFIX_BYTES
};

enum store_presence {
    STORE_ABSENT,
    STORE_PRESENT,
    STORE_MISSHAPEN /* something of another size or type has the name */
};

struct store_item {
    struct digest key;
    const char *suffix; /* lower-case letters, digits and dashes */
    void *bytes;        /* for reading and writing */
    size_t n_bytes;
    enum store_presence presence; /* a result; give it as absent */
};

struct store;

typedef isotile_status store_call(struct store *store, size_t lane, struct store_item *items,
                                  size_t n_items, isotile_error *err);

struct store_calls {
    void (*destroy)(struct store *store);
    isotile_status (*probe)(struct store *store, size_t lane, isotile_error *err);
    /* Finds which are there, and marks them as used, from the last to the first. */
    store_call *touch;
    store_call *read;
    store_call *write; /* leaves those that it has written as present, also if it fails */
    store_call *remove;
};

/* A back end's own struct begins with this. */
struct store {
    const struct store_calls *calls;
    uint64_t most_bytes; /* that it is sure to keep of one chain */
};

struct store_options {
    const char *address;  /* a folder, or redis://[[USER]:PASSWORD@]HOST[:PORT][/DB] */
    uint64_t quota_bytes; /* of a folder; 0 for the default */
    double timeout_seconds;
};

/* It creates a folder, but does not yet connect to a server. No message shows a password. */
isotile_status store_open(const struct store_options *options, struct store **store,
                          isotile_error *err);

/* Accepts NULL. */
void store_close(struct store *store);

/* The key in hexadecimal, a dot and the suffix. */
void store_name(const struct store_item *item, char name[STORE_NAME_BYTES]);
