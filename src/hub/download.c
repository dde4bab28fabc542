#include "hub/download.h"

#include "base/file.h"
#include "hub/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 1 << 20,
    REPORT_BYTES = 32 << 20, /* between reports while a file is only read */
    LOCK_POLL_NS = 50 * 1000 * 1000
};

struct download {
    const struct hub_request *request;
    const struct remote *remote;
    const struct remote_file *file;
    struct cache_path blob, aside;
    int fd; /* of the file aside */
    uint64_t done_bytes;
    struct checksum checksum; /* of the first `done_bytes` */
};

/* HTTP_UNKNOWN_SIZE if there is no such file. */
static uint64_t size_of(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 ? (uint64_t)info.st_size : HTTP_UNKNOWN_SIZE;
}

static bool is_whole(const char *blob, const struct remote_file *file) {
    return path_is_file(blob) &&
           (file->size_bytes == HTTP_UNKNOWN_SIZE || size_of(blob) == file->size_bytes);
}

/* How much of the file an earlier attempt has left to build on. */
static uint64_t resumable_bytes(const char *aside, const struct remote_file *file) {
    uint64_t size = size_of(aside);
    return file->size_bytes != HTTP_UNKNOWN_SIZE && size <= file->size_bytes ? size : 0;
}

uint64_t download_missing_bytes(const struct cache *cache, const struct remote_file *file) {
    if (file->size_bytes == HTTP_UNKNOWN_SIZE ||
        is_whole(cache_path(cache, "blobs/%s", file->etag).text, file))
        return 0;
    return file->size_bytes -
           resumable_bytes(cache_path(cache, "blobs/%s.incomplete", file->etag).text, file);
}

static bool report_as(const struct download *download, const char *label, uint64_t done_bytes) {
    const struct hub_request *request = download->request;
    uint64_t size = download->file->size_bytes;
    return !request->progress || request->progress(request->progress_user, label, done_bytes,
                                                   size == HTTP_UNKNOWN_SIZE ? 0 : size);
}

static bool report(void *user) {
    const struct download *download = user;
    return report_as(download, download->file->name, download->done_bytes);
}

static isotile_status cancelled(isotile_error *err) {
    return error_set(err, ISOTILE_ERR_CANCELLED, "the download was cancelled");
}

