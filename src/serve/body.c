#include "serve/body.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t skip_string(const char *text, size_t n_bytes, size_t at) {
    for (at++; at < n_bytes && text[at] != '"'; at++)
        at += text[at] == '\\';
    return min_size(at + 1, n_bytes);
}

/* The place and value of an integer from 2^63 up, after the key "seed". */
struct large_seed {
    size_t start, end;
    uint64_t value;
};

static void find_large_seed(const char *text, size_t n_bytes, size_t at, struct large_seed *seed) {
    while (at < n_bytes && (text[at] == ':' || isspace((uint8_t)text[at])))
        at++;
    char digits[24] = "", *end;
    memcpy(digits, text + at, min_size(sizeof digits - 1, n_bytes - at));
    errno = 0;
    uint64_t value = strtoull(digits, &end, 10);
    if (isdigit((uint8_t)digits[0]) && errno == 0 && value > INT64_MAX)
        *seed = (struct large_seed){at, at + (size_t)(end - digits), value};
}

static int depth_change(char byte) {
    return (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
}

/* One pass before the parser's, which returns the deepest nesting. */
static size_t survey(const char *text, size_t n_bytes, struct large_seed *seed) {
    size_t depth = 0, deepest = 0;
    for (size_t at = 0, next; at < n_bytes; at = next) {
        next = text[at] == '"' ? skip_string(text, n_bytes, at) : at + 1;
        if (depth_change(text[at]) > 0)
            deepest = max_size(deepest, ++depth);
        else if (depth_change(text[at]) < 0)
            depth -= depth > 0;
        else if (next - at == 6 && memcmp(text + at, "\"seed\"", 6) == 0)
            find_large_seed(text, n_bytes, next, seed);
    }
    return deepest;
}

/* A number that Jansson cannot hold is sound JSON, and the fault of the member that has it. */
static void blame_overflow(const char *text, size_t n_bytes, struct fault *fault) {
    json_error_t problem;
    json_decref(json_loadb(text, n_bytes, JSON_ALLOW_NUL, &problem));
    if (json_error_code(&problem) != json_error_numeric_overflow)
        return;
    char key[sizeof fault->param] = "";
    size_t depth = 0, end = min_size(n_bytes, (size_t)problem.position);
    for (size_t at = 0, next; at < end; at = next) {
        next = text[at] == '"' ? skip_string(text, n_bytes, at) : at + 1;
        depth += (size_t)depth_change(text[at]);
        if (text[at] == '"' && depth == 1)
            snprintf(key, sizeof key, "%.*s", (int)(next - at - 2), text + at + 1);
    }
    (void)fault_invalid(fault, key, "`%s` has a number that does not fit 64 bits", key);
}

bool body_parse(const char *text, size_t n_bytes, const char *name, struct body *body,
                struct fault *fault) {
    *body = (struct body){0};
    if (n_bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        n_bytes -= 3;
    }
    struct large_seed seed = {0};
    if (survey(text, n_bytes, &seed) > MAX_NESTING)
        return fault_invalid(fault, NULL, "%s is nested more than %d deep", name, MAX_NESTING);
    struct buf rewritten = {0};
    body->has_large_seed = seed.value != 0;
    if (body->has_large_seed) {
        buf_append(&rewritten, text, seed.start);
        buf_printf(&rewritten, "%" PRId64, (int64_t)seed.value);
        buf_append(&rewritten, text + seed.end, n_bytes - seed.end);
        text = rewritten.data;
        n_bytes = rewritten.size;
    }
    isotile_status status = rewritten.failed
                                ? error_no_memory(&fault->err)
                                : json_parse(text, n_bytes, name, &body->json, &fault->err);
    if (status == ISOTILE_ERR_FORMAT &&
        json_parse_wide(text, n_bytes, name, JSON_WIDE_AS_DIGITS, &body->exact, NULL) == ISOTILE_OK)
        status = json_parse_wide(text, n_bytes, name, JSON_WIDE_AS_REAL, &body->json, &fault->err);
    if (!fault_check(fault, status, NULL) && status == ISOTILE_ERR_FORMAT && n_bytes > 0)
        blame_overflow(text, n_bytes, fault);
    buf_free(&rewritten);
    if (status != ISOTILE_OK)
        return false;
    return json_is_object(body->json) ||
           fault_invalid(fault, NULL, "%s must be a JSON object", name);
}

void body_free(struct body *body) {
    json_decref(body->json);
    json_decref(body->exact);
    *body = (struct body){0};
}
