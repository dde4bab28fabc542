#include "base/path.h"

#include "base/ascii.h"
#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_stays_inside(const char *path) {
    for (const char *at = path; *at; at++) {
        if ((uint8_t)*at < ' ' || *at == '\x7f')
            return false;
    }
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
}

bool path_parse_part(const char *path, struct path_part *part) {
    static const char pattern[] = "-#####-of-#####.gguf";
    size_t length = strlen(path), n_pattern = sizeof pattern - 1;
    if (length < n_pattern)
        return false;
    const char *tail = path + length - n_pattern;
    for (size_t i = 0; i < n_pattern; i++) {
        if (pattern[i] == '#' ? !ascii_is_digit(tail[i]) : tail[i] != pattern[i])
            return false;
    }
    part->stem_bytes = length - n_pattern;
    part->number = strtoul(tail + strlen("-"), NULL, 10);
    part->n_parts = strtoul(tail + strlen("-#####-of-"), NULL, 10);
    return part->number >= 1 && part->number <= part->n_parts;
}

char *path_of_part(const char *path, const struct path_part *part, size_t number) {
    return str_format("%.*s-%05zu-of-%05zu.gguf", (int)part->stem_bytes, path, number,
                      part->n_parts);
}
