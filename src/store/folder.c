/* The store in a folder: a file for each object, whose time of change tells its last use. Nothing
 * is synced, since the checksum gives away a file that a crash has torn. */
#include "base/file.h"
#include "store/backends.h"
#include "store/quota.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_QUOTA_BYTES (10ull << 30)

enum {
    PATH_ROOM = 2 * STORE_NAME_BYTES /* for what follows the folder */
};

struct folder_store {
    struct store base;
    char *path;
    struct quota quota;
};

struct object_path {
    char text[PATH_MAX];
};

static struct object_path path_of(const struct store *store, const struct store_item *item) {
    char name[STORE_NAME_BYTES];
    store_name(item, name);
    struct object_path path;
    snprintf(path.text, sizeof path.text, "%s/%.2s/%s", ((const struct folder_store *)store)->path,
             name, name);
    return path;
}

/* Keys and values give prompts away, so a new folder is for its owner alone. */
static isotile_status create_private(const char *path, isotile_error *err) {
    if (path_is_folder(path))
        return ISOTILE_OK;
    TRY(folder_create(path, err));
    chmod(path, S_IRWXU);
    return ISOTILE_OK;
}

static isotile_status probe(struct store *store, size_t lane UNUSED, isotile_error *err) {
    return create_private(((struct folder_store *)store)->path, err);
}

/* The kernel's own times are too coarse to order a chain. A folder that may only be read still
 * serves. */
static isotile_status touch(struct store *store, size_t lane UNUSED, struct store_item *items,
                            size_t n_items, isotile_error *err UNUSED) {
    for (size_t i = n_items; i-- > 0;) {
        struct object_path path = path_of(store, &items[i]);
        struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
        clock_gettime(CLOCK_REALTIME, &times[1]);
        bool is_there = utimensat(AT_FDCWD, path.text, times, AT_SYMLINK_NOFOLLOW) == 0 ||
                        (errno != ENOENT &&
                         (utimensat(AT_FDCWD, path.text, NULL, 0) == 0 || path_is_file(path.text)));
        items[i].presence = is_there ? STORE_PRESENT : STORE_ABSENT;
    }
    return ISOTILE_OK;
}

static isotile_status read_one(const struct store *store, struct store_item *item,
                               isotile_error *err) {
    struct object_path path = path_of(store, item);
    struct file file = {path.text, open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (file.fd < 0)
        return errno == ENOENT ? ISOTILE_OK : file_error(err, "read", path.text, errno);
    struct stat info;
    bool is_whole = fstat(file.fd, &info) == 0 && S_ISREG(info.st_mode) &&
                    (file.size_bytes = (uint64_t)info.st_size) == item->n_bytes &&
                    file_read_at(&file, 0, item->bytes, item->n_bytes, NULL) == ISOTILE_OK;
    item->presence = is_whole ? STORE_PRESENT : STORE_MISSHAPEN;
    close(file.fd);
    return ISOTILE_OK;
}

static isotile_status read_all(struct store *store, size_t lane UNUSED, struct store_item *items,
                               size_t n_items, isotile_error *err) {
    for (size_t i = 0; i < n_items; i++)
        TRY(read_one(store, &items[i], err));
    return ISOTILE_OK;
}

static isotile_status write_each(struct store *store, size_t lane, struct store_item *items,
                                 size_t n_items, isotile_error *err) {
    TRY(probe(store, lane, err)); /* someone may have emptied the cache by removing it */
    for (struct store_item *item = items; item < items + n_items; item++) {
        struct object_path path = path_of(store, item), fan = path;
        *strrchr(fan.text, '/') = '\0';
        quota_admit(&((struct folder_store *)store)->quota, item->n_bytes);
        mkdir(fan.text, 0777);
        TRY(file_write_atomic(path.text, item->bytes, item->n_bytes, err));
        item->presence = STORE_PRESENT;
    }
    return ISOTILE_OK;
}

static isotile_status remove_each(struct store *store, size_t lane UNUSED, struct store_item *items,
                                  size_t n_items, isotile_error *err UNUSED) {
    for (size_t i = 0; i < n_items; i++) {
        struct object_path path = path_of(store, &items[i]);
        remove(path.text);
    }
    return ISOTILE_OK;
}

static void destroy(struct store *store) {
    free(((struct folder_store *)store)->path);
    free(store);
}

isotile_status folder_store_open(const struct store_options *options, struct store **out,
                                 isotile_error *err) {
    static const struct store_calls calls = {destroy,  probe,      touch,
                                             read_all, write_each, remove_each};
    if (strlen(options->address) > PATH_MAX / 2 - PATH_ROOM)
        return error_set(err, ISOTILE_ERR_INVALID, "the path of --kv-store is too long");
    if (path_is_file(options->address))
        return error_set(err, ISOTILE_ERR_INVALID, "--kv-store needs a folder, but %s is a file",
                         options->address);
    TRY(create_private(options->address, err));
    char *path = realpath(options->address, NULL); /* the program may change its directory */
    if (!path)
        return file_error(err, "open", options->address, errno);
    struct folder_store *store = calloc(1, sizeof *store);
    if (!store) {
        free(path);
        return error_no_memory(err);
    }
    struct quota quota = {path, options->quota_bytes ? options->quota_bytes : DEFAULT_QUOTA_BYTES};
    *store = (struct folder_store){{&calls, quota_low_mark(&quota)}, path, quota};
    *out = &store->base;
    return ISOTILE_OK;
}
