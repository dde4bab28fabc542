#include "grammar/source.h"

#include "base/ascii.h"
#include "base/utf8.h"

#include <string.h>

enum {
    QUOTED_BYTES = 24
};

struct source source_open(struct draft *draft, struct span text) {
    if (text.n_bytes > GRAMMAR_MAX_SOURCE_BYTES)
        draft_fail(draft, ISOTILE_ERR_UNSUPPORTED, "too large: it has %zu bytes, and may have %d",
                   text.n_bytes, GRAMMAR_MAX_SOURCE_BYTES);
    struct source source = {draft, text.bytes, text.bytes, text.bytes + text.n_bytes};
    size_t n_valid = utf8_valid_length(text.bytes, text.n_bytes);
    if (n_valid < text.n_bytes)
        source_fail(&source, text.bytes + n_valid, "this is not UTF-8; convert the text");
    return source;
}

int32_t source_next(struct source *source) {
    int32_t code = SOURCE_END;
    if (source->at < source->end)
        source->at += utf8_decode(source->at, (size_t)(source->end - source->at), &code);
    return code;
}

int32_t source_peek(const struct source *source) {
    struct source copy = *source;
    return source_next(&copy);
}

bool source_take(struct source *source, const char *word) {
    size_t n_bytes = strlen(word);
    if (n_bytes > (size_t)(source->end - source->at) || memcmp(source->at, word, n_bytes) != 0)
        return false;
    source->at += n_bytes;
    return true;
}

bool source_count(struct source *source, uint32_t *count) {
    const char *start = source->at;
    uint64_t value = 0;
    for (; source->at < source->end && ascii_is_digit(*source->at); source->at++)
        if ((value = 10 * value + (uint64_t)(*source->at - '0')) >= UNBOUNDED)
            source_fail(source, start, "the count is too large; it must be below %u", UNBOUNDED);
    if (source->at > start)
        *count = (uint32_t)value;
    return source->at > start;
}

uint32_t source_hex(struct source *source, size_t n_digits) {
    uint32_t value = 0;
    for (size_t i = 0; i < n_digits; i++) {
        if (source->at == source->end || ascii_digit_value(*source->at) >= 16)
            source_fail(source, source->at, "the escape needs %zu hexadecimal digits", n_digits);
        value = value << 4 | (uint32_t)ascii_digit_value(*source->at++);
    }
    return value;
}

void source_nest(struct source *source) {
    if (++source->depth > GRAMMAR_MAX_NESTING)
        source_fail(source, source->at, "this is nested more than %d deep", GRAMMAR_MAX_NESTING);
}

_Noreturn void source_throw(const struct source *source, const char *place) {
    size_t line = 1, column = 1, n_quoted = 0;
    for (const char *at = source->text; at < place; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + !utf8_is_continuation(*at);
    }
    while (n_quoted < min_size(QUOTED_BYTES, (size_t)(source->end - place)) &&
           !strchr("\r\n", place[n_quoted]))
        n_quoted++;
    n_quoted = utf8_valid_length(place, n_quoted);
    isotile_error *failure = &source->draft->failure;
    if (n_quoted > 0)
        error_prefix(failure, "line %zu, column %zu, at `%.*s`", line, column, (int)n_quoted,
                     place);
    else
        error_prefix(failure, "line %zu, column %zu", line, column);
    draft_throw(source->draft);
}
