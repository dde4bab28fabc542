/* import: turns TTIR into a program. Calls are inlined, jumps become ifs, and Triton's operations
 * are written with our fewer ones. Each family of them has a file with a table. */
#pragma once

#include "tile/ir/view.h"
#include "tile/ttir/syntax.h"

/* Reads a module and makes its public function the scanner's program. */
void ttir_import(struct scanner *s);

/* The rest is private to this folder. */

struct values {
    struct tile_value **items;
    size_t count;
};

struct scope {
    struct tile_builder b;
    struct ttir_module *module;
    struct tile_map *names; /* of one call of a function */
    size_t depth;
    /* In a combiner or a mapped function, both ways of an if are computed, and a scalar of the text
     * may stand for a tile. */
    bool speculates;
};

/* One operation on its way in. */
struct import {
    struct scope *scope;
    struct tile_builder *b;
    struct tile_program *program;
    const struct ttir_op *op;
    const struct import_rule *rule;
    struct tile_value **in;
    size_t n_in;
    struct values out;
};

enum {
    ANY_NUMBER = 255
};

struct import_rule {
    const char *name;
    void (*import)(struct import *i);
    uint8_t fewest, most; /* operands */
    int parameter;
    unsigned operand_kind; /* TILE_ON_INTEGERS or TILE_ON_FLOATS, if the first must be such */
};

/* Each ends with a zeroed row. Only the first two can be speculated. */
extern const struct import_rule arithmetic_rules[], branch_rules[], loop_rules[], shape_rules[],
    memory_rules[];

void import_give(struct import *i, struct tile_value *result);

/* The last type that the text names, which for most operations is the result's. */
struct tile_type import_last_type(struct import *i);

/* The attribute "axis", which must be one of the first operand's. */
size_t import_axis(struct import *i);

_Noreturn void import_refuse(struct import *i, const char *what);

struct tile_value *import_lookup(struct scope *scope, struct slice name);
void import_bind(struct scope *scope, const struct ttir_block *block, struct values arguments);
void import_op(struct scope *scope, const struct ttir_op *op);

/* Builds the region at the scope's place, and returns what it yields. */
struct values import_region(struct scope scope, const struct ttir_region *region,
                            struct values arguments);

/* The operation's region of that number, which must exist. */
const struct ttir_region *import_own_region(struct import *i, size_t index);

const struct ttir_op *import_find_function(struct scope *scope, const char *name);

void import_library_call(struct import *i);
void import_scaled_dot(struct import *i);
struct tile_value *import_math(struct tile_builder *b, const char *name, size_t n_arguments,
                               struct tile_value **arguments);
struct tile_value *import_dot(struct tile_builder *b, struct tile_value *left,
                              struct tile_value *right, struct tile_value *start);
