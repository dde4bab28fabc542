/* scanner: the pieces that TTIR and our own text are made of. Each function first skips white space
 * and comments, and notes its place in the program's `reading`, so a failure is blamed on that. */
#pragma once

#include "tile/ir/ir.h"

#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

static inline bool slice_is(struct slice slice, const char *text) {
    return slice.size == strlen(text) && (!slice.size || memcmp(slice.data, text, slice.size) == 0);
}

/* For "%.*s". */
#define SLICE(slice) (int)min_size((slice).size, 80), (slice).size ? (slice).data : ""

struct scanner {
    struct tile_program *program;
    const char *at, *end;
    const char *file; /* NULL for a second look at a slice, which leaves `reading` alone */
    size_t line;
    const char *line_start;
};

struct scanner scanner_of_file(struct tile_program *program, const char *file, struct slice text);
struct scanner scanner_of_slice(struct tile_program *program, struct slice slice);

#define tile_malformed(program, ...)                                                               \
    tile_fail(program, (struct tile_location){0}, ISOTILE_ERR_FORMAT, __VA_ARGS__)

/* "expected <what>, but found ...". */
_Noreturn void scanner_fail(struct scanner *s, const char *what);

/* The next character, or 0 at the end. */
char scanner_peek(struct scanner *s);
bool scanner_sees(struct scanner *s, const char *text);
bool scanner_take(struct scanner *s, const char *text);
void scanner_expect(struct scanner *s, const char *text);

/* Whether nothing but a comment is left of the line. It skips nothing. */
bool scanner_ends_line(const struct scanner *s);

/* Letters, digits and _$.- ; may be empty. */
struct slice scanner_word(struct scanner *s);

/* A name, number or type, with what follows it in angle brackets. Not empty. */
struct slice scanner_atom(struct scanner *s);

/* All up to a comma or closing bracket that is not within brackets or a string. */
struct slice scanner_item(struct scanner *s);

int64_t scanner_integer(struct scanner *s);
char *scanner_string(struct scanner *s);
