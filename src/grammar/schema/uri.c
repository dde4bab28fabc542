#include "grammar/schema/uri.h"

#include "base/ascii.h"
#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

/* With the colon; 0 if there is none. */
static size_t scheme_length(const char *uri) {
    size_t n = strcspn(uri, ":/?#");
    return n > 0 && uri[n] == ':' ? n + 1 : 0;
}

static size_t path_start(const char *uri) {
    size_t n = scheme_length(uri);
    return str_starts_with(uri + n, "//") ? n + 2 + strcspn(uri + n + 2, "/?") : n;
}

static void remove_dot_segments(char *path) {
    char *out = path;
    for (const char *at = path; *at;) {
        size_t n = 1 + strcspn(at + 1, "/");
        bool is_dot = n == 2 && memcmp(at, "/.", 2) == 0,
             is_up = n == 3 && memcmp(at, "/..", 3) == 0;
        while (is_up && out > path && *--out != '/')
            continue;
        size_t n_kept = !is_dot && !is_up ? n : !at[n];
        memmove(out, at, n_kept);
        out += n_kept;
        at += n;
    }
    *out = '\0';
}

const char *uri_resolve(struct draft *draft, const char *base, const char *reference) {
    size_t n_own = strcspn(reference, "#"), start = path_start(base), n_base = strcspn(base, "?");
    draft_spend(draft, n_base / 4);
    if (n_own == 0)
        return base;
    const char *joint = "";
    if (scheme_length(reference)) {
        n_base = 0;
    } else if (reference[0] == '/') {
        n_base = reference[1] == '/' ? scheme_length(base) : start;
    } else if (reference[0] != '?') {
        while (n_base > start && base[n_base - 1] != '/')
            n_base--;
        joint = n_base == start ? "/" : "";
    }
    char *uri = draft_format(draft, "%.*s%s%.*s", (int)n_base, base, joint, (int)n_own, reference);
    remove_dot_segments(uri + path_start(uri));
    return uri;
}

const char *uri_fragment(struct draft *draft, const char *reference) {
    const char *at = reference + strcspn(reference, "#");
    char *fragment = draft_array(draft, strlen(at) + 1, 1), *out = fragment;
    for (at += *at == '#'; *at; out++) {
        int escaped = *at == '%' ? ascii_hex_byte(at + 1) : -1;
        *out = (char)(escaped >= 0 ? escaped : *at);
        at += escaped >= 0 ? 3 : 1;
    }
    return fragment;
}
