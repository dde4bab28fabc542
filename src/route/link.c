#include "route/link.h"

#include "serve/exchange.h"
#include "serve/relay.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    CONNECT_MILLISECONDS = 3000
};

static size_t take_body(char *bytes, size_t size UNUSED, size_t n_bytes, void *context) {
    struct link *link = context;
    buf_append(&link->received, bytes, n_bytes);
    link->n_heard_bytes += n_bytes;
    bool is_too_long = link->most_bytes && link->received.size > link->most_bytes;
    return link->received.failed || is_too_long ? 0 : n_bytes;
}

static size_t take_header(char *line, size_t size UNUSED, size_t n_bytes, void *context) {
    static const char name[] = IGNORED_HEADER ":";
    struct link *link = context;
    link->n_heard_bytes += n_bytes;
    if (n_bytes >= sizeof name && strncasecmp(line, name, sizeof name - 1) == 0)
        for (size_t i = sizeof name - 1; i < n_bytes; i++)
            if (line[i] > ' ')
                buf_putc(&link->ignored, line[i]);
    if (link->ignored.failed)
        return 0;
    long status = 0;
    curl_easy_getinfo(link->easy, CURLINFO_RESPONSE_CODE, &status);
    if (n_bytes <= strlen("\r\n") && status >= HTTP_OK)
        link->status = status;
    return n_bytes;
}

struct link *link_create(void) {
    struct link *link = calloc(1, sizeof *link);
    if (!link || !(link->multi = curl_multi_init()) || !(link->easy = curl_easy_init())) {
        link_destroy(link);
        return NULL;
    }
    CURL *easy = link->easy;
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MILLISECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, link);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, link);
    return link;
}

void link_destroy(struct link *link) {
    if (!link)
        return;
    if (link->easy)
        link_stop(link);
    curl_easy_cleanup(link->easy);
    curl_multi_cleanup(link->multi);
    free(link);
}

/* An empty value takes away one of libcurl's own headers, and NULL adds none. */
static bool add_header(struct link *link, const char *start, const char *value) {
    if (!value)
        return true;
    char *line = str_format("%s%s", start, value);
    struct curl_slist *headers = line ? curl_slist_append(link->headers, line) : NULL;
    free(line);
    link->headers = headers ? headers : link->headers;
    return headers;
}

void link_start(struct link *link, const struct link_request *request) {
    CURL *easy = link->easy;
    char *model = curl_easy_escape(easy, request->model ? request->model : "", 0);
    char *url = model ? str_format("%s%s%s%s", request->url, request->path,
                                   model[0] ? "?model=" : "", model)
                      : NULL;
    curl_free(model);
    bool is_ready =
        url && curl_easy_setopt(easy, CURLOPT_URL, url) == CURLE_OK &&
        add_header(link, "Expect:", "") && add_header(link, "Content-Type: ", JSON_TYPE) &&
        add_header(link, "Authorization: Bearer ", request->key) &&
        add_header(link, ANTHROPIC_HEADER ": ", request->is_anthropics ? "2023-06-01" : NULL) &&
        add_header(link, RELAY_HEADER ": ", request->relay);
    free(url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, link->headers);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(request->timeout_seconds * 1000));
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->n_bytes);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    if (!request->body)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    link->most_bytes = request->most_bytes;
    link->is_done = !is_ready || curl_multi_add_handle(link->multi, easy) != CURLM_OK;
    link->result = link->is_done ? CURLE_OUT_OF_MEMORY : CURLE_OK;
}

static void perform(struct link *link) {
    int n;
    CURLMcode code = curl_multi_perform(link->multi, &n);
    const CURLMsg *message = curl_multi_info_read(link->multi, &n);
    link->is_done = code != CURLM_OK || message;
    bool has_result = message && !link->received.failed && !link->ignored.failed;
    if (link->is_done)
        link->result = has_result ? message->data.result : CURLE_OUT_OF_MEMORY;
}

bool link_wait_beside(struct link *link, int fd, int milliseconds) {
    if (link->is_done)
        return false;
    /* It does not wait if libcurl has something to do now. */
    struct curl_waitfd other = {fd, CURL_WAIT_POLLIN};
    curl_multi_poll(link->multi, &other, fd >= 0, milliseconds, NULL);
    perform(link);
    return other.revents != 0;
}

void link_wait(struct link *link, int milliseconds) {
    link_wait_beside(link, -1, milliseconds);
}

void link_stop(struct link *link) {
    curl_multi_remove_handle(link->multi, link->easy);
    curl_easy_setopt(link->easy, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(link->headers);
    buf_free(&link->received);
    buf_free(&link->ignored);
    *link = (struct link){.multi = link->multi, .easy = link->easy};
}

bool link_is_unreachable(const struct link *link) {
    long n_sent = 0;
    curl_easy_getinfo(link->easy, CURLINFO_REQUEST_SIZE, &n_sent);
    return link->result == CURLE_COULDNT_CONNECT || link->result == CURLE_COULDNT_RESOLVE_HOST ||
           (link->result == CURLE_OPERATION_TIMEDOUT && n_sent == 0);
}
