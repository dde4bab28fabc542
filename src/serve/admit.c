#include "serve/admit.h"

#include "base/embedded.h"
#include "base/hash.h"

#include <string.h>
#include <strings.h>

extern const struct embedded_file page_files[];

static enum MHD_Result answer_version(struct exchange *exchange) {
    buf_printf(&exchange->out, "{\"version\":\"%s\"}", isotile_version());
    return exchange_send_out(exchange, JSON_TYPE);
}

static const struct embedded_file *find_file(const char *path) {
    if (path[0] != '/')
        return NULL;
    const char *name = path[1] ? path + 1 : "index.html";
    return embedded_find(page_files, name, strlen(name));
}

static enum MHD_Result answer_file(struct exchange *exchange) {
    const struct embedded_file *file = find_file(exchange->path);
    const char *type = str_ends_with(file->name, ".js")    ? "text/javascript; charset=utf-8"
                       : str_ends_with(file->name, ".css") ? "text/css; charset=utf-8"
                       : str_ends_with(file->name, ".svg") ? "image/svg+xml"
                                                           : "text/html; charset=utf-8";
    struct MHD_Response *response =
        MHD_create_response_from_buffer(file->n_bytes, (void *)file->bytes, MHD_RESPMEM_PERSISTENT);
    exchange_add_header(&response, "Content-Security-Policy",
                        "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
    return exchange_send(exchange, HTTP_OK, response, type);
}

static enum MHD_Result answer_preflight(struct exchange *exchange) {
    const char *wanted = exchange_header(exchange, "Access-Control-Request-Headers");
    struct MHD_Response *response =
        MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    exchange_add_header(&response, "Access-Control-Allow-Methods", "GET, POST");
    exchange_add_header(&response, "Access-Control-Allow-Headers", wanted ? wanted : "*");
    exchange_add_header(&response, "Access-Control-Max-Age", "600");
    return exchange_send(exchange, HTTP_NO_CONTENT, response, NULL);
}

static const struct route version_route = {"GET", "/version", answer_version, .is_public = true};
static const struct route file_route = {"GET", NULL, answer_file, .is_public = true};
static const struct route preflight_route = {"OPTIONS", NULL, answer_preflight, .is_public = true};

static bool matches(const struct route *route, const char *path) {
    size_t n = strcspn(route->path, "*");
    return strncmp(path, route->path, n) == 0 &&
           (route->path[n] || !path[n] || strcmp(path + n, "/") == 0);
}

static const struct route *find_own(const struct site *site, const char *path) {
    for (const struct route *route = site->routes; route < site->routes + site->n_routes; route++)
        if (matches(route, path))
            return route;
    return NULL;
}

/* A name may have slashes, so it ends where a route begins. */
static void take_url_model(struct exchange *exchange) {
    static const char prefix[] = "/models/";
    const char *name =
        str_starts_with(exchange->path, prefix) ? exchange->path + strlen(prefix) : "";
    for (const char *end = name; *end && (end = strchr(end + 1, '/'));) {
        if (find_own(exchange->server->options.site, end)) {
            buf_append(&exchange->url_model, name, (size_t)(end - name));
            exchange->path = end;
            return;
        }
    }
    name = MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, "model");
    if (name)
        buf_puts(&exchange->url_model, name);
}

static const struct route *find_route(const struct site *site, const char *path) {
    const struct route *own = find_own(site, path);
    return own                             ? own
           : matches(&version_route, path) ? &version_route
           : find_file(path)               ? &file_route
                                           : NULL;
}

static struct digest hash_key(const char *key) {
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, key, strlen(key));
    return hasher_finish(&hasher);
}

/* Comparing hashes in constant time gives away neither the key's bytes nor its length. */
static bool is_key(const char *given, const char *key) {
    struct digest ours = hash_key(key), theirs = hash_key(given + strspn(given, " "));
    return sodium_memcmp(&ours, &theirs, sizeof ours) == 0;
}

