#include "hub/http.h"

#include "base/ascii.h"
#include "base/buf.h"
#include "base/clock.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_REDIRECTS = 10,
    MAX_TRIES = 4, /* in a row that bring no new byte */
    FIRST_PAUSE_MS = 100
};

struct http {
    const struct hub_settings *settings;
    CURL *curl;
    char *origin; /* the endpoint's scheme://host[:port]/ */
    struct curl_slist *authorization;
    char host[256];
    char problem[CURL_ERROR_SIZE];
};

/* A request under way. */
struct transfer {
    struct http *http;
    const struct http_request *request;
    struct http_reply *reply;
    isotile_error *err;
    isotile_status status; /* of the caller's callbacks */
    uint64_t offset;       /* of the next byte of the body */
    bool has_linked_etag, has_linked_size;
    double patience_seconds, last_heard;
};

static CURLcode library_status;

static void start_library(void) {
    library_status = curl_global_init(CURL_GLOBAL_DEFAULT);
}

isotile_status http_create(const struct hub_settings *settings, struct http **http,
                           isotile_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    if (library_status != CURLE_OK)
        return error_set(err, ISOTILE_ERR_NETWORK, "libcurl cannot start: %s",
                         curl_easy_strerror(library_status));
    struct http *client = calloc(1, sizeof *client);
    if (!client)
        return error_no_memory(err);
    client->settings = settings;
    client->curl = curl_easy_init();

    const char *host = strstr(settings->endpoint, "://") + strlen("://");
    const char *end = host + strcspn(host, "/");
    for (const char *at = host; at < end; at++)
        host = *at == '@' ? at + 1 : host;
    snprintf(client->host, sizeof client->host, "%.*s", (int)(end - host), host);
    client->origin = str_format("%.*s/", (int)(end - settings->endpoint), settings->endpoint);

    char *line = settings->token ? str_format("Authorization: Bearer %s", settings->token) : NULL;
    client->authorization = line ? curl_slist_append(NULL, line) : NULL;
    free(line);
    if (!client->curl || !client->origin || (settings->token && !client->authorization)) {
        http_destroy(client);
        return error_no_memory(err);
    }
    *http = client;
    return ISOTILE_OK;
}

void http_destroy(struct http *http) {
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->authorization);
    free(http->origin);
    free(http);
}

const char *http_host(const struct http *http) {
    return http->host;
}

bool http_is_outage(long status) {
    return status == 408 || status == 429 || (status >= 500 && status != 501);
}

/* ---- libcurl's callbacks ---- */

static long status_so_far(const struct transfer *transfer) {
    long status = 0;
    curl_easy_getinfo(transfer->http->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* Copies the value, without quotes, if the line is the header `name`. */
static bool take_header(const char *line, const char *name, char *value, size_t capacity) {
    size_t n_name = strlen(name);
    if (ascii_compare_n(line, name, n_name) != 0 || line[n_name] != ':')
        return false;
    const char *start = line + n_name + 1;
    start += strspn(start, " \t");
    start += str_starts_with(start, "W/\"") ? 2 : 0;
    size_t length = strcspn(start, "\r\n");
    if (length >= 2 && start[0] == '"' && start[length - 1] == '"') {
        start++;
        length -= 2;
    }
    snprintf(value, capacity, "%.*s", (int)length, start);
    return true;
}

static size_t on_header(char *bytes, size_t one, size_t n_bytes, void *user) {
    struct transfer *transfer = user;
    struct http_reply *reply = transfer->reply;
    transfer->last_heard = clock_seconds();
    char line[512], number[24];
    snprintf(line, sizeof line, "%.*s", (int)min_size(one * n_bytes, sizeof line - 1), bytes);

    take_header(line, "X-Repo-Commit", reply->commit, sizeof reply->commit);
    take_header(line, "X-Error-Code", reply->error_code, sizeof reply->error_code);
    take_header(line, "X-Error-Message", reply->error_message, sizeof reply->error_message);
    /* The linked headers describe the file; the plain ones may describe a redirect or a copy. */
    transfer->has_linked_etag |=
        take_header(line, "X-Linked-Etag", reply->etag, sizeof reply->etag);
    bool is_size = take_header(line, "X-Linked-Size", number, sizeof number);
    transfer->has_linked_size |= is_size;
    if (status_so_far(transfer) == 200) {
        if (!transfer->has_linked_etag)
            take_header(line, "ETag", reply->etag, sizeof reply->etag);
        if (!transfer->has_linked_size)
            is_size = take_header(line, "Content-Length", number, sizeof number);
    }
    if (is_size)
        reply->size_bytes = strtoull(number, NULL, 10);
    if (status_so_far(transfer) == 200) /* and not 206: the server ignores our range */
        transfer->offset = 0;
    return n_bytes;
}

static size_t on_body(char *bytes, size_t one, size_t n_bytes, void *user) {
    struct transfer *transfer = user;
    const struct http_request *request = transfer->request;
    if (status_so_far(transfer) / 100 == 2) {
        transfer->status =
            request->receive(request->user, transfer->offset, bytes, one * n_bytes, transfer->err);
        transfer->offset += n_bytes;
    }
    transfer->last_heard = clock_seconds();
    return transfer->status == ISOTILE_OK ? n_bytes : 0;
}

static bool keep_going(struct transfer *transfer) {
    const struct http_request *request = transfer->request;
    if (transfer->status == ISOTILE_OK && request->keep_going &&
        !request->keep_going(request->user))
        transfer->status =
            error_set(transfer->err, ISOTILE_ERR_CANCELLED, "the download was cancelled");
    return transfer->status == ISOTILE_OK;
}

static int on_tick(void *user, curl_off_t down_total, curl_off_t down_done, curl_off_t up_total,
                   curl_off_t up_done) {
    (void)down_total, (void)down_done, (void)up_total, (void)up_done;
    struct transfer *transfer = user;
    bool is_stalled = clock_seconds() - transfer->last_heard > transfer->patience_seconds;
    return is_stalled || !keep_going(transfer);
}

/* ---- Requests ---- */

static CURLcode exchange(struct transfer *transfer, const char *url) {
    struct http *http = transfer->http;
    CURL *curl = http->curl;
    curl_easy_reset(curl);
    CURLcode code = curl_easy_setopt(curl, CURLOPT_URL, url);
    if (code == CURLE_OK && http->settings->ca_bundle && str_starts_with(url, "https:"))
        code = curl_easy_setopt(curl, CURLOPT_CAINFO, http->settings->ca_bundle);
    char range[24];
    snprintf(range, sizeof range, "%" PRIu64 "-", transfer->offset);
    if (code == CURLE_OK && transfer->offset)
        code = curl_easy_setopt(curl, CURLOPT_RANGE, range);
    if (code != CURLE_OK)
        return code;
    if (str_starts_with(url, http->origin))
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, http->authorization);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!transfer->request->receive);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "isotile");
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)transfer->patience_seconds);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->problem);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    transfer->last_heard = clock_seconds();
    code = curl_easy_perform(curl);
    transfer->reply->status = status_so_far(transfer);
    return code == CURLE_ABORTED_BY_CALLBACK ? CURLE_OPERATION_TIMEDOUT : code;
}

