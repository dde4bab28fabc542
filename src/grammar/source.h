/* source: a parser's place in the UTF-8 text of a grammar, and errors that tell that place. */
#pragma once

#include "grammar/expr.h"

enum {
    SOURCE_END = -1
};

struct source {
    struct draft *draft;
    const char *text, *at, *end;
    size_t depth;
};

/* Fails if the text is too long or is not UTF-8. */
struct source source_open(struct draft *draft, struct span text);

/* The next character, or SOURCE_END. */
int32_t source_peek(const struct source *source);
int32_t source_next(struct source *source);

/* Passes over `word` if it comes next. */
bool source_take(struct source *source, const char *word);

/* Reads a decimal count if one comes next. */
bool source_count(struct source *source, uint32_t *count);

/* Reads so many hexadecimal digits, or fails. */
uint32_t source_hex(struct source *source, size_t n_digits);

/* For each opening bracket. The caller lowers `depth` after the closing one. */
void source_nest(struct source *source);

/* Puts the place before the message of the draft's failure, and throws that. */
_Noreturn void source_throw(const struct source *source, const char *place);

#define source_fail(source, place, ...)                                                            \
    (error_write(&(source)->draft->failure, ISOTILE_ERR_INVALID, __VA_ARGS__),                     \
     source_throw((source), (place)))
