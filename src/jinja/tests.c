/* The tests that follow `is`. */
#include "jinja/builtin.h"
#include "jinja/operators.h"
#include "jinja/repr.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

/* Sets of kinds. Jinja2's Undefined can be iterated, measured and called, if only to fail. */
#define KIND(name) (1 << KIND_##name)
#define SEQUENCES                                                                                  \
    (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT))
#define CALLABLES                                                                                  \
    (KIND(UNDEFINED) | KIND(FUNCTION) | KIND(METHOD) | KIND(MACRO) | KIND(LOOP) | KIND(JOINER))

BUILTIN(test_kind) {
    return jv_bool(call->variant & 1 << call->self.kind);
}

BUILTIN(test_iterable) {
    return jv_bool(jv_is_iterable(call->self));
}

BUILTIN(test_bool) {
    return jv_bool(call->self.kind == KIND_BOOL && call->self.integer == call->variant);
}

BUILTIN(test_escaped) {
    return jv_bool(jstr_is_markup(call->self));
}

BUILTIN(test_case) {
    return jv_bool(jstr_is_class(run, jv_to_string(run, call->self), call->variant));
}

BUILTIN(test_remainder) {
    struct value remainder = jop_apply(run, OP_MODULO, call->self, jv_or(call->arg[0], jv_int(2)));
    return jv_bool(jv_equal(run, remainder, jv_int(call->variant)));
}

BUILTIN(test_compare) {
    return jv_bool(jop_holds(run, call->variant, call->self, call->arg[0]));
}

/* Equal numbers and strings count as one object, as small ones are in Python. */
BUILTIN(test_sameas) {
    struct value a = call->self, b = call->arg[0];
    if (a.kind != b.kind || a.kind == KIND_UNDEFINED)
        return jv_bool(false);
    if (a.kind <= KIND_STRING)
        return jv_bool(jv_equal(run, a, b));
    return jv_bool(a.block == b.block && a.offset == b.offset && a.size == b.size);
}

BUILTIN(test_filter) {
    return jv_bool(call->self.kind == KIND_STRING && jinja_find_filter(call->self));
}

BUILTIN(test_test) {
    return jv_bool(call->self.kind == KIND_STRING && jinja_find_builtin(jinja_tests, call->self));
}

const struct builtin jinja_tests[] = {
    {"defined", test_kind, "", ~KIND(UNDEFINED)},
    {"undefined", test_kind, "", KIND(UNDEFINED)},
    {"none", test_kind, "", KIND(NONE)},
    {"boolean", test_kind, "", KIND(BOOL)},
    {"integer", test_kind, "", KIND(INT)},
    {"float", test_kind, "", KIND(FLOAT)},
    {"number", test_kind, "", KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"string", test_kind, "", KIND(STRING)},
    {"mapping", test_kind, "", KIND(DICT)},
    {"sequence", test_kind, "", SEQUENCES},
    {"callable", test_kind, "", CALLABLES},
    {"iterable", test_iterable, ""},
    {"true", test_bool, "", true},
    {"false", test_bool, "", false},
    {"escaped", test_escaped, ""},
    {"lower", test_case, "", CLASS_LOWER},
    {"upper", test_case, "", CLASS_UPPER},
    {"odd", test_remainder, "", 1},
    {"even", test_remainder, "", 0},
    {"divisibleby", test_remainder, "num", 0},
    {"==", test_compare, "other", OP_EQUAL},
    {"eq", test_compare, "other", OP_EQUAL},
    {"equalto", test_compare, "other", OP_EQUAL},
    {"!=", test_compare, "other", OP_NOT_EQUAL},
    {"ne", test_compare, "other", OP_NOT_EQUAL},
    {"<", test_compare, "other", OP_LESS},
    {"lt", test_compare, "other", OP_LESS},
    {"lessthan", test_compare, "other", OP_LESS},
    {"<=", test_compare, "other", OP_LESS_EQUAL},
    {"le", test_compare, "other", OP_LESS_EQUAL},
    {">", test_compare, "other", OP_GREATER},
    {"gt", test_compare, "other", OP_GREATER},
    {"greaterthan", test_compare, "other", OP_GREATER},
    {">=", test_compare, "other", OP_GREATER_EQUAL},
    {"ge", test_compare, "other", OP_GREATER_EQUAL},
    {"in", test_compare, "seq", OP_IN},
    {"sameas", test_sameas, "other"},
    {"filter", test_filter, ""},
    {"test", test_test, ""},
    {0},
};
