#include "jinja/format_field.h"

#include "base/ascii.h"
#include "jinja/number.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FLOAT_PRECISION = 1100 /* beyond it, a double has only zeros */
};

static _Noreturn void fail_type(struct run *run, const struct field_spec *spec,
                                struct value value) {
    jinja_fail(run, "the format '%c' does not suit a value of type %s", (char)spec->type,
               jv_type(value));
}

static struct value fill_of(struct run *run, const struct field_spec *spec) {
    return spec->fill.size ? spec->fill : jstr_own(run, " ");
}

static struct value align(struct run *run, struct value text, const struct field_spec *spec,
                          int32_t default_align) {
    int32_t alignment = spec->align ? spec->align : default_align;
    if (spec->width == 0)
        return text;
    struct value fill = fill_of(run, spec);
    if (alignment == '^')
        text = jstr_pad(run, text, (spec->width + (int64_t)jstr_length(run, text)) / 2, fill,
                        SIDE_LEFT);
    return jstr_pad(run, text, spec->width, fill, alignment == '>' ? SIDE_LEFT : SIDE_RIGHT);
}

struct value jformat_string(struct run *run, struct value string, const struct field_spec *spec) {
    if (spec->type && spec->type != 's')
        fail_type(run, spec, string);
    if (spec->has_precision)
        string = jv_part(string, 0, jstr_offset(run, string, spec->precision));
    return align(run, string, spec, '<');
}

/* ---- Numbers ---- */

static int base_of(int32_t type) {
    return type == 'b' ? 2 : type == 'o' ? 8 : ascii_is_one_of(type, "xX") ? 16 : 10;
}

static struct value integer_digits(struct run *run, struct value number,
                                   const struct field_spec *spec) {
    uint64_t magnitude = number.integer < 0 ? -(uint64_t)number.integer : (uint64_t)number.integer;
    uint64_t base = (uint64_t)base_of(spec->type);
    char digits[64];
    size_t at = sizeof digits;
    do
        digits[--at] = "0123456789abcdef"[magnitude % base];
    while (magnitude /= base);
    return jstr_pad(run, jstr_new(run, digits + at, sizeof digits - at, number.is_data),
                    spec->precision, jstr_own(run, "0"), SIDE_LEFT);
}

/* With no type, a precision works as in 'g', but a whole number keeps a digit after its point. */
static void add_untyped_float(struct run *run, struct value *digits, double magnitude,
                              int precision, bool is_data) {
    char text[MAX_FLOAT_PRECISION + 16];
    precision += precision == 0;
    snprintf(text, sizeof text, "%.*e", precision - 1, magnitude);
    char *exponent = text + strcspn(text, "e");
    if (*exponent && strtol(exponent + 1, NULL, 10) >= precision - 1) {
        const char *end = exponent;
        while (end > text + 1 && (end[-1] == '0' || end[-1] == '.'))
            end--;
        jstr_printf(run, digits, is_data, "%.*s%s", (int)(end - text), text, exponent);
    } else {
        snprintf(text, sizeof text, "%.*g", precision, magnitude);
        jstr_printf(run, digits, is_data, strpbrk(text, ".en") ? "%s" : "%s.0", text);
    }
}

static struct value float_digits(struct run *run, struct value number,
                                 const struct field_spec *spec) {
    struct value digits = jv_empty(KIND_STRING);
    double magnitude = fabs(jv_real(run, number)) * (spec->type == '%' ? 100 : 1);
    int precision = spec->has_precision ? spec->precision : 6;
    if (precision > MAX_FLOAT_PRECISION)
        jinja_fail(run, "a format asks for more than %d digits", MAX_FLOAT_PRECISION);
    jinja_spend(run, 20 + (uint64_t)precision);
    if (spec->type) {
        char format[8];
        int type = spec->type == '%' ? 'f' : spec->type == 'n' ? 'g' : spec->type;
        snprintf(format, sizeof format, "%%%s.*%c", spec->is_alternate ? "#" : "", type);
        jstr_printf(run, &digits, number.is_data, format, precision, magnitude);
        jstr_puts(run, &digits, spec->type == '%' ? "%" : "", false);
    } else if (spec->has_precision) {
        add_untyped_float(run, &digits, magnitude, precision, number.is_data);
    } else {
        jnum_add_float(run, &digits, magnitude, number.is_data);
    }
    return digits;
}

/* Separates the leading digits into groups. Zeros, which are grouped too, bring the text up to
 * `min_length`. */
static struct value group_digits(struct run *run, struct value digits,
                                 const struct field_spec *spec, int64_t min_length) {
    int base = base_of(spec->type);
    int64_t group = base == 10 ? 3 : 4, n_whole = 0;
    while (ascii_digit_value(jstr_code(digits, (size_t)n_whole)) < base)
        n_whole++;
    if (n_whole == 0) /* inf or nan */
        return digits;
    int64_t n_padded = n_whole;
    jinja_spend(run, (uint64_t)spec->width);
    while (n_padded + (n_padded - 1) / group + (digits.size - n_whole) < min_length)
        n_padded++;
    digits = jstr_pad(run, digits, digits.size + n_padded - n_whole, jstr_own(run, "0"), SIDE_LEFT);
    struct value grouped = jv_empty(KIND_STRING);
    for (int64_t at = 0; at < n_padded; at++) {
        if (at > 0 && (n_padded - at) % group == 0)
            jstr_add_char(run, &grouped, spec->grouping, false);
        jstr_append(run, &grouped, jv_part(digits, (size_t)at, (size_t)at + 1));
    }
    jstr_append(run, &grouped, jstr_from(digits, (size_t)n_padded));
    return grouped;
}

static struct value format_character(struct run *run, struct value number,
                                     const struct field_spec *spec) {
    int64_t code = jv_integer(run, number);
    if (code < 0 || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        jinja_fail(run, "the format 'c' needs the number of a character");
    struct value text = jv_empty(KIND_STRING);
    jstr_add_char(run, &text, (int32_t)code, number.is_data);
    return align(run, text, spec, '>');
}

struct value jformat_number(struct run *run, struct value number, const struct field_spec *spec) {
    if (spec->type == 'c')
        return format_character(run, number, spec);
    bool as_integer =
        jv_is_integer(number) && (!spec->type || ascii_is_one_of(spec->type, "bdnoxX"));
    if (!as_integer && spec->type && !ascii_is_one_of(spec->type, "eEfFgGn%"))
        fail_type(run, spec, number);
    double real = jv_real(run, number);
    struct value text = jv_empty(KIND_STRING);
    if (signbit(real) && !isnan(real))
        jstr_puts(run, &text, "-", number.is_data);
    else if (ascii_is_one_of(spec->sign, "+ "))
        jstr_add_char(run, &text, spec->sign, false);
    if (spec->is_alternate && ascii_is_one_of(spec->type, "boxX"))
        jstr_printf(run, &text, false, "0%c", (char)spec->type);

    struct value digits =
        as_integer ? integer_digits(run, number, spec) : float_digits(run, number, spec);
    int64_t room = spec->align == '=' ? spec->width - (int64_t)text.size : 0;
    if (spec->grouping)
        digits = group_digits(run, digits, spec, jstr_is(spec->fill, "0") ? room : 0);
    if (spec->type == 'X')
        digits = jstr_recase(run, digits, CASE_UPPER);
    jstr_append(run, &text, jstr_pad(run, digits, room, fill_of(run, spec), SIDE_LEFT));
    return align(run, text, spec, '>');
}
