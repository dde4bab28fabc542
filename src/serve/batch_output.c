#include "serve/batch_output.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/file.h"
#include "base/json_out.h"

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
static const char record_start[] = "{\"id\":\"batch_req_",
                  format_key[] = ",\"isotile\":{\"format\":";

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

/* The part of a stamp that depends only on the line. */
static void stamp_line(const struct batch_line *line, struct buf *record) {
    char id[2 * ID_BYTES + 1];
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add_u64(&hasher, line->number);
    hasher_add(&hasher, line->text, line->n_bytes);
    hex_encode(hasher_finish(&hasher).bytes, ID_BYTES, id);
    buf_printf(record, "%s%s\",\"line\":%zu%s%d,", record_start, id, line->number, format_key,
               FORMAT_VERSION);
}

void batch_output_stamp(const struct batch_output *output, const struct batch_line *line,
                        struct buf *record) {
    stamp_line(line, record);
    buf_printf(record, "\"version\":\"%s\"", output->origin.version);
    json_out_string(record, "fingerprint", output->origin.fingerprint);
    json_out_string(record, "settings", output->origin.settings);
    buf_putc(record, '}');
}

/* ---- Resuming ---- */

/* What has been read of the file. */
struct reading {
    const struct batch_output *output;
    const struct batch_line *lines;
    size_t n_lines, n_done, n_failed;
    off_t n_kept_bytes;
    struct batch_origin origin; /* of the last whole record */
    struct buf stamp;
    bool is_torn;
};

static bool read_origin(const char *text, struct batch_origin *origin) {
    return sscanf(text,
                  "\"version\":\"%31[^\"]\",\"fingerprint\":\"%64[^\"]\",\"settings\":\"%16[^\"]",
                  origin->version, origin->fingerprint, origin->settings) == 3;
}

/* Whether the object that the record opens ends where its line does. */
static bool is_closed(const char *record) {
    size_t depth = 0;
    bool is_in_string = false;
    for (const char *at = record; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '"')
            is_in_string = !is_in_string;
        else if (!is_in_string && *at == '{')
            depth++;
        else if (!is_in_string && *at == '}' && --depth == 0)
            return strcmp(at, "}\n") == 0 || strcmp(at, "}\r\n") == 0;
    }
    return false;
}

static isotile_status refuse(const struct reading *reading, const char *cause, isotile_error *err) {
    return error_set(err, ISOTILE_ERR_INVALID,
                     "cannot resume: line %zu of %s %s; choose another output, or remove that file",
                     reading->n_done + 1, reading->output->name, cause);
}

/* Says why a record does not begin with the stamp that it should have. */
static isotile_status refuse_stamp(const struct reading *reading, const char *record,
                                   isotile_error *err) {
    const char *format = str_starts_with(record, record_start) ? strstr(record, format_key) : NULL;
    if (!format)
        return refuse(reading, "is not a record of `isotile batch`", err);
    if (strtol(format + strlen(format_key), NULL, 10) > FORMAT_VERSION)
        return refuse(reading, "comes from a later version of isotile", err);
    char cause[80] = "answers other input, which had more lines";
    if (reading->n_done < reading->n_lines)
        snprintf(cause, sizeof cause, "answers other input than line %zu of this input",
                 reading->lines[reading->n_done].number);
    return refuse(reading, cause, err);
}

/* After a power cut a file may have zeros that were never written, and nothing counts from them on.
 * An editor may have put a line break behind a torn record. */
