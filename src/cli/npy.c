#include "cli/npy.h"

#include "base/file.h"
#include "cli/npy_header.h"
#include "cli/print.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static _Atomic(const char *) unfinished_path;

static void remove_and_die(int signal_number) {
    const char *path = atomic_load(&unfinished_path);
    if (path)
        unlink(path);
    raise(signal_number);
}

static void remove_on_signals(const char *path) {
    static const int signal_numbers[] = {SIGHUP, SIGINT, SIGTERM};
    atomic_store(&unfinished_path, path);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
        struct sigaction old, action = {.sa_handler = remove_and_die, .sa_flags = SA_RESETHAND};
        if (sigaction(signal_numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) /* nohup */
            sigaction(signal_numbers[i], &action, NULL);
    }
}

static isotile_status write_bytes(const struct npy *npy, const void *bytes, size_t n_bytes,
                                  isotile_error *err) {
    int failure = write_all(npy->fd, bytes, n_bytes);
    return failure ? file_error(err, "write", npy->name, failure) : ISOTILE_OK;
}

/* Its length is fixed, so that the count of rows can be filled in at the end. */
static isotile_status write_header(const struct npy *npy, isotile_error *err) {
    struct buf header = {0};
    if (lseek(npy->fd, 0, SEEK_SET) != 0)
        return file_error(err, "write", npy->name, errno);
    npy_header_write(&(struct npy_header){"<f4", 2, {npy->n_rows, npy->n_columns}}, &header);
    isotile_status status =
        header.failed ? error_no_memory(err) : write_bytes(npy, header.data, header.size, err);
    buf_free(&header);
    return status;
}

isotile_status npy_create(const char *path, struct npy *npy, isotile_error *err) {
    *npy = (struct npy){.name = path, .fd = -1};
    if (!path)
        return ISOTILE_OK;
    struct stat info;
    bool exists = stat(path, &info) == 0;
    if (!*path || (exists && !S_ISREG(info.st_mode) && !S_ISCHR(info.st_mode)))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "cannot save logits as \"%s\"; give the path of a file, not of a folder "
                         "or a pipe",
                         path);
    if (exists && S_ISCHR(info.st_mode)) { /* a rename would replace the device itself */
        npy->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        npy->path = exists ? realpath(path, NULL) : strdup(path); /* and likewise a link */
        npy->aside = npy->path ? str_format("%s.%ld.tmp", npy->path, (long)getpid()) : NULL;
        if (!npy->aside)
            return file_error(err, "create", path, errno);
        remove_on_signals(npy->aside);
        unlink(npy->aside); /* of a process that was killed: in a container, numbers repeat */
        npy->fd = open(npy->aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    return npy->fd < 0 ? file_error(err, "create", path, errno) : write_header(npy, err);
}

isotile_status npy_add_row(struct npy *npy, const float *row, size_t n_columns,
                           isotile_error *err) {
    if (!npy->name)
        return ISOTILE_OK;
    npy->n_rows++;
    npy->n_columns = n_columns;
    return write_bytes(npy, row, n_columns * sizeof *row, err);
}

isotile_status npy_finish(struct npy *npy, isotile_error *err) {
    if (!npy->name)
        return ISOTILE_OK;
    TRY(write_header(npy, err));
    int fd = npy->fd;
    npy->fd = -1;
    if (close(fd) != 0 || (npy->aside && rename(npy->aside, npy->path) != 0))
        return file_error(err, "write", npy->name, errno);
    return ISOTILE_OK;
}

void npy_close(struct npy *npy) {
    if (npy->name && npy->fd >= 0)
        close(npy->fd);
    if (npy->aside)
        unlink(npy->aside);
    atomic_store(&unfinished_path, NULL);
    free(npy->aside);
    free(npy->path);
    *npy = (struct npy){0};
}
