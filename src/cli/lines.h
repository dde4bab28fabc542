/* lines: reads standard input line by line. On a terminal it shows a prompt, and with libedit it
 * offers editing and history. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct lines;

enum line_event {
    LINE_READ,
    LINE_ABANDONED, /* by Ctrl-C */
    LINE_END
};

isotile_status lines_open(struct lines **lines, isotile_error *err);
void lines_close(struct lines *lines);

/* Appends the next line without its line end. */
isotile_status lines_read(struct lines *lines, const char *prompt, struct buf *text,
                          enum line_event *event, isotile_error *err);
