/* syntax: TTIR as it is written, in MLIR's generic form or in the usual one. Nothing is understood
 * yet: attributes, types and locations stay slices of the text until they are asked for. */
#pragma once

#include "tile/ir/scanner.h"

/* In the usual form, a bare word is a key without a value, and a string a value without a key. */
struct ttir_attribute {
    struct slice key, value;
    size_t n_operands_before;
};

struct ttir_argument {
    struct slice name, type, location; /* the last two may be empty */
};

struct ttir_block {
    struct slice label;
    struct ttir_argument *arguments;
    struct ttir_op *ops;
    size_t n_arguments, n_ops;
};

struct ttir_region {
    struct ttir_block *blocks;
    size_t n_blocks;
};

struct ttir_result {
    struct slice name;
    size_t count;
};

struct ttir_op {
    struct slice name, location;
    struct tile_location place; /* in the text */
    bool is_generic;            /* `types` then has those of the operands and of the results */
    struct ttir_result *results;
    struct slice *operands, *successors, *types;
    struct ttir_attribute *attributes;
    struct ttir_region *regions;
    size_t n_results, n_operands, n_successors, n_types, n_attributes, n_regions;
};

struct ttir_module {
    struct ttir_block top;
    struct tile_map aliases; /* struct ttir_alias */
    size_t n_imported;       /* operations, once for each call or way that reaches them */
};

struct ttir_alias {
    struct slice text;
    bool is_visited;
    struct tile_location location;
};

struct ttir_module *ttir_parse(struct scanner *s);

/* NULL if there is none. */
const struct ttir_attribute *ttir_find(const struct ttir_op *op, const char *key);

/* These fail if the attribute is missing. */
int64_t ttir_integer(struct tile_program *program, const struct ttir_op *op, const char *key);
char *ttir_string(struct tile_program *program, const struct ttir_op *op, const char *key);
size_t ttir_integers(struct tile_program *program, const struct ttir_op *op, const char *key,
                     int64_t **integers);

bool ttir_is_set(const struct ttir_op *op, const char *key);

/* An index into `names`, which ends with NULL, given by its number, its name or a bare word. */
size_t ttir_choice(struct tile_program *program, const struct ttir_op *op, const char *key,
                   const char *const *names);
#define TTIR_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `pointee` may be NULL, and is set only for pointers. */
struct tile_type ttir_type(struct tile_program *program, struct slice text,
                           enum tile_element *pointee);

/* The innermost place that is not in Triton's own library. */
struct tile_location ttir_location(struct tile_program *program, struct ttir_module *module,
                                   struct slice text);

/* The name that a location gives its value, or NULL. */
const char *ttir_location_name(struct tile_program *program, struct ttir_module *module,
                               struct slice text);
