#include "base/file.h"

#include "base/environment.h"
#include "base/platform.h"
#include "base/saved_text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

isotile_status file_error(isotile_error *err, const char *verb, const char *path, int errno_value) {
    bool is_full = errno_value == ENOSPC || errno_value == EDQUOT;
    isotile_status status = errno_value == ENOENT   ? ISOTILE_ERR_NOT_FOUND
                            : errno_value == ENOMEM ? ISOTILE_ERR_MEMORY
                                                    : ISOTILE_ERR_IO;
    return error_set(err, status, "cannot %s %s: %s%s", verb, path, strerror(errno_value),
                     is_full ? "; the disk is full, so free some space or use another disk" : "");
}

static isotile_status refuse_lfs_pointer(const char *path, const char *data, size_t n_bytes,
                                         isotile_error *err) {
    static const char start[] = "version https://git-lfs.github.com/spec/";
    if (n_bytes < sizeof start - 1 || memcmp(data, start, sizeof start - 1) != 0)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_FORMAT,
                     "%s is a Git LFS pointer, not the file itself; run `git lfs pull` in its "
                     "repository, or give the model by its Hugging Face name",
                     path);
}

static uint64_t modified_nanoseconds(const struct stat *info) {
    return (uint64_t)STAT_MODIFIED(*info).tv_sec * 1000000000 +
           (uint64_t)STAT_MODIFIED(*info).tv_nsec;
}

static isotile_status inspect(struct file *file, isotile_error *err) {
    struct stat info;
    if (fstat(file->fd, &info) != 0)
        return file_error(err, "read", file->path, errno);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ISOTILE_ERR_INVALID, "%s is not a regular file", file->path);
    file->size_bytes = (uint64_t)info.st_size;
    file->modified_nanoseconds = modified_nanoseconds(&info);
    char start[64];
    size_t n_start = min_size(sizeof start, file->size_bytes);
    TRY(file_read_at(file, 0, start, n_start, err));
    return refuse_lfs_pointer(file->path, start, n_start, err);
}

