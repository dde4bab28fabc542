#include "serve/dialect/seal.h"

#include "base/json_out.h"
#include "base/utf8.h"

#include <sodium.h>
#include <string.h>

#define PREFIX "isotile1:"

void seal_write(struct buf *out, const char *key, const struct buf *thought) {
    json_out_base64(out, key, PREFIX, thought->data, thought->size);
}

void seal_read(const json_t *seal, struct buf *thought) {
    if (!json_is_string(seal) || !str_starts_with(json_string_value(seal), PREFIX))
        return;
    size_t n_before = thought->size, n_coded = json_string_length(seal) - strlen(PREFIX), n = 0;
    char *text = buf_extend(thought, n_coded);
    if (!text)
        return;
    bool is_ours =
        sodium_base642bin((uint8_t *)text, n_coded, json_string_value(seal) + strlen(PREFIX),
                          n_coded, NULL, &n, NULL, sodium_base64_VARIANT_ORIGINAL) == 0 &&
        utf8_valid_length(text, n) == n;
    buf_truncate(thought, n_before + (is_ours ? n : 0));
}
