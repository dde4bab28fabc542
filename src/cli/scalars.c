#include "cli/scalars.h"

#include "base/buf.h"
#include "ops/half.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct scalar_type types[] = {
    {"i1", "|b1", 1, false, "1"},     {"i8", "|i1", 8, false, "1"},
    {"i16", "<i2", 16, false, "256"}, {"i32", "<i4", 32, false, "256"},
    {"i64", "<i8", 64, false, "256"}, {"f8e4", "|u1", 8, true, "0x38"},
    {"f8e5", "|u1", 8, true, "0x3c"}, {"f16", "<f2", 16, true, "1"},
    {"bf16", "<u2", 16, true, "1"},   {"f32", "<f4", 32, true, "1"},
    {"f64", "<f8", 64, true, "1"},
};

const struct scalar_type *scalar_find_type(const char *name, size_t n_bytes) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strncmp(types[i].name, name, n_bytes) == 0 && !types[i].name[n_bytes])
            return &types[i];
    return NULL;
}

static bool parse_digits(const char *text, int base, uint64_t most, uint64_t *value) {
    errno = 0;
    *value = strtoull(text, NULL, base);
    return *text && !text[strspn(text, base == 16 ? "0123456789abcdefABCDEF" : "0123456789")] &&
           errno == 0 && *value <= most;
}

static bool parse_integer(const char *text, uint64_t mask, uint64_t *bits) {
    bool is_true = strcasecmp(text, "true") == 0, is_negative = *text == '-';
    *bits = is_true;
    if (is_true || strcasecmp(text, "false") == 0)
        return true;
    if (!parse_digits(text + is_negative, 10, is_negative ? mask / 2 + 1 : mask, bits))
        return false;
    *bits = (is_negative ? -*bits : *bits) & mask;
    return true;
}

static bool parse_float(const struct scalar_type *type, const char *text, uint64_t *bits) {
    char *end;
    double value = strtod(text, &end);
    float odd = f32_from_f64_to_odd(value);
    if (type->n_bits == 64)
        memcpy(bits, &value, sizeof value);
    else if (type->n_bits == 32)
        *bits = f32_bits((float)value);
    else
        *bits = type->name[0] == 'b' ? bf16_from_f32(odd) : f16_from_f32(odd);
    return end != text && !*end && type->n_bits > 8;
}

isotile_status scalar_parse(const struct scalar_type *type, const char *text, uint64_t *bits,
                            isotile_error *err) {
    uint64_t mask = UINT64_MAX >> (64 - type->n_bits);
    if (str_starts_with(text, "0x") ? parse_digits(text + 2, 16, mask, bits)
        : type->is_float            ? parse_float(type, text, bits)
                                    : parse_integer(text, mask, bits))
        return ISOTILE_OK;
    const char *wanted = !type->is_float    ? "a whole number that fits it"
                         : type->n_bits > 8 ? "a number such as 0.125"
                                            : "its bits, such as 0x38";
    return error_set(err, ISOTILE_ERR_INVALID, "an %s takes %s, not \"%s\"", type->name, wanted,
                     text);
}
