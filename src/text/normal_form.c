#include "text/normal_form.h"

#include "base/utf8.h"
#include "text/unicode.h"

#include <string.h>
#include <utf8proc.h>

enum {
    MAX_EXPANSION = 18, /* U+FDFA under NFKD */
    SHORT_RUN = 16,
    FIRST_VOWEL_JAMO = 0x1161,
    LAST_FINAL_JAMO = 0x11c2
};

static unsigned combining_class(int32_t code) {
    return (uint8_t)utf8proc_get_property(code)->combining_class;
}

static bool extends_cluster(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ||
           (code >= FIRST_VOWEL_JAMO && code <= LAST_FINAL_JAMO);
}

/* A stable sort by combining class. `spare` has room for as many marks. */
static void sort_marks(int32_t *marks, size_t n_marks, int32_t *spare) {
    if (n_marks <= SHORT_RUN) {
        for (size_t i = 1; i < n_marks; i++) {
            int32_t mark = marks[i];
            size_t at = i;
            for (; at > 0 && combining_class(marks[at - 1]) > combining_class(mark); at--)
                marks[at] = marks[at - 1];
            marks[at] = mark;
        }
        return;
    }
    size_t starts[257] = {0};
    for (size_t i = 0; i < n_marks; i++)
        starts[combining_class(marks[i]) + 1]++;
    for (size_t i = 1; i < COUNT_OF(starts); i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < n_marks; i++)
        spare[starts[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, spare, n_marks * sizeof *marks);
}

static void write_cluster(int32_t *codes, size_t n_codes, unsigned form, struct buf *out) {
    for (size_t start = 0, end; start + 1 < n_codes; start = end + 1) {
        for (end = start; end < n_codes && combining_class(codes[end]);)
            end++;
        sort_marks(codes + start, end - start, codes + n_codes);
    }
    if (n_codes > 1 && form & FORM_COMPOSE)
        n_codes = (size_t)utf8proc_normalize_utf32(codes, (utf8proc_ssize_t)n_codes,
                                                   UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    for (size_t i = 0; i < n_codes; i++) {
        char bytes[4];
        buf_append(out, bytes, utf8_encode(codes[i], bytes));
    }
}

size_t normal_form_next(const char *text, size_t n_bytes, unsigned form,
                        struct normal_form_scratch *scratch, struct buf *out) {
    size_t at = 0, n_codes = 0;
    while (at < n_bytes && (uint8_t)text[at] < 0x80)
        at++;
    at -= at > 0 && at < n_bytes; /* marks may follow the last letter */
    if (at) {
        buf_append(out, text, at);
        return at;
    }

    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form & FORM_COMPAT ? UTF8PROC_COMPAT : 0);
    while (at < n_bytes) {
        int32_t code;
        size_t length = utf8_decode(text + at, n_bytes - at, &code);
        if (unicode_is_inert(code)) {
            if (at)
                break;
            buf_append(out, text, length);
            return length;
        }
        if (!ARRAY_RESERVE(scratch->codes, scratch->capacity, 2 * (n_codes + MAX_EXPANSION))) {
            out->failed = true;
            return n_bytes;
        }
        int32_t *parts = scratch->codes + n_codes;
        size_t n_parts = (size_t)utf8proc_decompose_char(code, parts, MAX_EXPANSION, options, NULL);
        if (at && !extends_cluster(parts[0]))
            break;
        n_codes += n_parts;
        at += length;
    }
    write_cluster(scratch->codes, n_codes, form, out);
    return at;
}
