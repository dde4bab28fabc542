/* The public functions that need no model, and the rules for structs that carry their size. */
#include "api/handles.h"

#include "hub/hub.h"

#include <inttypes.h>
#include <stdlib.h>

const char *isotile_version(void) {
    return ISOTILE_VERSION;
}

void isotile_free(void *memory) {
    free(memory);
}

static size_t stated_size(const void *theirs) {
    return *(const size_t *)theirs;
}

isotile_status api_read_struct(void *ours, size_t our_size, const void *theirs,
                               isotile_error *err) {
    if (!theirs)
        return ISOTILE_OK;
    size_t size = stated_size(theirs);
    if (size < sizeof size || size > 4096)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "a struct gives its size as %zu; set `size` to the struct's sizeof", size);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i] != 0)
            return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                             "the program sets an option that isotile %s does not have; update the "
                             "library",
                             ISOTILE_VERSION);
    memcpy(ours, theirs, min_size(size, our_size));
    return ISOTILE_OK;
}

isotile_status api_check_flags(uint64_t flags, uint64_t known, isotile_error *err) {
    if (flags & ~known)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the flags 0x%" PRIx64 " mean nothing to this function in isotile %s",
                         flags & ~known, ISOTILE_VERSION);
    return ISOTILE_OK;
}

void api_write_struct(void *theirs, const void *ours, size_t our_size) {
    size_t size = stated_size(theirs), skip = sizeof size;
    if (size <= skip)
        return;
    memset((char *)theirs + skip, 0, size - skip);
    memcpy((char *)theirs + skip, (const char *)ours + skip, min_size(size, our_size) - skip);
}

static isotile_status resolve(struct hub_request request, const isotile_hub_options *given,
                              char **path, isotile_error *err) {
    *path = NULL;
    isotile_hub_options options = {0};
    TRY(api_read_struct(&options, sizeof options, given, err));
    if (!request.model)
        return error_set(err, ISOTILE_ERR_INVALID, "no model was given");
    request.progress = options.progress;
    request.progress_user = options.progress_user;
    return hub_resolve(&request, path, err);
}

isotile_status api_locate(const char *model, const isotile_hub_options *hub, bool needs_weights,
                          char **path, isotile_error *err) {
    return resolve((struct hub_request){model, .skip_weights = !needs_weights}, hub, path, err);
}

isotile_status api_locate_adapter(const char *adapter, const isotile_hub_options *hub, char **path,
                                  isotile_error *err) {
    isotile_status status =
        resolve((struct hub_request){adapter, .is_adapter = true}, hub, path, err);
    if (status != ISOTILE_OK)
        error_prefix(err, "cannot find the adapter");
    return status;
}

isotile_status isotile_pull(const char *model, const isotile_hub_options *options, char **path,
                            isotile_error *err) {
    return resolve((struct hub_request){model, .refresh = true}, options, path, err);
}