/* Starts the checksum of a file of `size_bytes` with its first `n_bytes`, which `path` holds. */
static isotile_status sum_from_disk(struct download *download, const char *path, uint64_t n_bytes,
                                    uint64_t size_bytes, isotile_error *err) {
    checksum_start(&download->checksum, download->file->etag, size_bytes);
    download->done_bytes = n_bytes;
    /* Not file_open, which would refuse a file that begins like a Git LFS pointer. */
    struct file file = {.path = (char *)path, .fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (file.fd < 0)
        return file_error(err, "open", path, errno);
    char *chunk = malloc(CHUNK_BYTES), *label = str_format("%s (checking)", download->file->name);
    isotile_status status = chunk && label ? ISOTILE_OK : error_no_memory(err);
    for (uint64_t at = 0; status == ISOTILE_OK && at < n_bytes;) {
        size_t length = min_size(CHUNK_BYTES, n_bytes - at);
        status = file_read_at(&file, at, chunk, length, err);
        if (status != ISOTILE_OK)
            break;
        checksum_add(&download->checksum, chunk, length);
        at += length;
        bool is_due = at % REPORT_BYTES == 0 || (at == n_bytes && at > REPORT_BYTES);
        if (is_due && !report_as(download, label, at))
            status = cancelled(err);
    }
    free(chunk);
    free(label);
    close(file.fd);
    return status;
}

static isotile_status start_over(struct download *download, isotile_error *err) {
    checksum_start(&download->checksum, download->file->etag, download->file->size_bytes);
    download->done_bytes = 0;
    if (ftruncate(download->fd, 0) != 0)
        return file_error(err, "write", download->aside.text, errno);
    return ISOTILE_OK;
}

static isotile_status arrived_damaged(const struct download *download, const char *symptom,
                                      isotile_error *err) {
    return error_set(err, ISOTILE_ERR_FORMAT,
                     "%s of %s arrived damaged (%s) and was discarded; try again, and if that "
                     "fails too, check any proxy and HF_ENDPOINT",
                     download->file->name, download->remote->name->repository, symptom);
}

static isotile_status receive(void *user, uint64_t offset, const char *bytes, size_t n_bytes,
                              isotile_error *err) {
    struct download *download = user;
    if (offset != download->done_bytes)
        TRY(start_over(download, err));
    if (n_bytes > download->file->size_bytes - offset)
        return arrived_damaged(download, "it is longer than announced", err);
    for (size_t done = 0; done < n_bytes;) {
        ssize_t written =
            pwrite(download->fd, bytes + done, n_bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return file_error(err, "write", download->aside.text, errno);
        done += written > 0 ? (size_t)written : 0;
    }
    checksum_add(&download->checksum, bytes, n_bytes);
    download->done_bytes += n_bytes;
    return ISOTILE_OK;
}

/* Gets the rest of the file and checks the whole. */
static isotile_status complete(struct download *download, isotile_error *err) {
    uint64_t size = download->file->size_bytes;
    struct http_request request = {.receive = receive, .keep_going = report, .user = download};
    /* Where a server marks the end only by closing, a broken transfer looks like a finished one. */
    while (download->done_bytes < size) {
        request.offset = download->done_bytes;
        TRY(remote_download(download->remote, download->file->name, request, err));
        if (size == HTTP_UNKNOWN_SIZE) { /* git's hash begins with the size */
            size = download->done_bytes;
            TRY(sum_from_disk(download, download->aside.text, size, size, err));
        } else if (download->done_bytes <= request.offset)
            return arrived_damaged(download, "it is shorter than announced", err);
    }
    if (!checksum_matches(&download->checksum))
        return arrived_damaged(download, "its checksum is wrong", err);
    return report(download) ? ISOTILE_OK : cancelled(err);
}

static isotile_status fill_aside(struct download *download, isotile_error *err) {
    uint64_t n_kept = resumable_bytes(download->aside.text, download->file);
    if (n_kept) {
        TRY(sum_from_disk(download, download->aside.text, n_kept, download->file->size_bytes, err));
        isotile_status status = complete(download, err);
        if (status != ISOTILE_ERR_FORMAT) /* else the damage may lie in the part that was kept */
            return status;
    }
    TRY(start_over(download, err));
    return complete(download, err);
}

static isotile_status create(struct cache_path path, int *fd, isotile_error *err) {
    /* A process that has just failed may remove the empty folder between the two steps. */
    for (int n_tries = 1;; n_tries++) {
        TRY(cache_create_parents(path, err));
        *fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (*fd >= 0)
            return ISOTILE_OK;
        if (errno != ENOENT || n_tries == 3)
            return file_error(err, "create", path.text, errno);
    }
}

static isotile_status fetch(struct download *download, const struct cache *cache,
                            isotile_error *err) {
    const char *aside = download->aside.text;
    TRY(create(download->aside, &download->fd, err));
    /* huggingface_hub takes a repository without this folder for a corrupt one. */
    isotile_status status = cache_create_parents(cache_path(cache, "snapshots/"), err);
    if (status == ISOTILE_OK)
        status = fill_aside(download, err);
    if (status == ISOTILE_OK &&
        (fsync(download->fd) != 0 || rename(aside, download->blob.text) != 0))
        status = file_error(err, "write", aside, errno);
    close(download->fd);

    bool can_resume =
        download->done_bytes && status != ISOTILE_ERR_FORMAT && status != ISOTILE_ERR_IO;
    if (status != ISOTILE_OK && !can_resume)
        unlink(aside);
    if (status == ISOTILE_ERR_NETWORK && can_resume)
        error_prefix(err, "%s stopped at %s, and the next attempt will go on from there",
                     download->file->name, human_size(download->done_bytes).text);
    return status;
}

/* Closing `*fd` releases the lock. Meanwhile, the holder's progress is reported as ours. */
static isotile_status lock(struct download *download, struct cache_path path, int *fd,
                           isotile_error *err) {
    for (;;) {
        TRY(create(path, fd, err));
        struct stat info;
        /* A file system without locks leaves us unprotected, but both would write the same. */
        bool is_busy = flock(*fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        /* Python's filelock may have unlinked the file on releasing it. */
        if (!is_busy && (fstat(*fd, &info) != 0 || info.st_nlink > 0))
            return ISOTILE_OK;
        close(*fd);
        download->done_bytes = resumable_bytes(download->aside.text, download->file);
        if (!report(download))
            return cancelled(err);
        nanosleep(&(struct timespec){.tv_nsec = LOCK_POLL_NS}, NULL);
    }
}

static isotile_status is_cached(struct download *download, bool *is_sound, isotile_error *err) {
    const char *blob = download->blob.text;
    *is_sound = is_whole(blob, download->file);
    if (*is_sound && download->request->refresh) {
        uint64_t size = size_of(blob);
        TRY(sum_from_disk(download, blob, size, size, err));
        *is_sound = checksum_matches(&download->checksum);
    }
    return ISOTILE_OK;
}

isotile_status download_blob(const struct hub_request *request, const struct remote *remote,
                             const struct cache *cache, const struct remote_file *file,
                             isotile_error *err) {
    struct download download = {
        .request = request,
        .remote = remote,
        .file = file,
        .blob = cache_path(cache, "blobs/%s", file->etag),
        .aside = cache_path(cache, "blobs/%s.incomplete", file->etag),
    };
    int lock_fd;
    TRY(lock(&download, cache_lock_path(cache, file->etag), &lock_fd, err));
    bool is_sound;
    isotile_status status = is_cached(&download, &is_sound, err);
    if (status == ISOTILE_OK && !is_sound)
        status = fetch(&download, cache, err);
    close(lock_fd);
    return status;
}
