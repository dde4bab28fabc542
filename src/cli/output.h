/* output: a whole result, into the file that a flag names. */
#pragma once

#include "base/error.h"

/* A path of "-" is standard output. A plain file appears only when it is whole. */
isotile_status output_write(const char *path, const void *bytes, size_t n_bytes,
                            isotile_error *err);