isotile_status file_open(const char *path, struct file *file, isotile_error *err) {
    *file = (struct file){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang the open */
    if (fd < 0)
        return file_error(err, "open", path, errno);
    *file = (struct file){.path = strdup(path), .fd = fd};
    if (!file->path) {
        close(fd);
        return error_no_memory(err);
    }
    isotile_status status = inspect(file, err);
    if (status != ISOTILE_OK)
        file_close(file);
    return status;
}

isotile_status file_read_at(const struct file *file, uint64_t offset, void *out, size_t n_bytes,
                            isotile_error *err) {
    if (file->read && n_bytes > 0)
        file->read(file->source, offset, out, n_bytes);
    for (size_t done = 0; !file->read && done < n_bytes;) {
        ssize_t got = pread(file->fd, (char *)out + done, n_bytes - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return file_error(err, "read", file->path, errno);
        if (got == 0)
            return error_set(err, ISOTILE_ERR_FORMAT,
                             "%s is cut short: it should have at least %" PRIu64
                             " bytes; download it again",
                             file->path, offset + n_bytes);
        done += got > 0 ? (size_t)got : 0;
    }
    return ISOTILE_OK;
}

void file_close(struct file *file) {
    if (file->path && !file->read) {
        close(file->fd);
        free(file->path);
    }
    *file = (struct file){0};
}

static void read_memory(const void *source, uint64_t offset, void *out, size_t n_bytes) {
    memcpy(out, (const char *)source + offset, n_bytes);
}

struct file file_in_memory(const char *name, const void *bytes, size_t n_bytes) {
    return (struct file){(char *)name, -1, n_bytes, .read = read_memory, .source = bytes};
}

bool file_has_changed(const struct file *file) {
    struct stat info;
    return !file->read &&
           (fstat(file->fd, &info) != 0 || (uint64_t)info.st_size != file->size_bytes ||
            modified_nanoseconds(&info) != file->modified_nanoseconds);
}

static const char *display_name(const char *path) {
    return path ? path : "standard input";
}

static isotile_status read_to_end(int fd, const char *name, struct buf *out, isotile_error *err) {
    enum {
        STEP = 1 << 16
    };
    for (;;) {
        char *room = buf_extend(out, STEP);
        if (!room)
            return error_set(err, ISOTILE_ERR_MEMORY, "%s does not fit in memory", name);
        ssize_t got = read(fd, room, STEP);
        buf_truncate(out, out->size - STEP + (got > 0 ? (size_t)got : 0));
        if (got == 0)
            return ISOTILE_OK;
        if (got < 0 && errno != EINTR)
            return file_error(err, "read", name, errno);
    }
}

isotile_status file_read_all(const char *path, struct buf *out, isotile_error *err) {
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (fd < 0)
        return file_error(err, "open", path, errno);
    isotile_status status = read_to_end(fd, display_name(path), out, err);
    if (path)
        close(fd);
    return status;
}

isotile_status file_read_lines(const char *path, struct buf *out, isotile_error *err) {
    size_t start = out->size;
    TRY(file_read_all(path, out, err));
    const char *name = display_name(path);
    char *text = out->data + start;
    size_t n_bytes = out->size - start;
    TRY(refuse_lfs_pointer(name, text, n_bytes, err));
    TRY(saved_text_check_width(text, n_bytes, name, err));
    saved_text_clean(out, start);
    return ISOTILE_OK;
}

isotile_status file_read_text(const char *path, struct buf *out, isotile_error *err) {
    size_t start = out->size;
    TRY(file_read_lines(path, out, err));
    return saved_text_check_utf8(out->data + start, out->size - start, display_name(path), err);
}

int write_all(int fd, const void *bytes, size_t n_bytes) {
    for (size_t done = 0; done < n_bytes;) {
        ssize_t written = write(fd, (const char *)bytes + done, n_bytes - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) /* some parents hand down a pipe that does not block */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

isotile_status file_write_atomic(const char *path, const void *data, size_t n_bytes,
                                 isotile_error *err) {
    char *aside = str_format("%s.%08x.tmp", path, randombytes_random());
    if (!aside)
        return error_no_memory(err);
    FILE *stream = fopen(aside, "wbxe");
    bool ok = stream && fwrite(data, 1, n_bytes, stream) == n_bytes;
    if (stream && fclose(stream) != 0)
        ok = false;
    isotile_status status = ISOTILE_OK;
    if (!ok || rename(aside, path) != 0) {
        status = file_error(err, "write", path, errno);
        unlink(aside);
    }
    free(aside);
    return status;
}

isotile_status folder_create(const char *path, isotile_error *err) {
    char *partial = str_format("%s/", path);
    if (!partial)
        return error_no_memory(err);
    isotile_status status = ISOTILE_OK;
    for (char *end = partial; status == ISOTILE_OK && (end = strchr(end + 1, '/'));) {
        *end = '\0';
        int failure = mkdir(partial, 0777) == 0 ? 0 : errno;
        if (failure && !path_is_folder(partial))
            status = file_error(err, "create the folder", partial, failure);
        *end = '/';
    }
    free(partial);
    return status;
}

char *cache_folder(const char *name) {
    static const char *const places[][2] = {
        {"ISOTILE_CACHE", ""}, {"XDG_CACHE_HOME", "/isotile"}, {"HOME", "/.cache/isotile"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *root = environment_text(places[i][0]);
        if (root)
            return str_format("%s%s/%s", root, places[i][1], name);
    }
    return NULL;
}

bool path_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool path_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool path_is_same_file(const char *a, const char *b) {
    struct stat left, right;
    return a && b && stat(a, &left) == 0 && stat(b, &right) == 0 && S_ISREG(left.st_mode) &&
           left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

bool folder_has(const char *folder, const char *name) {
    char path[4096];
    struct stat info;
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length > 0 && (size_t)length < sizeof path && lstat(path, &info) == 0;
}