/* We follow redirects ourselves: older versions of libcurl pass the token on to another port. */
static CURLcode follow(struct transfer *transfer) {
    *transfer->reply = (struct http_reply){.size_bytes = HTTP_UNKNOWN_SIZE};
    transfer->has_linked_etag = transfer->has_linked_size = false;
    CURLcode code = exchange(transfer, transfer->request->url);
    for (int n_redirects = 0; code == CURLE_OK; n_redirects++) {
        const char *location = NULL;
        curl_easy_getinfo(transfer->http->curl, CURLINFO_REDIRECT_URL, &location);
        if (!location)
            break;
        if (!transfer->request->receive && transfer->has_linked_etag && transfer->has_linked_size) {
            transfer->reply->status = 200; /* the storage behind it has nothing to add */
            break;
        }
        if (n_redirects == MAX_REDIRECTS)
            return CURLE_TOO_MANY_REDIRECTS;
        if (!str_starts_with(location, "https://") && !str_starts_with(location, "http://"))
            return CURLE_UNSUPPORTED_PROTOCOL;
        char *url = strdup(location);
        code = url ? exchange(transfer, url) : CURLE_OUT_OF_MEMORY;
        free(url);
    }
    return code;
}

static bool is_worth_retrying(const struct transfer *transfer, CURLcode code) {
    switch (code) {
    case CURLE_OK:
        return http_is_outage(transfer->reply->status);
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    /* A machine without a network should hear so at once, but a download should outlast a gap. */
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
        return transfer->request->is_download;
    default:
        return false;
    }
}

static isotile_status explain(const struct transfer *transfer, CURLcode code) {
    const struct http *http = transfer->http;
    if (code == CURLE_OUT_OF_MEMORY)
        return error_no_memory(transfer->err);
    if (code == CURLE_OPERATION_TIMEDOUT)
        return error_set(transfer->err, ISOTILE_ERR_NETWORK,
                         "%s sent nothing for %.0f s; check the network, or raise %s", http->host,
                         transfer->patience_seconds,
                         transfer->request->is_download ? "HF_HUB_DOWNLOAD_TIMEOUT"
                                                        : "HF_HUB_ETAG_TIMEOUT");
    bool is_distrust = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    return error_set(transfer->err, ISOTILE_ERR_NETWORK, "%s %s (%s); %s",
                     transfer->reply->status ? "lost the connection to" : "cannot reach",
                     http->host, *http->problem ? http->problem : curl_easy_strerror(code),
                     is_distrust ? "set CURL_CA_BUNDLE to a file of certificates that it trusts"
                                 : "check the network, any proxy and HF_ENDPOINT");
}

isotile_status http_send(struct http *http, const struct http_request *request,
                         struct http_reply *reply, isotile_error *err) {
    const struct hub_settings *settings = http->settings;
    struct transfer transfer = {
        .http = http,
        .request = request,
        .reply = reply,
        .err = err,
        .offset = request->offset,
        .patience_seconds =
            request->is_download ? settings->download_seconds : settings->query_seconds,
    };
    uint64_t furthest = request->offset;
    for (int n_tries = 1;; n_tries++) {
        CURLcode code = follow(&transfer);
        TRY(transfer.status);
        if (code == CURLE_OK && reply->status == 416 && transfer.offset) {
            transfer.offset = 0; /* what we have is longer than the file */
            continue;
        }
        if (transfer.offset > furthest) {
            furthest = transfer.offset;
            n_tries = 1;
        }
        if (n_tries >= MAX_TRIES || !is_worth_retrying(&transfer, code))
            return code == CURLE_OK ? ISOTILE_OK : explain(&transfer, code);
        long pause_ms = (long)FIRST_PAUSE_MS << 2 * (n_tries - 1);
        nanosleep(&(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}, NULL);
        if (!request->is_download)
            transfer.offset = 0;
    }
}