static isotile_status read_record(struct reading *reading, const char *record, size_t length,
                                  bool is_last, isotile_error *err) {
    struct buf *stamp = &reading->stamp;
    size_t n_written = strlen(record);
    bool has_zeros = n_written < length;
    bool is_unproven = has_zeros && reading->n_done == 0 && n_written < strlen(record_start);
    if (reading->n_done == reading->n_lines || is_unproven)
        return refuse_stamp(reading, record, err);
    buf_truncate(stamp, 0);
    stamp_line(&reading->lines[reading->n_done], stamp);
    if (stamp->failed)
        return error_no_memory(err);
    if (strncmp(record, stamp->data, min_size(n_written, stamp->size)) != 0)
        return refuse_stamp(reading, record, err);
    reading->is_torn = has_zeros || !is_closed(record);
    if (reading->is_torn && (has_zeros || is_last))
        return ISOTILE_OK;
    if (reading->is_torn || !read_origin(record + stamp->size, &reading->origin))
        return refuse(reading, "is damaged", err);
    reading->n_kept_bytes += (off_t)length;
    reading->n_done++;
    reading->n_failed += !str_ends_with(record, "\"error\":null}\n") &&
                         !str_ends_with(record, "\"error\":null}\r\n");
    return ISOTILE_OK;
}

static isotile_status read_records(struct reading *reading, isotile_error *err) {
    FILE *stream = reading->output->stream;
    isotile_status status = ISOTILE_OK;
    char *record = NULL;
    size_t capacity = 0;
    rewind(stream);
    for (ssize_t length; status == ISOTILE_OK && !reading->is_torn &&
                         (length = getline(&record, &capacity, stream)) > 0;) {
        bool is_last = ungetc(getc(stream), stream) == EOF;
        status = read_record(reading, record, (size_t)length, is_last, err);
    }
    if (status == ISOTILE_OK && (ferror(stream) || !(feof(stream) || reading->is_torn)))
        status = file_error(err, "read", reading->output->name, errno);
    free(record);
    return status;
}

/* Only the last record counts, so that a user who chose to go on is not asked again. */
static isotile_status check_origin(const struct batch_output *output,
                                   const struct batch_origin *theirs, isotile_error *err) {
    static const char way_out[] = "choose another output, or pass --resume-anyway to keep its "
                                  "records and go on";
    const struct batch_origin *ours = &output->origin;
    bool is_same_model = strcmp(theirs->fingerprint, ours->fingerprint) == 0;
    if (!is_same_model && strcmp(theirs->version, ours->version) != 0)
        return error_set(
            err, ISOTILE_ERR_INVALID,
            "cannot resume: %s was made by isotile %s with another fingerprint, so the "
            "model or the arithmetic has changed; finish it with that version, %s",
            output->name, theirs->version, way_out);
    if (!is_same_model)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "cannot resume: %s was made with another model, --weights, --kv-type or "
                         "--template; use the same, %s",
                         output->name, way_out);
    if (strcmp(theirs->settings, ours->settings) != 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "cannot resume: %s was made with other sampling flags or another --date; "
                         "use the same, %s",
                         output->name, way_out);
    return ISOTILE_OK;
}

isotile_status batch_output_resume(struct batch_output *output, bool may_mix,
                                   const struct batch_line *lines, size_t n_lines, size_t *n_done,
                                   size_t *n_failed, isotile_error *err) {
    struct reading reading = {output, lines, n_lines};
    isotile_status status = output->is_file ? read_records(&reading, err) : ISOTILE_OK;
    buf_free(&reading.stamp);
    TRY(status);
    if (reading.n_done > 0 && !may_mix)
        TRY(check_origin(output, &reading.origin, err));
    if (reading.is_torn && ftruncate(fileno(output->stream), reading.n_kept_bytes) != 0)
        return file_error(err, "write", output->name, errno);
    *n_done = reading.n_done;
    *n_failed = reading.n_failed;
    return ISOTILE_OK;
}

/* ---- Writing ---- */

isotile_status batch_output_write(struct batch_output *output, const struct buf *record,
                                  bool is_last, isotile_error *err) {
    if (record->failed)
        return error_no_memory(err);
    int fd = fileno(output->stream), failure = write_all(fd, record->data, record->size);
    if (!failure && output->is_file &&
        (is_last || clock_seconds() > output->last_synced + sync_seconds)) {
        failure = descriptor_sync(fd) ? 0 : errno;
        output->last_synced = clock_seconds();
    }
    if (failure == EPIPE)
        return error_set(err, ISOTILE_ERR_CANCELLED, "the reader of the output has gone");
    return failure ? file_error(err, "write", output->name, failure) : ISOTILE_OK;
}
