/* program: a compiled grammar: a nondeterministic machine that reads bytes and calls rules.
 * Every way through it that has not failed can still reach the end, so no reply gets stuck.
 * A program does not change, so any thread may use it. */
#pragma once

#include "grammar/expr.h"

enum {
    PROGRAM_MAX_INSTRUCTIONS = 1 << 20
};

/* Each call of a rule has one register, which is zero at first. */
enum opcode {
    OPCODE_FAIL,
    OPCODE_RETURN,
    OPCODE_BYTE,  /* reads a byte of sets[low] */
    OPCODE_TOKEN, /* reads the token `low`; with `high`, any other one */
    OPCODE_JUMP,
    OPCODE_FORK,  /* goes on at `other` too */
    OPCODE_CALL,  /* of `other`; `low` tells that it can return without reading */
    OPCODE_LOOP,  /* to `other` from a count of `low`; and counts on to `next`, up to `high` */
    OPCODE_TICK,  /* as EXPR_TICK */
    OPCODE_CLAIM, /* as EXPR_CLAIM */
    OPCODE_COMMIT,
    OPCODE_IF_POSSIBLE /* a jump, which is pruned with the rule `other` */
};

struct instruction {
    uint32_t opcode;
    uint32_t next, other;
    uint32_t low, high;
};

enum {
    PC_FAIL,
    PC_RETURN
};

/* A run of bytes, each from a set. */
struct class_run {
    size_t n_bytes;
    struct byte_set classes[4];
};

struct program {
    struct instruction *code;
    size_t n_instructions;
    /* Bytes that no instruction tells apart are one class. These sets are of classes. */
    uint8_t class_of[256];
    size_t n_classes;
    struct byte_set *sets;
    struct class_run *plain; /* the plain characters of grammar/trie.h; ASCII comes first */
    size_t n_plain;
};

/* A place where the program can begin. */
struct program_root {
    struct expr *expr;
    uint32_t entry; /* result: PC_FAIL if it matches nothing */
};

/* Fills in a zeroed program, to be freed whether or not this succeeds. It reads only the bytes that
 * are `available`. */
void program_emit(struct draft *draft, struct program_root *roots, size_t n_roots,
                  const struct byte_set *available, struct program *program);
void program_free(struct program *program);
