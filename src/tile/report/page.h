/* page: the files of page/, which the build turns into arrays (cmake/embed.cmake). */
#pragma once

#include <stddef.h>

struct report_file {
    const char *name; /* NULL after the last */
    const unsigned char *bytes;
    size_t n_bytes;
};

extern const struct report_file report_files[];
