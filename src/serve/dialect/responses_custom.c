/* A custom tool's input, out of arguments such as {"input": "..."} that are still being written. */
#include "base/json_out.h"
#include "serve/dialect/responses.h"

#include <string.h>

/* Behind the third quote, or 0. */
static size_t find_string(const struct buf *arguments) {
    for (size_t at = 0, n_quotes = 0; at < arguments->size; at++)
        if (arguments->data[at] == '"' && ++n_quotes == 3)
            return at + 1;
    return 0;
}

/* Of a byte or an escape. A pair of surrogates is one. The text ends in NUL. */
static size_t step_bytes(const char *text) {
    if (text[0] != '\\' || text[1] != 'u')
        return 1 + (text[0] == '\\');
    bool is_high = (text[2] == 'd' || text[2] == 'D') && strspn(text + 3, "89abAB") > 0;
    return is_high ? 12 : 6;
}

size_t responses_write_input(struct buf *out, const char *key, const struct buf *arguments,
                             size_t start) {
    start = start ? start : find_string(arguments);
    size_t end = start;
    while (end && end < arguments->size && arguments->data[end] != '"' &&
           end + step_bytes(arguments->data + end) <= arguments->size)
        end += step_bytes(arguments->data + end);
    json_out_raw(out, key, "\"");
    if (end > start)
        buf_append(out, arguments->data + start, end - start); /* it is JSON already */
    buf_putc(out, '"');
    return end;
}
