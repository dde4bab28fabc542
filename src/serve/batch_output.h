/* batch_output: the file of a batch's records, which is also all the state that resuming needs.
 *
 * Each record begins with a stamp: a hash of its line of the input, that line's number, the
 * format's version, and the origin of the reply. Records are only appended, in order, so a killed
 * run leaves whole records and at most one torn one. A record counts once its line
 * break is there. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/hash.h"

#include <stdio.h>

/* A line of the input that is not blank, without the white space around it. */
struct batch_line {
    const char *text;
    size_t n_bytes, number;
};

/* What decides a reply besides its line, and who made it. */
struct batch_origin {
    char version[32], fingerprint[65], settings[17];
};

/* A zeroed struct is closed. */
struct batch_output {
    const char *name;
    FILE *stream;
    bool is_file;               /* else it is a pipe or the like, with nothing to resume */
    struct batch_origin origin; /* set it before resuming */
    double last_synced;
};

/* Creates the file if need be, and locks it. A NULL path is standard output. */
isotile_status batch_output_open(const char *path, struct batch_output *output, isotile_error *err);
void batch_output_close(struct batch_output *output);

/* Checks that the records so far are those of these lines, and, unless `may_mix`, that the last has
 * our fingerprint and settings. Then it drops a torn one. If it fails, the file is as it was. */
isotile_status batch_output_resume(struct batch_output *output, bool may_mix,
                                   const struct batch_line *lines, size_t n_lines, size_t *n_done,
                                   size_t *n_failed, isotile_error *err);

/* Appends a line's stamp, which opens the object of its record. The record must end with the
 * member "error" and a line break. */
void batch_output_stamp(const struct batch_output *output, const struct batch_line *line,
                        struct buf *record);

/* With `is_last`, or every so often, it also waits for the disk. */
isotile_status batch_output_write(struct batch_output *output, const struct buf *record,
                                  bool is_last, isotile_error *err);
