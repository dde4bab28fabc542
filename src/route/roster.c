#include "route/roster.h"

#include "base/buf.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct span {
    const char *start, *end;
};

const char *role_name(enum role role) {
    return role == ROLE_REPLICA ? "replica" : "prefill";
}

static size_t length(struct span span) {
    return (size_t)(span.end - span.start);
}

/* The bytes of a space, also of one that a word processor has put there; or 0. */
static size_t space_at(const char *at, const char *end) {
    if (at < end && isspace((uint8_t)*at))
        return 1;
    return end - at >= 2 && memcmp(at, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

static struct span take_word(struct span *rest) {
    for (size_t n; (n = space_at(rest->start, rest->end));)
        rest->start += n;
    struct span word = {rest->start, rest->start};
    while (word.end < rest->end && !space_at(word.end, rest->end))
        word.end++;
    rest->start = word.end;
    return word;
}

static bool is_word(struct span span, const char *word) {
    return length(span) == strlen(word) && strncasecmp(span.start, word, length(span)) == 0;
}

static bool normalise(const char *text, char url[URL_BYTES]) {
    CURLU *parts = curl_url();
    char *whole = NULL;
    bool is_sound = parts && curl_url_set(parts, CURLUPART_URL, text, 0) == CURLUE_OK &&
                    curl_url_get(parts, CURLUPART_URL, &whole, 0) == CURLUE_OK &&
                    (str_starts_with(whole, "http://") || str_starts_with(whole, "https://")) &&
                    strlen(whole) < URL_BYTES;
    size_t n = is_sound ? (size_t)snprintf(url, URL_BYTES, "%s", whole) : 0;
    while (n > 0 && url[n - 1] == '/')
        url[--n] = '\0';
    if (n > 0 && str_ends_with(url, "/v1") && url[n - strlen("/v1") - 1] != '/')
        url[n - strlen("/v1")] = '\0';
    curl_free(whole);
    curl_url_cleanup(parts);
    return is_sound;
}

static isotile_status parse_address(const char *text, size_t n_bytes, char url[URL_BYTES],
                                    isotile_error *err) {
    if (memchr(text, '@', n_bytes))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "a server's address cannot hold a password; use --replica-key");
    char given[URL_BYTES], whole[URL_BYTES + 8];
    snprintf(given, sizeof given, "%.*s", (int)min_size(n_bytes, URL_BYTES), text);
    bool has_scheme = strstr(given, "://");
    snprintf(whole, sizeof whole, "%s%s", has_scheme ? "" : "http://", given);
    if (strlen(given) != n_bytes || strpbrk(given, "?#,;\"'") ||
        !(has_scheme || strchr(given, ':')) || !normalise(whole, url))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "\"%.200s\" is no address such as http://HOST:PORT", given);
    return ISOTILE_OK;
}

isotile_status roster_add(struct roster *roster, enum role role, const char *text, size_t n_bytes,
                          isotile_error *err) {
    struct address address = {role};
    TRY(parse_address(text, n_bytes, address.url, err));
    for (size_t i = 0; i < roster->n_addresses; i++) {
        if (strcasecmp(roster->addresses[i].url, address.url) != 0)
            continue;
        if (roster->addresses[i].role == role)
            return ISOTILE_OK;
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is both a replica and a prefiller; choose one", address.url);
    }
    if (roster->n_addresses == MAX_MEMBERS)
        return error_set(err, ISOTILE_ERR_INVALID, "a router can have %d servers", MAX_MEMBERS);
    if (!ARRAY_RESERVE(roster->addresses, roster->capacity, roster->n_addresses + 1))
        return error_no_memory(err);
    roster->addresses[roster->n_addresses++] = address;
    return ISOTILE_OK;
}

static isotile_status add_line(struct roster *roster, struct span line, isotile_error *err) {
    const char *comment = memchr(line.start, '#', length(line));
    line.end = comment ? comment : line.end;
    struct span first = take_word(&line), second = take_word(&line);
    if (length(first) == 0)
        return ISOTILE_OK;
    if (length(second) == 0)
        return roster_add(roster, ROLE_REPLICA, first.start, length(first), err);
    for (enum role role = ROLE_REPLICA; role <= ROLE_PREFILLER; role++)
        if (is_word(first, role_name(role)) && length(take_word(&line)) == 0)
            return roster_add(roster, role, second.start, length(second), err);
    return error_set(err, ISOTILE_ERR_INVALID, "expected `replica URL` or `prefill URL`");
}

isotile_status roster_add_lines(struct roster *roster, const char *text, size_t n_bytes,
                                const char *name, isotile_error *err) {
    for (size_t at = 0, number = 1; at < n_bytes; at++, number++) {
        size_t start = at;
        while (at < n_bytes && text[at] != '\n' && text[at] != '\r')
            at++;
        isotile_status status = add_line(roster, (struct span){text + start, text + at}, err);
        if (status != ISOTILE_OK) {
            error_prefix(err, "%s, line %zu", name, number);
            return status;
        }
        at += at + 1 < n_bytes && text[at] == '\r' && text[at + 1] == '\n';
    }
    return ISOTILE_OK;
}

bool roster_has(const struct roster *roster, enum role role) {
    for (size_t i = 0; i < roster->n_addresses; i++)
        if (roster->addresses[i].role == role)
            return true;
    return false;
}

void roster_free(struct roster *roster) {
    free(roster->addresses);
    *roster = (struct roster){0};
}
