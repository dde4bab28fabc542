/* file: a pipe program as text, with its version, its chip and its checksum. */
#pragma once

#include "tile/ir/text.h"

enum {
    PIPE_FILE_VERSION = 1
};

bool pipe_is_file(struct scanner *s);

/* Fills the scanner's empty program, and verifies it. */
void pipe_read(struct scanner *s);

/* `remark` is a line for a comment, and may be NULL. */
void pipe_write(struct tile_program *program, const char *remark, struct buf *out);
