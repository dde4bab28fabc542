#include "hub/remote.h"

#include "base/buf.h"
#include "base/path.h"
#include "hub/choose.h"

#include <string.h>

#define UNRESERVED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
    MAX_LISTING_BYTES = 64 << 20
};

static void append_escaped(struct buf *url, const char *text, const char *plain) {
    for (; *text; text++) {
        if (strchr(plain, *text))
            buf_putc(url, *text);
        else
            buf_printf(url, "%%%02X", (uint8_t)*text);
    }
}

/* Asks for a file at a revision or, if `file` is NULL, for the description of the revision. */
static isotile_status ask(const struct remote *remote, const char *revision, const char *file,
                          struct http_request request, struct http_reply *reply,
                          isotile_error *err) {
    struct buf url = {0};
    buf_printf(&url, file ? "%s/%s/resolve/" : "%s/api/models/%s/revision/",
               remote->settings->endpoint, remote->name->repository);
    append_escaped(&url, revision, UNRESERVED);
    if (file) {
        buf_putc(&url, '/');
        append_escaped(&url, file, UNRESERVED "/");
    }
    request.url = url.data;
    isotile_status status =
        url.failed ? error_no_memory(err) : http_send(remote->http, &request, reply, err);
    buf_free(&url);
    return status;
}

/* `file` is NULL as long as it is not known that the repository exists. */
static isotile_status explain_refusal(const struct remote *remote, const struct http_reply *reply,
                                      const char *file, isotile_error *err) {
    const char *host = http_host(remote->http), *repository = remote->name->repository;
    const char *revision = remote->name->revision, *code = reply->error_code;
    const isotile_error *problem = &remote->settings->token_problem;
    const char *sign_in =
        remote->settings->token ? "check that your token (HF_TOKEN) is valid and has access"
        : problem->status == ISOTILE_ERR_FORMAT ? problem->message
                                                : "set HF_TOKEN to a token that has access";
    bool is_denied = reply->status == 401 || reply->status == 403;
    if (strcmp(code, "GatedRepo") == 0)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s is gated; accept its terms on its page at %s, and %s", repository,
                         host, sign_in);
    if (strcmp(code, "RevisionNotFound") == 0)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s has no revision \"%s\"; give a branch, a tag or a commit after the @",
                         repository, revision);
    if (file && is_denied)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s denies access to %s of %s (HTTP %ld); if the model is gated, accept "
                         "its terms and %s",
                         host, file, repository, reply->status, sign_in);
    if (file && reply->status == 404)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s lacks the file %s, which the model needs; try another revision or "
                         "repository",
                         repository, file);
    if (is_denied || reply->status == 404) {
        bool doubts_revision = !*code && strcmp(revision, "main") != 0;
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s%s%s is neither a local path nor a model that %s serves (HTTP %ld); "
                         "check the spelling, and if the model is private or gated, %s",
                         repository, doubts_revision ? "@" : "", doubts_revision ? revision : "",
                         host, reply->status, sign_in);
    }
    return error_set(err, ISOTILE_ERR_NETWORK, "%s answered HTTP %ld for %s%s%s; %s", host,
                     reply->status, repository, *reply->error_message ? ": " : "",
                     reply->error_message,
                     http_is_outage(reply->status) ? "try again later" : "check HF_ENDPOINT");
}

static isotile_status not_a_hub(const struct remote *remote, const char *missing,
                                isotile_error *err) {
    return error_set(err, ISOTILE_ERR_NETWORK,
                     "%s does not answer like a model hub (it gave no valid %s); check HF_ENDPOINT "
                     "and any proxy",
                     http_host(remote->http), missing);
}

static bool set_commit(struct remote *remote, const char *commit) {
    if (!commit || !name_is_hash(commit, COMMIT_DIGITS))
        return false;
    memcpy(remote->commit, commit, sizeof remote->commit);
    return true;
}

