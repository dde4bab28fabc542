#include "store/quota.h"

#include "base/buf.h"
#include "base/platform.h"
#include "store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    N_FANS = 256,
    MEASURINGS_PER_QUOTA = 50,
    STALE_SECONDS = 600 /* after which an unfinished file has lost its writer */
};

struct entry {
    struct timespec used;
    uint64_t n_bytes;
    char name[STORE_NAME_BYTES];
};

struct listing {
    struct entry *entries;
    size_t n_entries, capacity;
    uint64_t n_bytes;
};

/* What follows an object's name, or NULL if it does not begin with one. */
static const char *after_object_name(const char *name) {
    if (strspn(name, "0123456789abcdef") != 2 * DIGEST_BYTES || name[2 * DIGEST_BYTES] != '.')
        return NULL;
    const char *suffix = name + 2 * DIGEST_BYTES + 1;
    size_t n = strspn(suffix, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return n > 0 && n < STORE_SUFFIX_BYTES ? suffix + n : NULL;
}

static void list_file(int fan, const char *name, struct listing *listing) {
    const char *rest = after_object_name(name);
    struct stat info;
    if (!rest || (rest[0] && !str_ends_with(rest, ".tmp")) ||
        fstatat(fan, name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
        return;
    if (rest[0] && time(NULL) - info.st_mtime > STALE_SECONDS && unlinkat(fan, name, 0) == 0)
        return;
    listing->n_bytes += (uint64_t)info.st_size;
    if (rest[0] || !ARRAY_RESERVE(listing->entries, listing->capacity, listing->n_entries + 1))
        return;
    struct entry *entry = &listing->entries[listing->n_entries++];
    *entry = (struct entry){STAT_MODIFIED(info), (uint64_t)info.st_size};
    memcpy(entry->name, name, (size_t)(rest - name));
}

static void list_folder(const char *folder, struct listing *listing) {
    for (unsigned byte = 0; byte < N_FANS; byte++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%02x", folder, byte);
        DIR *fan = opendir(path);
        if (!fan)
            continue;
        for (struct dirent *file; (file = readdir(fan));)
            list_file(dirfd(fan), file->d_name, listing);
        closedir(fan);
    }
}

static int by_use(const void *left, const void *right) {
    struct timespec a = ((const struct entry *)left)->used, b = ((const struct entry *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static bool is_above_high_mark(const struct quota *quota, uint64_t n_bytes) {
    return n_bytes > quota->most_bytes / 100 * 90;
}

static void evict(const struct quota *quota, struct listing *listing, size_t n_more) {
    qsort(listing->entries, listing->n_entries, sizeof *listing->entries, by_use);
    for (size_t i = 0; i < listing->n_entries && listing->n_bytes + n_more > quota_low_mark(quota);
         i++) {
        const struct entry *entry = &listing->entries[i];
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%.2s/%s", quota->folder, entry->name, entry->name);
        unlink(path);
        listing->n_bytes -= entry->n_bytes;
    }
}

void quota_admit(struct quota *quota, size_t n_bytes) {
    if (!quota->is_measured || quota->written_bytes > quota->most_bytes / MEASURINGS_PER_QUOTA ||
        is_above_high_mark(quota, quota->found_bytes + quota->written_bytes + n_bytes)) {
        struct listing listing = {0};
        list_folder(quota->folder, &listing);
        if (listing.entries && is_above_high_mark(quota, listing.n_bytes + n_bytes))
            evict(quota, &listing, n_bytes);
        free(listing.entries);
        *quota = (struct quota){quota->folder, quota->most_bytes, listing.n_bytes, 0, true};
    }
    quota->written_bytes += n_bytes;
}
