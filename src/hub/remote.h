/* remote: one repository on the hub or on a mirror. It speaks the hub's protocol, checks what comes
 * back before that can become a path, and puts each refusal into words. */
#pragma once

#include "base/json.h"
#include "hub/http.h"
#include "hub/name.h"

struct remote {
    const struct hub_settings *settings;
    const struct hub_name *name;
    struct http *http;
    char commit[COMMIT_DIGITS + 1]; /* set by remote_list */
};

struct remote_file {
    const char *name;
    char etag[160];
    uint64_t size_bytes; /* may be HTTP_UNKNOWN_SIZE */
};

/* Finds the commit of a revision, and adds its files to `listing`, an object whose keys are names.
 * A mirror that cannot list files is asked for each file that a model's folder may have. */
isotile_status remote_list(struct remote *remote, const char *revision, json_t *listing,
                           isotile_error *err);

/* Fills in the rest of a file whose name is set. */
isotile_status remote_describe(const struct remote *remote, struct remote_file *file,
                               isotile_error *err);

/* Sends a request, in which it sets the URL, for the content of a file. */
isotile_status remote_download(const struct remote *remote, const char *file,
                               struct http_request request, isotile_error *err);
