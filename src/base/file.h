/* file: reading and writing files, with errors that name the path.
 * Files are read and never mapped, so one that shrinks gives an error instead of a SIGBUS. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* A regular file open for reading, or what stands for one. Any thread may read it. A zeroed struct
 * is a closed file. */
struct file {
    char *path;
    int fd;
    uint64_t size_bytes;
    uint64_t modified_nanoseconds; /* as of its opening */

    /* A stand-in has these, owns nothing and needs no closing. */
    void (*read)(const void *source, uint64_t offset, void *out, size_t n_bytes);
    const void *source;
};

/* Refuses a Git LFS pointer by name, since no caller wants the pointer itself. */
isotile_status file_open(const char *path, struct file *file, isotile_error *err);
isotile_status file_read_at(const struct file *file, uint64_t offset, void *out, size_t n_bytes,
                            isotile_error *err);
void file_close(struct file *file);

/* A stand-in that borrows the bytes, and the name that messages give it. */
struct file file_in_memory(const char *name, const void *bytes, size_t n_bytes);

/* Whether it has been written to since its opening. Replacing or removing its name is no write. */
bool file_has_changed(const struct file *file);

/* Appends all of a file, which may be a pipe, to `out`. A NULL path is standard input. */
isotile_status file_read_all(const char *path, struct buf *out, isotile_error *err);

/* As file_read_all, for text as editors save it: drops a UTF-8 byte order mark, makes lines end in
 * LF, and refuses UTF-16, UTF-32, broken UTF-8 and a Git LFS pointer by name. */
isotile_status file_read_text(const char *path, struct buf *out, isotile_error *err);

/* The same, but leaves broken UTF-8 in, for a reader to whom it spoils only a line. */
isotile_status file_read_lines(const char *path, struct buf *out, isotile_error *err);

/* Writes all of the bytes to a descriptor. Returns 0 or an errno value. */
int write_all(int fd, const void *bytes, size_t n_bytes);

/* Replaces a file at once: readers see the old content or all of the new. */
isotile_status file_write_atomic(const char *path, const void *data, size_t n_bytes,
                                 isotile_error *err);

/* Creates a folder and its parents. */
isotile_status folder_create(const char *path, isotile_error *err);

/* A folder within isotile's own cache, which may not exist yet. The caller frees it. NULL if the
 * environment names no home. */
char *cache_folder(const char *name);

bool path_is_file(const char *path);
bool path_is_folder(const char *path);

/* Whether both paths lead to one regular file. Either may be NULL. */
bool path_is_same_file(const char *a, const char *b);

/* Whether `folder` has an entry called `name`, be it a dangling link. */
bool folder_has(const char *folder, const char *name);

/* Writes "cannot <verb> <path>: <errno's text>", with advice for a full disk. */
isotile_status file_error(isotile_error *err, const char *verb, const char *path, int errno_value);
