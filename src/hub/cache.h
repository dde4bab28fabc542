/* cache: one repository's folder in the Hugging Face cache, which we share with huggingface_hub.
 *
 *   models--OWNER--NAME/blobs/ETAG              a file's content, whole and checked
 *                       blobs/ETAG.incomplete   a download under way, or to be resumed
 *                       snapshots/COMMIT/FILE   a relative link to a blob
 *                       refs/REVISION           the commit that a revision meant when last asked
 *                       trees/COMMIT.json       huggingface_hub's listing of a commit, only read
 *                       .isotile/COMMIT.json    ours, which needs no hashes
 *   .locks/models--OWNER--NAME/ETAG.lock        held while a blob is written
 *
 * Everything appears under its final name by a rename, so readers need no lock. */
#pragma once

#include "base/json.h"
#include "hub/name.h"

#include <limits.h>

struct cache {
    const char *root;
    char folder_name[NAME_BYTES + 16];
};

/* A path that is too long is cut to a length that the system still refuses. */
struct cache_path {
    char text[PATH_MAX + 1];
};

/* Borrows the root, and touches nothing. */
void cache_init(struct cache *cache, const char *root, const char *repository);

/* A path within the repository's folder. Use as `cache_path(...).text`. */
struct cache_path cache_path(const struct cache *cache, const char *format, ...) PRINTF_LIKE(2, 3);
struct cache_path cache_lock_path(const struct cache *cache, const char *etag);

/* False if the revision is neither a commit nor in the cache. */
bool cache_read_ref(const struct cache *cache, const char *revision,
                    char commit[COMMIT_DIGITS + 1]);
isotile_status cache_write_ref(const struct cache *cache, const char *revision, const char *commit,
                               isotile_error *err);

/* A listing (see choose.h) that the caller releases, or NULL if none was saved. */
json_t *cache_read_listing(const struct cache *cache, const char *commit);
isotile_status cache_write_listing(const struct cache *cache, const char *commit, json_t *listing,
                                   isotile_error *err);

/* Adds the files that the snapshot holds to a listing. */
isotile_status cache_list_snapshot(const struct cache *cache, const char *commit, json_t *listing,
                                   isotile_error *err);

/* Makes a blob appear as a file of a snapshot. */
isotile_status cache_link(const struct cache *cache, const char *commit, const char *file,
                          const char *etag, isotile_error *err);

/* Creates the folders that lead to a path. */
isotile_status cache_create_parents(struct cache_path path, isotile_error *err);

/* The room on the cache's disk, or UINT64_MAX if that is unknown. */
uint64_t cache_free_bytes(const struct cache *cache);

/* Removes the repository's folder if nothing was stored in it. */
void cache_remove_if_empty(const struct cache *cache);
