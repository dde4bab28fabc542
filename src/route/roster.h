/* roster: the servers that the configuration names. No address comes from anywhere else. */
#pragma once

#include "base/error.h"

enum role {
    ROLE_REPLICA,
    ROLE_PREFILLER
};

enum {
    URL_BYTES = 320,
    MAX_MEMBERS = 1024
};

/* A zeroed struct is empty. */
struct roster {
    struct address {
        enum role role;
        char url[URL_BYTES]; /* without a closing slash */
    } * addresses;
    size_t n_addresses, capacity;
};

const char *role_name(enum role role);

/* Takes HOST:PORT too, and a base URL that ends in /v1. One that it has already is left out. */
isotile_status roster_add(struct roster *roster, enum role role, const char *text, size_t n_bytes,
                          isotile_error *err);

/* Each line is a URL, after "replica" or "prefill" if it likes. A # begins a comment. `name` is for
 * messages. */
isotile_status roster_add_lines(struct roster *roster, const char *text, size_t n_bytes,
                                const char *name, isotile_error *err);

bool roster_has(const struct roster *roster, enum role role);
void roster_free(struct roster *roster);
