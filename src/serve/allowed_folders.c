#include "serve/allowed_folders.h"

#include "base/file.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ENTRIES = 100000, /* links may lead in circles */
    MOST_DEPTH = 16
};

struct walk {
    struct allowed_folders allowed;
    size_t n_entries;
};

static bool is_within(const char *real, const char *folder) {
    char *root = realpath(folder, NULL);
    size_t n = root ? strlen(root) : 0;
    bool is_inside = root && strncmp(real, root, n) == 0 && (n == 1 || !real[n] || real[n] == '/');
    free(root);
    return is_inside;
}

/* The real path of something that exists in an allowed folder, or NULL. */
static char *resolve(struct allowed_folders allowed, const char *path) {
    char *real = path ? realpath(path, NULL) : NULL;
    for (size_t i = 0; real && i < allowed.n_paths; i++)
        if (is_within(real, allowed.paths[i]))
            return real;
    free(real);
    return NULL;
}

/* An index may name a shard at any depth. */
static bool stays_inside(struct walk *walk, const char *folder, size_t depth) {
    DIR *entries = depth < MOST_DEPTH ? opendir(folder) : NULL;
    bool is_sound = entries != NULL;
    for (const struct dirent *entry; is_sound && (entry = readdir(entries));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        char *path = str_format("%s/%s", folder, entry->d_name);
        char *real = resolve(walk->allowed, path);
        is_sound = real && ++walk->n_entries < MOST_ENTRIES &&
                   (!path_is_folder(real) || stays_inside(walk, real, depth + 1));
        free(real);
        free(path);
    }
    if (entries)
        closedir(entries);
    return is_sound;
}

bool allowed_folders_resolve(struct allowed_folders allowed, const char *path, const char *param,
                             char **real, struct fault *fault) {
    *real = NULL;
    if (allowed.n_paths == 0)
        return fault_set(
            fault, HTTP_FORBIDDEN, param, "path_not_allowed",
            "this server loads weights from no folder; start it with --weights-folder, "
            "or send them as a safetensors body");
    char *whole = path[0] == '/' ? strdup(path) : str_format("%s/%s", allowed.paths[0], path);
    *real = resolve(allowed, whole);
    free(whole);
    if (!*real || !path_is_folder(*real))
        return fault_set(fault, HTTP_FORBIDDEN, param, "path_not_allowed",
                         "\"%.200s\" is no folder within those that --weights-folder allows, and "
                         "nothing is downloaded",
                         path);
    return stays_inside(&(struct walk){allowed}, *real, 0) ||
           fault_set(fault, HTTP_FORBIDDEN, param, "path_not_allowed",
                     "\"%.200s\" has a link that is broken, goes in circles or leads out of the "
                     "folders that --weights-folder allows, or a folder that cannot be read",
                     path);
}
