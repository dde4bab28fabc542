#include "store/redis_address.h"

#include "base/saved_text.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

enum {
    USUAL_PORT = 6379
};

/* Without the characters of `trimmed` at either end. NULL if nothing is left. */
static const char *take_part(CURLU *url, CURLUPart part, const char *trimmed, struct arena *arena,
                             bool *has_failed) {
    char *text = NULL;
    CURLUcode code = curl_url_get(url, part, &text, CURLU_URLDECODE);
    *has_failed |= code == CURLUE_OUT_OF_MEMORY || code == CURLUE_URLDECODE;
    const char *start = text ? text + strspn(text, trimmed) : "", *copy = NULL;
    size_t n = strlen(start);
    while (n > 0 && strchr(trimmed, start[n - 1]))
        n--;
    if (n > 0)
        *has_failed |= !(copy = arena_copy(arena, start, n));
    curl_free(text);
    return copy;
}

isotile_status redis_address_parse(const char *text, struct arena *arena,
                                   struct redis_address *address, isotile_error *err) {
    CURLU *url = curl_url();
    bool has_failed = !url || !strstr(text, "://") || strpbrk(text, "?#") ||
                      curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK;
    *address = (struct redis_address){0};
    if (!has_failed) {
        const char *port = take_part(url, CURLUPART_PORT, "", arena, &has_failed);
        address->host = take_part(url, CURLUPART_HOST, "[]", arena, &has_failed);
        address->user = take_part(url, CURLUPART_USER, "", arena, &has_failed);
        address->password = take_part(url, CURLUPART_PASSWORD, "", arena, &has_failed);
        address->database = take_part(url, CURLUPART_PATH, "/", arena, &has_failed);
        address->port = port ? (int)strtol(port, NULL, 10) : USUAL_PORT;
    }
    curl_url_cleanup(url);
    const char *database = address->database, *secret = getenv("ISOTILE_KV_STORE_PASSWORD");
    if (has_failed || !address->host || (database && database[strspn(database, "0123456789")]))
        return error_set(
            err, ISOTILE_ERR_INVALID,
            "--kv-store is not of the form redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]; "
            "write / @ ? # in a password as %%2F %%40 %%3F %%23");
    TRY(saved_text_check_secret(address->password ? NULL : secret, "ISOTILE_KV_STORE_PASSWORD",
                                err));
    if (!address->password && secret && secret[0] &&
        !(address->password = arena_copy(arena, secret, strlen(secret))))
        return error_no_memory(err);
    if (address->user && !address->password) { /* as redis-cli reads it */
        address->password = address->user;
        address->user = NULL;
    }
    return ISOTILE_OK;
}