static isotile_status gather(void *user, uint64_t offset, const char *bytes, size_t n_bytes,
                             isotile_error *err) {
    struct buf *body = user;
    if (offset > MAX_LISTING_BYTES)
        return error_set(err, ISOTILE_ERR_NETWORK,
                         "the hub's list of files has no end; check HF_ENDPOINT");
    buf_truncate(body, offset);
    buf_append(body, bytes, n_bytes);
    return body->failed ? error_no_memory(err) : ISOTILE_OK;
}

static isotile_status list_by_probing(struct remote *remote, const char *revision, json_t *listing,
                                      isotile_error *err) {
    struct http_reply reply;
    TRY(ask(remote, revision, "config.json", (struct http_request){0}, &reply, err));
    bool exists = reply.status == 200 || strcmp(reply.error_code, "EntryNotFound") == 0;
    if (!exists)
        return explain_refusal(remote, &reply, NULL, err);
    if (*remote->name->tag)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s does not list the files of %s; download the .gguf file yourself and "
                         "give its path, or unset HF_ENDPOINT",
                         http_host(remote->http), remote->name->repository);
    if (!set_commit(remote, reply.commit))
        return not_a_hub(remote, "commit", err);
    const char *file;
    for (size_t i = 0; (file = choose_candidate(i)); i++) {
        TRY(ask(remote, remote->commit, file, (struct http_request){0}, &reply, err));
        if (reply.status != 200 && reply.status != 404)
            return explain_refusal(remote, &reply, file, err);
        if (reply.status == 200 && json_object_set_new(listing, file, json_true()) != 0)
            return error_no_memory(err);
    }
    return ISOTILE_OK;
}

static isotile_status add_siblings(const json_t *siblings, json_t *listing, isotile_error *err) {
    for (size_t i = 0; i < json_array_size(siblings); i++) {
        const char *file = json_string_value(json_member(json_array_get(siblings, i), "rfilename"));
        if (file && path_stays_inside(file) && json_object_set_new(listing, file, json_true()) != 0)
            return error_no_memory(err);
    }
    return ISOTILE_OK;
}

isotile_status remote_list(struct remote *remote, const char *revision, json_t *listing,
                           isotile_error *err) {
    struct buf body = {0};
    struct http_reply reply;
    struct http_request request = {.receive = gather, .user = &body};
    isotile_status status = ask(remote, revision, NULL, request, &reply, err);
    json_t *info = NULL;
    if (status == ISOTILE_OK && reply.status == 200)
        json_parse(body.data, body.size, "", &info, NULL);
    buf_free(&body);
    TRY(status);

    const json_t *siblings = json_member(info, "siblings");
    if (json_is_array(siblings) && set_commit(remote, json_string_value(json_member(info, "sha"))))
        status = add_siblings(siblings, listing, err);
    else if (http_is_outage(reply.status))
        status = explain_refusal(remote, &reply, NULL, err);
    else /* If it is the model that is missing and not the listing, this finds out. */
        status = list_by_probing(remote, revision, listing, err);
    json_decref(info);
    return status;
}

isotile_status remote_describe(const struct remote *remote, struct remote_file *file,
                               isotile_error *err) {
    struct http_reply reply;
    TRY(ask(remote, remote->commit, file->name, (struct http_request){0}, &reply, err));
    if (reply.status != 200)
        return explain_refusal(remote, &reply, file->name, err);
    if (reply.etag[strspn(reply.etag, UNRESERVED)] || !path_stays_inside(reply.etag))
        return not_a_hub(remote, "ETag", err);
    _Static_assert(sizeof file->etag == sizeof reply.etag, "an ETag is copied whole");
    memcpy(file->etag, reply.etag, sizeof file->etag);
    file->size_bytes = reply.size_bytes;
    return ISOTILE_OK;
}

isotile_status remote_download(const struct remote *remote, const char *file,
                               struct http_request request, isotile_error *err) {
    struct http_reply reply;
    request.is_download = true;
    TRY(ask(remote, remote->commit, file, request, &reply, err));
    return reply.status / 100 == 2 ? ISOTILE_OK : explain_refusal(remote, &reply, file, err);
}
