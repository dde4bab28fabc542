/* json_cursor: reads JSON in place, without building a tree.
 * A vocabulary is a million tiny values, and Jansson would take some hundred bytes for each.
 * The text must be valid UTF-8. Each function first skips white space. One that returns false has
 * found something other than what it reads. */
#pragma once

#include "base/buf.h"

struct json_cursor {
    const char *at, *end;
};

/* The next character, or NUL at the end. */
char cursor_peek(struct json_cursor *cursor);
bool cursor_take(struct json_cursor *cursor, char wanted);

/* Appends the content of a string. */
bool cursor_string(struct json_cursor *cursor, struct buf *out);

/* Reads an integer that is not negative. One past SIZE_MAX becomes SIZE_MAX. */
bool cursor_index(struct json_cursor *cursor, size_t *value);

/* Passes over any value, of which it checks only that its strings and brackets end.
 * Gives a cursor over just that value, and the number of items if it is an array or an object. */
bool cursor_skip(struct json_cursor *cursor, struct json_cursor *value, size_t *n_items);
