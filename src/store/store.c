#include "store/store.h"

#include "base/ascii.h"
#include "store/backends.h"

#include <stdio.h>
#include <string.h>

static bool has_scheme(const char *address, const char *scheme) {
    size_t n = strlen(scheme);
    return ascii_compare_n(address, scheme, n) == 0 && address[n] == ':';
}

/* Such as localhost:6379, which would otherwise become a folder. */
static bool is_host_and_port(const char *address) {
    const char *colon = strrchr(address, ':');
    return colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")] &&
           !strchr(address, '/');
}

isotile_status store_open(const struct store_options *options, struct store **store,
                          isotile_error *err) {
    const char *address = options->address;
    *store = NULL;
    if (has_scheme(address, "rediss") || has_scheme(address, "valkeys"))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "--kv-store cannot speak TLS; use redis:// through a tunnel or on a "
                         "private network");
    if (has_scheme(address, "redis") || has_scheme(address, "valkey")) {
        if (options->quota_bytes)
            return error_set(err, ISOTILE_ERR_INVALID,
                             "--kv-store-size is for a folder; limit a server with its maxmemory");
        return redis_store_open(options, store, err);
    }
    if (!address[0] || strstr(address, "://") || is_host_and_port(address))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--kv-store takes a folder or redis://HOST:PORT");
    return folder_store_open(options, store, err);
}

void store_close(struct store *store) {
    if (store)
        store->calls->destroy(store);
}

void store_name(const struct store_item *item, char name[STORE_NAME_BYTES]) {
    hex_encode(item->key.bytes, DIGEST_BYTES, name);
    snprintf(name + 2 * DIGEST_BYTES, 1 + STORE_SUFFIX_BYTES, ".%s", item->suffix);
}
