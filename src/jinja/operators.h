/* operators: Python's arithmetic, comparisons and `in`. A number computed from data is data. */
#pragma once

#include "jinja/run.h"

enum op {
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN,
    OP_NOT_IN,
    OP_ADD,
    OP_SUBTRACT,
    OP_CONCAT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_COUNT
};

/* A higher level binds tighter. */
enum op_level {
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_CONCAT,
    LEVEL_PRODUCT,
    LEVEL_POWER
};

extern const struct op_info {
    const char *spelling; /* of the first token */
    enum op_level level;
} jinja_ops[OP_COUNT];

/* For the operators of LEVEL_COMPARISON. */
bool jop_holds(struct run *run, enum op op, struct value a, struct value b);

/* For the others. */
struct value jop_apply(struct run *run, enum op op, struct value a, struct value b);

/* `op` is OP_ADD or OP_SUBTRACT. */
struct value jop_sign(struct run *run, enum op op, struct value value);
