#include "hub/cache.h"

#include "base/file.h"
#include "base/path.h"

#include <dirent.h>
#include <errno.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MAX_FOLDER_DEPTH = 4 /* at which a snapshot's files are still found */
};

void cache_init(struct cache *cache, const char *root, const char *repository) {
    cache->root = root;
    snprintf(cache->folder_name, sizeof cache->folder_name, "models--%.*s--%s",
             (int)strcspn(repository, "/"), repository, path_name(repository));
}

struct cache_path cache_path(const struct cache *cache, const char *format, ...) {
    struct cache_path path;
    snprintf(path.text, sizeof path.text, "%s/%s/", cache->root, cache->folder_name);
    size_t length = strlen(path.text);
    va_list args;
    va_start(args, format);
    vsnprintf(path.text + length, sizeof path.text - length, format, args);
    va_end(args);
    return path;
}

struct cache_path cache_lock_path(const struct cache *cache, const char *etag) {
    struct cache_path path;
    snprintf(path.text, sizeof path.text, "%s/.locks/%s/%s.lock", cache->root, cache->folder_name,
             etag);
    return path;
}

static bool cut_last_component(struct cache_path *path) {
    char *slash = strrchr(path->text, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

isotile_status cache_create_parents(struct cache_path path, isotile_error *err) {
    cut_last_component(&path);
    if (folder_create(path.text, err) == ISOTILE_OK)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_IO, "%s; HF_HOME can move the cache",
                     err ? err->message : "");
}

/* Leaves a file alone that has the content already, so that a read-only cache can be checked. */
static isotile_status write_text(struct cache_path path, const char *text, isotile_error *err) {
    struct buf old = {0};
    bool is_same = file_read_all(path.text, &old, NULL) == ISOTILE_OK && !strcmp(old.data, text);
    buf_free(&old);
    if (is_same)
        return ISOTILE_OK;
    TRY(cache_create_parents(path, err));
    return file_write_atomic(path.text, text, strlen(text), err);
}

bool cache_read_ref(const struct cache *cache, const char *revision,
                    char commit[COMMIT_DIGITS + 1]) {
    struct buf saved = {0};
    if (!name_is_hash(revision, COMMIT_DIGITS) &&
        file_read_all(cache_path(cache, "refs/%s", revision).text, &saved, NULL) == ISOTILE_OK) {
        buf_truncate(&saved, strcspn(saved.data, "\r\n"));
        revision = saved.data;
    }
    bool is_known = name_is_hash(revision, COMMIT_DIGITS);
    if (is_known)
        memcpy(commit, revision, COMMIT_DIGITS + 1);
    buf_free(&saved);
    return is_known;
}

isotile_status cache_write_ref(const struct cache *cache, const char *revision, const char *commit,
                               isotile_error *err) {
    if (strcmp(revision, commit) == 0)
        return ISOTILE_OK;
    return write_text(cache_path(cache, "refs/%s", revision), commit, err);
}

static bool is_listing(json_t *files) {
    for (void *it = json_object_iter(files); it; it = json_object_iter_next(files, it)) {
        if (!path_stays_inside(json_object_iter_key(it)))
            return false;
    }
    return json_is_object(files);
}

json_t *cache_read_listing(const struct cache *cache, const char *commit) {
    static const char *const folders[] = {".isotile", "trees"};
    json_t *listing = NULL;
    for (size_t i = 0; !listing && i < COUNT_OF(folders); i++) {
        json_t *saved;
        json_read_object(cache_path(cache, "%s/%s.json", folders[i], commit).text, &saved, NULL);
        if (is_listing(json_member(saved, "files")))
            listing = json_incref(json_member(saved, "files"));
        json_decref(saved);
    }
    return listing;
}

isotile_status cache_write_listing(const struct cache *cache, const char *commit, json_t *listing,
                                   isotile_error *err) {
    json_t *saved = json_pack("{sO}", "files", listing);
    char *text = json_to_text(saved, JSON_INDENT(1) | JSON_SORT_KEYS);
    isotile_status status =
        text ? write_text(cache_path(cache, ".isotile/%s.json", commit), text, err)
             : error_no_memory(err);
    free(text);
    json_decref(saved);
    return status;
}

/* A file's name in the listing is its path without the first `n_skipped` bytes. */
static bool list_folder(const char *folder, size_t n_skipped, int depth, json_t *listing) {
    DIR *entries = opendir(folder);
    if (!entries)
        return true;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(entries));) {
        if (entry->d_name[0] == '.')
            continue;
        char *path = str_format("%s/%s", folder, entry->d_name);
        ok = path != NULL;
        if (ok && path_is_file(path))
            ok = json_object_set_new_nocheck(listing, path + n_skipped, json_true()) == 0;
        else if (ok && depth < MAX_FOLDER_DEPTH)
            ok = list_folder(path, n_skipped, depth + 1, listing);
        free(path);
    }
    closedir(entries);
    return ok;
}

isotile_status cache_list_snapshot(const struct cache *cache, const char *commit, json_t *listing,
                                   isotile_error *err) {
    struct cache_path folder = cache_path(cache, "snapshots/%s", commit);
    bool ok = list_folder(folder.text, strlen(folder.text) + 1, 0, listing);
    return ok ? ISOTILE_OK : error_no_memory(err);
}

isotile_status cache_link(const struct cache *cache, const char *commit, const char *file,
                          const char *etag, isotile_error *err) {
    struct cache_path link = cache_path(cache, "snapshots/%s/%s", commit, file);
    TRY(cache_create_parents(link, err));
    struct buf target = {0};
    for (const char *slash = file; (slash = strchr(slash, '/')); slash++)
        buf_puts(&target, "../");
    buf_printf(&target, "../../blobs/%s", etag);
    if (target.failed) {
        buf_free(&target);
        return error_no_memory(err);
    }
    struct cache_path aside = cache_path(cache, "blobs/%08x.link", randombytes_random());
    int failure = symlink(target.data, aside.text) == 0 ? 0 : errno;
    buf_free(&target);
    if (failure == EPERM || failure == EOPNOTSUPP || failure == ENOSYS)
        /* On a file system without links, the snapshot gets the blob itself. */
        failure = rename(cache_path(cache, "blobs/%s", etag).text, link.text) == 0 ? 0 : errno;
    else if (!failure && rename(aside.text, link.text) != 0) {
        failure = errno;
        unlink(aside.text);
    }
    return failure ? file_error(err, "create", link.text, failure) : ISOTILE_OK;
}

uint64_t cache_free_bytes(const struct cache *cache) {
    struct cache_path path = cache_path(cache, "blobs");
    struct statvfs disk;
    while (statvfs(*path.text ? path.text : "/", &disk) != 0) {
        if (!cut_last_component(&path))
            return UINT64_MAX;
    }
    /* Some network file systems report no size at all. */
    return disk.f_blocks ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
}

void cache_remove_if_empty(const struct cache *cache) {
    if (rmdir(cache_path(cache, "blobs").text) != 0 && errno != ENOENT)
        return;
    rmdir(cache_path(cache, "snapshots").text);
    rmdir(cache_path(cache, "%s", "").text);
}
