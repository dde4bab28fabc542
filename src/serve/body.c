#include "serve/body.h"

#include "base/saved_text.h"

#include <stdio.h>

static size_t skip_string(const char *text, size_t n_bytes, size_t at) {
    for (at++; at < n_bytes && text[at] != '"'; at++)
        at += text[at] == '\\';
    return min_size(at + 1, n_bytes);
}

static int depth_change(char byte) {
    return (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
}

/* One pass before the parser's. An array or an object takes up to 80 times its bytes
 * once parsed. */
static bool check_shape(const char *text, size_t n_bytes, const char *name, struct fault *fault) {
    size_t depth = 0, n_opened = 0;
    for (size_t at = 0, next; at < n_bytes; at = next) {
        next = text[at] == '"' ? skip_string(text, n_bytes, at) : at + 1;
        if (depth_change(text[at]) <= 0)
            depth -= depth > 0 && depth_change(text[at]) < 0;
        else if (++depth > MAX_NESTING)
            return fault_invalid(fault, NULL, "%s is nested more than %d deep", name, MAX_NESTING);
        else if (++n_opened > MAX_CONTAINERS)
            return fault_invalid(fault, NULL,
                                 "%s has more than %d arrays and objects; send less at once", name,
                                 MAX_CONTAINERS);
    }
    return true;
}

/* A number that Jansson cannot hold is sound JSON, and the fault of the member that has it. */
static void blame_overflow(const char *text, size_t n_bytes, struct fault *fault) {
    struct json_problem problem;
    json_decref(json_tree_build(text, n_bytes, (struct json_rules){JSON_WIDE_AS_REAL}, &problem));
    if (problem.flaw != JSON_NUMBER_TOO_LARGE)
        return;
    char key[sizeof fault->param] = "";
    size_t depth = 0;
    for (size_t at = 0, next; at < problem.offset; at = next) {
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
    size_t n_mark = saved_text_mark_bytes(text, n_bytes);
    text = n_mark ? text + n_mark : text;
    n_bytes -= n_mark;
    if (!fault_check(fault, saved_text_check_utf8(text, n_bytes, name, &fault->err), NULL))
        return false;
    if (!check_shape(text, n_bytes, name, fault))
        return false;
    isotile_status status = json_parse(text, n_bytes, name, &body->json, &fault->err);
    if (status == ISOTILE_ERR_FORMAT) {
        status = json_parse_wide(text, n_bytes, name, JSON_WIDE_AS_REAL, &body->json, &fault->err);
        if (status == ISOTILE_OK)
            status = json_parse_wide(text, n_bytes, name, JSON_WIDE_AS_DIGITS, &body->exact,
                                     &fault->err);
    }
    if (!fault_check(fault, status, NULL) && status == ISOTILE_ERR_FORMAT && n_bytes > 0)
        blame_overflow(text, n_bytes, fault);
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
