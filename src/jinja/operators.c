#include "jinja/operators.h"

#include "jinja/collection.h"
#include "jinja/format.h"
#include "jinja/number.h"
#include "jinja/repr.h"
#include "jinja/str.h"

#include <math.h>

const struct op_info jinja_ops[OP_COUNT] = {
    [OP_EQUAL] = {"==", LEVEL_COMPARISON},
    [OP_NOT_EQUAL] = {"!=", LEVEL_COMPARISON},
    [OP_LESS] = {"<", LEVEL_COMPARISON},
    [OP_LESS_EQUAL] = {"<=", LEVEL_COMPARISON},
    [OP_GREATER] = {">", LEVEL_COMPARISON},
    [OP_GREATER_EQUAL] = {">=", LEVEL_COMPARISON},
    [OP_IN] = {"in", LEVEL_COMPARISON},
    [OP_NOT_IN] = {"not", LEVEL_COMPARISON},
    [OP_ADD] = {"+", LEVEL_SUM},
    [OP_SUBTRACT] = {"-", LEVEL_SUM},
    [OP_CONCAT] = {"~", LEVEL_CONCAT},
    [OP_MULTIPLY] = {"*", LEVEL_PRODUCT},
    [OP_DIVIDE] = {"/", LEVEL_PRODUCT},
    [OP_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
    [OP_MODULO] = {"%", LEVEL_PRODUCT},
    [OP_POWER] = {"**", LEVEL_POWER},
};

/* ---- Comparisons ---- */

static bool contains(struct run *run, struct value container, struct value item) {
    if (container.kind == KIND_STRING)
        return jstr_find(run, container, jv_string(run, item), 0) != JSTR_NOT_FOUND;
    if (container.kind == KIND_DICT || container.flavour == FLAVOUR_KEYS)
        jv_require_hashable(run, item);
    if (container.kind == KIND_DICT)
        return jdict_find(run, container, item) != NULL;
    struct value items = jv_iterate(run, container);
    size_t at = jlist_find(run, items, item);
    if (container.kind == KIND_GENERATOR && at < items.size)
        *jv_at(container, GENERATOR_REST) = jv_part(items, at + 1, items.size);
    return at < items.size;
}

bool jop_holds(struct run *run, enum op op, struct value a, struct value b) {
    if (op == OP_EQUAL || op == OP_NOT_EQUAL)
        return jv_equal(run, a, b) == (op == OP_EQUAL);
    if (op == OP_IN || op == OP_NOT_IN)
        return contains(run, b, a) == (op == OP_IN);
    switch (jv_compare(run, a, b)) {
    case ORDER_LESS:
        return op == OP_LESS || op == OP_LESS_EQUAL;
    case ORDER_EQUAL:
        return op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    case ORDER_GREATER:
        return op == OP_GREATER || op == OP_GREATER_EQUAL;
    default:
        return false;
    }
}

/* ---- Numbers ---- */

/* Like the compiler's checked operations, it returns true on overflow. */
static bool power_overflow(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
            return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return true;
    }
    return false;
}

static int64_t apply_to_integers(struct run *run, enum op op, int64_t a, int64_t b) {
    int64_t result;
    bool overflows = false;
    if (op == OP_ADD) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (op == OP_SUBTRACT) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (op == OP_MULTIPLY) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (op == OP_POWER) {
        overflows = power_overflow(a, b, &result);
    } else if (b == 0) {
        jinja_fail(run, "division by zero");
    } else if (b == -1) { /* C cannot divide the lowest integer by it */
        overflows = __builtin_mul_overflow(a, op == OP_MODULO ? 0 : -1, &result);
    } else {
        bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
        result = op == OP_MODULO ? a % b + (was_rounded_up ? b : 0) : a / b - was_rounded_up;
    }
    if (overflows)
        jnum_fail_overflow(run);
    return result;
}

static double divide_floats(enum op op, double a, double b) {
    if (op == OP_DIVIDE)
        return a / b;
    double remainder = fmod(a, b), quotient = (a - remainder) / b;
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        remainder += b;
        quotient -= 1;
    }
    if (op == OP_MODULO)
        return copysign(remainder, b);
    return quotient == 0 ? copysign(0, a / b) : round(quotient);
}

static double apply_to_floats(struct run *run, enum op op, double a, double b) {
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_POWER:
        if (isfinite(a) && isfinite(b) && !isfinite(pow(a, b)))
            jinja_fail(run, "a power has no finite real value");
        return pow(a, b);
    default:
        if (b == 0)
            jinja_fail(run, "division by zero");
        jinja_spend(run, op == OP_DIVIDE ? 0 : 100); /* fmod may take a round for each exponent */
        return divide_floats(op, a, b);
    }
}

static struct value apply_to_numbers(struct run *run, enum op op, struct value a, struct value b) {
    bool stays_whole = jv_is_integer(a) && jv_is_integer(b) && op != OP_DIVIDE &&
                       (op != OP_POWER || b.integer >= 0);
    struct value result =
        stays_whole ? jv_int(apply_to_integers(run, op, a.integer, b.integer))
                    : jv_float(apply_to_floats(run, op, jv_real(run, a), jv_real(run, b)));
    return jv_marked(result, a.is_data || b.is_data);
}

struct value jop_sign(struct run *run, enum op op, struct value value) {
    if (!jv_is_number(value))
        jv_fail_type(run, "a number", value);
    return apply_to_numbers(run, OP_MULTIPLY, value, jv_int(op == OP_ADD ? 1 : -1));
}

/* ---- Sequences ---- */

static bool is_sequence(struct value value) {
    return value.kind == KIND_STRING || value.kind == KIND_LIST || value.kind == KIND_TUPLE;
}

static struct value add_sequences(struct run *run, struct value a, struct value b) {
    if (a.kind == KIND_STRING) {
        a = jstr_adapt(run, b, a);
        jstr_append(run, &a, jstr_adapt(run, a, b));
    } else {
        a.flavour = FLAVOUR_PLAIN;
        jlist_extend(run, &a, b);
    }
    return a;
}

static struct value repeat(struct run *run, struct value sequence, int64_t count) {
    struct value result = jv_part(sequence, 0, 0);
    if (sequence.kind == KIND_STRING)
        jstr_repeat(run, &result, sequence, count);
    else
        for (; count > 0 && sequence.size > 0; count--)
            result = add_sequences(run, result, sequence);
    return result;
}

struct value jop_apply(struct run *run, enum op op, struct value a, struct value b) {
    if (op == OP_CONCAT)
        return add_sequences(run, jstr_plain(jv_to_string(run, a)),
                             jstr_plain(jv_to_string(run, b)));
    if (jv_is_number(a) && jv_is_number(b))
        return apply_to_numbers(run, op, a, b);
    if (op == OP_ADD && a.kind == b.kind && is_sequence(a))
        return add_sequences(run, a, b);
    if (op == OP_MULTIPLY && is_sequence(a) && jv_is_integer(b))
        return repeat(run, a, b.integer);
    if (op == OP_MULTIPLY && jv_is_integer(a) && is_sequence(b))
        return repeat(run, b, a.integer);
    if (op == OP_MODULO && a.kind == KIND_STRING)
        return jformat_percent(run, a, b);
    jv_require_defined(run, a);
    jv_require_defined(run, b);
    jinja_fail(run, "cannot compute %s %s %s", jv_type(a), jinja_ops[op].spelling, jv_type(b));
}
