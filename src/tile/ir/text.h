/* text: a program's text form, which reads back as the same program. docs/tile-compiler.md has an
 * example. */
#pragma once

#include "base/buf.h"
#include "tile/ir/scanner.h"

enum {
    TILE_TEXT_VERSION = 1
};

/* Renumbers the program. */
void tile_print(struct tile_program *program, struct buf *out);

/* Such as "f16[64, 32]". */
void tile_print_type(struct buf *out, struct tile_type type);

bool tile_is_own_text(struct scanner *s);
void tile_read(struct scanner *s);

/* The same without the first line, for pipe programs, which have their own. `verify` follows
 * tile_verify, while faults are still blamed on their places in the text. It may be NULL. */
void tile_print_kernel(struct tile_program *program, struct buf *out);
void tile_read_kernel(struct scanner *s, void (*verify)(struct tile_program *program));
