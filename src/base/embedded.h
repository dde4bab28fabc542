/* embedded: files that the build has turned into arrays (cmake/embed.cmake). */
#pragma once

#include "base/util.h"

#include <string.h>

/* A list of them ends with a zeroed one. */
struct embedded_file {
    const char *name;
    const unsigned char *bytes;
    size_t n_bytes;
};

/* NULL if none has the name. */
static inline const struct embedded_file *embedded_find(const struct embedded_file *files,
                                                        const char *name, size_t n_bytes) {
    for (; files->name; files++)
        if (strncmp(files->name, name, n_bytes) == 0 && !files->name[n_bytes])
            return files;
    return NULL;
}
