/* str: strings of valid UTF-8 in which every byte is marked as template text or as data.
 * Marks travel with their bytes through every operation and never affect a comparison.
 * Positions are byte offsets unless a name says "index" or "length", which count characters. */
#pragma once

#include "jinja/run.h"

#define JSTR_NOT_FOUND SIZE_MAX

/* The arguments for "%.*s". */
#define JSTR_ARGS(string) (int)(string).size, jstr_text(string)

/* The text does not end in a NUL. */
static inline const char *jstr_text(struct value string) {
    return string.block ? string.block->data + string.offset : "";
}

static inline const char *jstr_marks(struct value string) {
    return string.block ? jstr_text(string) + string.block->capacity : "";
}

static inline bool jstr_is_data(struct value string, size_t at) {
    return jstr_marks(string)[at];
}

static inline bool jstr_is_markup(struct value string) {
    return string.flavour == FLAVOUR_MARKUP;
}

static inline struct value jstr_plain(struct value string) {
    return jv_recast(string, KIND_STRING, FLAVOUR_PLAIN);
}

static inline struct value jstr_from(struct value string, size_t from) {
    return jv_part(string, from, string.size);
}

/* ---- Building ---- */

struct value jstr_new(struct run *run, const char *bytes, size_t n_bytes, bool is_data);

/* A string of template text. */
struct value jstr_own(struct run *run, const char *text);

void jstr_add(struct run *run, struct value *string, const char *bytes, size_t n_bytes,
              bool is_data);
void jstr_puts(struct run *run, struct value *string, const char *text, bool is_data);
void jstr_add_char(struct run *run, struct value *string, int32_t code, bool is_data);
void jstr_printf(struct run *run, struct value *string, bool is_data, const char *format, ...)
    PRINTF_LIKE(4, 5);
void jstr_append(struct run *run, struct value *string, struct value tail);

/* Appends `piece` `count` times, and not at all for a negative count. */
void jstr_repeat(struct run *run, struct value *string, struct value piece, int64_t count);

/* ---- Reading ---- */

bool jstr_is(struct value string, const char *text);
bool jstr_has_at(struct value string, size_t at, const char *text);
bool jstr_has_data(struct run *run, struct value string);

/* The character at `at`, or -1 at and past the end. */
int32_t jstr_code(struct value string, size_t at);
size_t jstr_next(struct value string, size_t at);
size_t jstr_previous(struct value string, size_t at);
size_t jstr_length(struct run *run, struct value string);

/* Where the character with this index begins. A negative index counts from the end, and one out of
 * range gives the nearer end. */
size_t jstr_offset(struct run *run, struct value string, int64_t index);

size_t jstr_find(struct run *run, struct value string, struct value needle, size_t from);
size_t jstr_find_last(struct run *run, struct value string, struct value needle);

/* ---- Python's operations. A negative count means no limit. ---- */

enum side {
    SIDE_LEFT = 1,
    SIDE_RIGHT = 2,
    SIDE_BOTH = 3
};

/* `chars` is a string, or absent or None for white space. So is `separator`. */
struct value jstr_strip(struct run *run, struct value string, struct value chars, enum side side);
struct value jstr_split(struct run *run, struct value string, struct value separator, int64_t count,
                        enum side start);
struct value jstr_lines(struct run *run, struct value string, bool keep_ends);
struct value jstr_replace(struct run *run, struct value string, struct value old,
                          struct value replacement, int64_t count);
struct value jstr_join(struct run *run, struct value separator, struct value strings);

/* Adds `fill` on the given side until the string is `length` characters long. */
struct value jstr_pad(struct run *run, struct value string, int64_t length, struct value fill,
                      enum side side);

/* The string as HTML markup. One that is markup already stays as it is. */
struct value jstr_escape(struct run *run, struct value string);

/* `piece` as it must be to become part of `host`: escaped if that is markup. */
struct value jstr_adapt(struct run *run, struct value host, struct value piece);

/* A string as it is, or as many spaces as an integer says. */
struct value jstr_indentation(struct run *run, struct value width);
