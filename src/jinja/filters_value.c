/* Filters that take a number, or a value of any type. */
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/number.h"
#include "jinja/operators.h"
#include "jinja/repr.h"
#include "jinja/str.h"
#include "jinja/tojson.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

BUILTIN(filter_default) {
    bool is_missing =
        call->self.kind == KIND_UNDEFINED || (jv_truth(call->arg[1]) && !jv_truth(call->self));
    return is_missing ? jv_or(call->arg[0], jv_empty(KIND_STRING)) : call->self;
}

BUILTIN(filter_attr) {
    return jinja_attribute(run, call->self, jv_string(run, call->arg[0]));
}

BUILTIN(filter_string) {
    return jv_to_string(run, call->self);
}

BUILTIN(filter_abs) {
    return jop_sign(run, signbit(jv_real(run, call->self)) ? OP_SUBTRACT : OP_ADD, call->self);
}

static bool comes_from_data(struct run *run, struct value value) {
    return value.kind == KIND_STRING ? jstr_has_data(run, value) : value.is_data;
}

/* Python's float(). It returns false for what is no number and spells none. */
static bool to_real(struct run *run, struct value value, double *real) {
    jv_require_defined(run, value);
    if (!jv_is_number(value))
        return value.kind == KIND_STRING && jnum_parse_float(run, value, real);
    *real = jv_real(run, value);
    return true;
}

BUILTIN(filter_float) {
    double real;
    if (!to_real(run, call->self, &real))
        return jv_or(call->arg[0], jv_float(0));
    return jv_marked(jv_float(real), comes_from_data(run, call->self));
}

BUILTIN(filter_int) {
    struct value self = call->self;
    int64_t integer, base = jinja_integer_or(run, call->arg[1], 10);
    double real;
    if (jv_is_integer(self)) {
        integer = self.integer;
    } else if (self.kind != KIND_STRING || !jnum_parse_int(run, self, base, &integer)) {
        if (!to_real(run, self, &real) || !isfinite(real))
            return jv_or(call->arg[0], jv_int(0));
        integer = jnum_truncate(run, real);
    }
    return jv_marked(jv_int(integer), comes_from_data(run, self));
}

/* Python's round(), which takes a tie to the even digit. */
static struct value round_to_nearest(struct run *run, struct value number, int64_t n_digits) {
    double real = jv_real(run, number);
    if (n_digits < 0) {
        double unit = pow(10, -(double)n_digits);
        real = isfinite(unit) ? nearbyint(real / unit) * unit : 0 * real;
        return jv_is_integer(number) ? jv_int(jnum_truncate(run, real)) : jv_float(real);
    }
    if (jv_is_integer(number))
        return jv_int(number.integer);
    if (n_digits > DBL_DIG - DBL_MIN_10_EXP)
        return number;
    /* Only the decimal conversion sees the exact value: 2.675 lies just below the tie. */
    struct value text = jv_empty(KIND_STRING);
    jstr_printf(run, &text, false, "%.*f", (int)n_digits, real);
    jnum_parse_float(run, text, &real);
    return jv_float(real);
}

BUILTIN(filter_round) {
    int64_t n_digits = jinja_integer_or(run, call->arg[0], 0);
    struct value method = jv_string(run, jv_or(call->arg[1], jstr_own(run, "common")));
    if (jstr_is(method, "common"))
        return jv_marked(round_to_nearest(run, call->self, n_digits), call->self.is_data);
    if (!jstr_is(method, "ceil") && !jstr_is(method, "floor"))
        jinja_fail(run, "round's method must be common, ceil or floor");
    double scale = pow(10, (double)n_digits), scaled = jv_real(run, call->self) * scale;
    double whole = jstr_is(method, "ceil") ? ceil(scaled) : floor(scaled);
    return jv_marked(jv_float(whole == 0 ? 0 : whole / scale), call->self.is_data);
}

BUILTIN(filter_filesizeformat) {
    static const char prefixes[] = "kMGTPEZY";
    bool is_binary = jv_truth(call->arg[0]), is_data = comes_from_data(run, call->self);
    double n_bytes, base = is_binary ? 1024 : 1000, unit = base;
    if (!to_real(run, call->self, &n_bytes))
        jv_fail_type(run, "a number", call->self);
    struct value text = jv_empty(KIND_STRING);
    if (n_bytes < base) {
        jstr_printf(run, &text, is_data, "%lld Byte%s", (long long)jnum_truncate(run, n_bytes),
                    n_bytes == 1 ? "" : "s");
        return text;
    }
    const char *prefix = prefixes;
    for (; prefix[1] && n_bytes >= unit * base; prefix++)
        unit *= base;
    jstr_printf(run, &text, is_data, "%.1f %c%sB", n_bytes / unit,
                is_binary && *prefix == 'k' ? 'K' : *prefix, is_binary ? "i" : "");
    return text;
}

const struct builtin jinja_value_filters[] = {
    {"abs", filter_abs, ""},
    {"attr", filter_attr, "name"},
    {"d", filter_default, "default_value? boolean?"},
    {"default", filter_default, "default_value? boolean?"},
    {"filesizeformat", filter_filesizeformat, "binary?"},
    {"float", filter_float, "default?"},
    {"int", filter_int, "default? base?"},
    {"round", filter_round, "precision? method?"},
    {"string", filter_string, ""},
    {"tojson", jinja_tojson, TOJSON_PARAMETERS},
    {0},
};
