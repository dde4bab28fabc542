#include "serve/batch_output.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1,
    ID_BYTES = 12
};

static const double sync_seconds = 5;

isotile_status batch_output_open(const char *path, struct batch_output *output,
                                 isotile_error *err) {
    struct stat info;
    bool is_file = path && (stat(path, &info) != 0 || S_ISREG(info.st_mode));
    *output = (struct batch_output){path ? path : "standard output",
                                    path ? fopen(path, is_file ? "a+e" : "we") : stdout, is_file};
    if (!output->stream)
        return file_error(err, "write", path, errno);
    if (is_file && flock(fileno(output->stream), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(err, ISOTILE_ERR_IO,
                         "another batch is writing %s; wait for it, or choose another output",
                         path);
    return ISOTILE_OK;
}

void batch_output_close(struct batch_output *output) {
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
}

static void name_line(const struct batch_line *line, char id[2 * ID_BYTES + 1]) {
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add_u64(&hasher, line->number);
    hasher_add(&hasher, line->text, line->n_bytes);
    hex_encode(hasher_finish(&hasher).bytes, ID_BYTES, id);
}

void batch_output_stamp(const struct batch_output *output, const struct batch_line *line,
                        struct buf *record) {
    char id[2 * ID_BYTES + 1];
    name_line(line, id);
    buf_printf(record,
               "{\"id\":\"batch_req_%s\",\"line\":%zu,\"isotile\":{\"format\":%d,\"run\":\"%s\"}",
               id, line->number, FORMAT_VERSION, output->run);
}

/* Says why a record does not begin with the stamp that it should have. */
static isotile_status refuse(const struct batch_output *output, const char *record, size_t number,
                             const struct buf *stamp, isotile_error *err) {
    static const char start[] = "{\"id\":\"batch_req_", marker[] = ",\"isotile\":{\"format\":";
    const char *own = str_starts_with(record, start) ? strstr(record, marker) : NULL;
    const char *cause = "is not a record of `isotile batch`";
    if (own && strtol(own + strlen(marker), NULL, 10) > FORMAT_VERSION)
        cause = "comes from a later version of isotile";
    else if (own && (!stamp->size || strncmp(record, stamp->data, (size_t)(own - record)) != 0))
        cause = "answers other input";
    else if (own)
        cause = "was made with another model or other settings";
    return error_set(err, ISOTILE_ERR_INVALID,
                     "cannot resume: line %zu of %s %s; choose another output, or remove that file",
                     number, output->name, cause);
}

/* After a power cut, a file may end in zeros that were never written. */
static size_t written_length(const char *record, size_t n_bytes) {
    return record[n_bytes - 1] == '\n' ? n_bytes : strlen(record);
}

isotile_status batch_output_resume(struct batch_output *output, const struct digest *run,
                                   const struct batch_line *lines, size_t n_lines, size_t *n_done,
                                   size_t *n_failed, isotile_error *err) {
    hex_encode(run->bytes, sizeof output->run / 2, output->run);
    *n_done = *n_failed = 0;
    if (!output->is_file)
        return ISOTILE_OK;
    isotile_status status = ISOTILE_OK;
    struct buf stamp = {0};
    char *record = NULL;
    size_t capacity = 0;
    off_t n_whole = 0;
    rewind(output->stream);
    for (ssize_t length; (length = getline(&record, &capacity, output->stream)) > 0;) {
        size_t n_bytes = written_length(record, (size_t)length);
        bool is_whole = record[length - 1] == '\n';
        buf_truncate(&stamp, 0);
        if (*n_done < n_lines)
            batch_output_stamp(output, &lines[*n_done], &stamp);
        if (stamp.failed)
            status = error_no_memory(err);
        else if (!stamp.size || strncmp(record, stamp.data, min_size(n_bytes, stamp.size)) != 0)
            status = refuse(output, record, *n_done + 1, &stamp, err);
        if (status != ISOTILE_OK || !is_whole)
            break;
        n_whole += length;
        ++*n_done;
        *n_failed += !str_ends_with(record, "\"error\":null}\n");
    }
    if (status == ISOTILE_OK && (ferror(output->stream) || !feof(output->stream)))
        status = file_error(err, "read", output->name, errno);
    if (status == ISOTILE_OK && ftruncate(fileno(output->stream), n_whole) != 0)
        status = file_error(err, "write", output->name, errno);
    free(record);
    buf_free(&stamp);
    return status;
}

isotile_status batch_output_write(struct batch_output *output, const struct buf *record,
                                  bool is_last, isotile_error *err) {
    if (record->failed)
        return error_no_memory(err);
    int fd = fileno(output->stream), failure = write_all(fd, record->data, record->size);
    if (!failure && output->is_file &&
        (is_last || clock_seconds() > output->last_synced + sync_seconds)) {
        failure = fdatasync(fd) == 0 ? 0 : errno;
        output->last_synced = clock_seconds();
    }
    if (failure == EPIPE)
        return error_set(err, ISOTILE_ERR_CANCELLED, "the reader of the output has gone");
    return failure ? file_error(err, "write", output->name, failure) : ISOTILE_OK;
}
