/* redis_address: the parts of redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* The strings lie in the caller's arena. */
struct redis_address {
    const char *host;
    const char *user, *password, *database; /* NULL if not given */
    int port;
};

/* A URL without a password takes that of ISOTILE_KV_STORE_PASSWORD. No message quotes the URL. */
isotile_status redis_address_parse(const char *url, struct arena *arena,
                                   struct redis_address *address, isotile_error *err);
