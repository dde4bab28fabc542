/* path: what the names of model files mean. Nothing here touches the disk. */
#pragma once

#include "base/util.h"

/* What follows the last slash. */
const char *path_name(const char *path);

/* Whether a path that a file or a server gave stays below the folder that it is joined to: it is
 * relative, and has no control character and no empty, "." or ".." component. */
bool path_stays_inside(const char *path);

/* One file of a split GGUF model, which is called <stem>-00002-of-00005.gguf. */
struct path_part {
    size_t stem_bytes;
    size_t number; /* from 1 */
    size_t n_parts;
};

/* False if the path is not named like such a file. */
bool path_parse_part(const char *path, struct path_part *part);

/* The path of part `number` of the model that `path` is a part of. The caller frees it. */
char *path_of_part(const char *path, const struct path_part *part, size_t number);