/* Anthropic's clients have a header of their own, and may send both. */
static bool has_key(const struct exchange *exchange) {
    const char *key = exchange->server->options.api_key;
    const char *bearer = exchange_header(exchange, "Authorization");
    const char *bare = exchange_header(exchange, "x-api-key");
    return !key || (bare && is_key(bare, key)) ||
           (bearer && strncasecmp(bearer, "Bearer ", 7) == 0 && is_key(bearer + 7, key));
}

/* A page from anywhere can make a browser post a form without asking first. The browser says so. */
static bool is_foreign(const struct exchange *exchange) {
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");
    bool is_other_site =
        site && (strcmp(site, "cross-site") == 0 || strcmp(site, "same-site") == 0);
    return is_other_site && strcmp(exchange->method, "POST") == 0 &&
           !exchange_allowed_origin(exchange);
}

static bool take_route(struct exchange *exchange) {
    struct fault *fault = &exchange->fault;
    const char *method = strcmp(exchange->method, "HEAD") == 0 ? "GET" : exchange->method;
    take_url_model(exchange);
    bool is_preflight = strcmp(method, "OPTIONS") == 0 && exchange_allowed_origin(exchange);
    const struct route *route = is_preflight
                                    ? &preflight_route
                                    : find_route(exchange->server->options.site, exchange->path);
    exchange->route = route;
    if (!route && (str_starts_with(exchange->path, "/v1/audio/") ||
                   str_starts_with(exchange->path, "/v1/images/")))
        return fault_set(
            fault, HTTP_BAD_REQUEST, NULL, "unsupported_url",
            "images and audio are not supported; this server reads and writes only text");
    if (!route)
        return fault_set(
            fault, HTTP_NOT_FOUND, NULL, "unknown_url",
            "there is nothing at %.200s; an OpenAI client's base URL ends in /v1, and "
            "an Anthropic client's does not; the routes are /v1/chat/completions, /v1/completions, "
            "/v1/responses, /v1/messages, /v1/embeddings and /v1/models, and no reply is stored",
            exchange->path);
    if (exchange->url_model.failed)
        return fault_no_memory(fault);
    if (strcmp(method, route->method) != 0)
        return fault_set(fault, HTTP_METHOD_NOT_ALLOWED, NULL, "method_not_allowed",
                         "%.200s takes %s, not %.20s", exchange->path, route->method, method);
    return true;
}

static bool check_caller(struct exchange *exchange) {
    const struct route *route = exchange->route;
    struct fault *fault = &exchange->fault;
    if (is_foreign(exchange))
        return fault_set(fault, HTTP_FORBIDDEN, NULL, "origin_not_allowed",
                         "pages of other origins may call this server only with --cors-origin");
    if (route->needs_key && !exchange->server->options.api_key)
        return fault_set(fault, HTTP_FORBIDDEN, NULL, "api_key_required",
                         "%s is for trainers, and without a key anyone could stop or change the "
                         "model; start the server with --api-key or ISOTILE_API_KEY",
                         route->path);
    if (!route->is_public && !has_key(exchange))
        return fault_set(
            fault, HTTP_UNAUTHORIZED, NULL, "invalid_api_key",
            "the API key is wrong or missing; send it as \"Authorization: Bearer KEY\" or as "
            "\"x-api-key: KEY\"");
    return true;
}

bool admit(struct exchange *exchange) {
    struct fault *fault = &exchange->fault;
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    if (!take_route(exchange) || !check_caller(exchange))
        return false;
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return fault_set(fault, HTTP_UNSUPPORTED_ENCODING, NULL, "unsupported_encoding",
                         "the body is encoded as %.20s; send it uncompressed", encoding);
    if (!exchange->subject || exchange->server->is_draining)
        return fault_set(fault, HTTP_UNAVAILABLE, NULL, "not_ready", "the server is %s",
                         exchange->server->is_draining ? "shutting down"
                                                       : exchange->server->options.site->starting);
    return true;
}
