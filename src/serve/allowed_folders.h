/* allowed_folders: whether a client may have the server read a folder. */
#pragma once

#include "serve/fault.h"

struct allowed_folders {
    const char *const *paths; /* as the operator gave them */
    size_t n_paths;
};

/* Gives the folder's real path, which the caller frees, if the folder and all that its links lead
 * to lie within allowed ones. A relative path starts from the first of those. The fault does not
 * tell whether something exists outside them. */
bool allowed_folders_resolve(struct allowed_folders allowed, const char *path, const char *param,
                             char **real, struct fault *fault);
