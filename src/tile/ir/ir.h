/* ir: the tile compiler's programs. docs/tile-compiler.md lists the operations.
 *
 * A program is one function in SSA form, with nested blocks and no jumps. Every block ends with a
 * yield. A value is a scalar or a tile, whose extents are powers of two.
 *
 * All of a program lives in its arena. Work on it happens inside tile_try, which tile_fail leaves
 * at once, so nothing here returns a status and no allocation returns NULL. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>

enum {
    TILE_MAX_RANK = 24,
    TILE_MAX_ELEMENTS = 1 << 24,
    TILE_MAX_DEPTH = 100,            /* of blocks within blocks */
    TILE_MOST_ORDERING_ELEMENTS = 32 /* on a chip, a larger atomic only accumulates */
};

enum tile_element {
    TILE_I1, /* 0 or -1 */
    TILE_I8,
    TILE_I16,
    TILE_I32,
    TILE_I64,
    TILE_PTR,
    TILE_F8E4,
    TILE_F8E5,
    TILE_F16,
    TILE_BF16,
    TILE_F32,
    TILE_F64,
    TILE_ELEMENT_COUNT
};

struct tile_element_info {
    const char *name;
    unsigned n_bits;
    unsigned n_bytes; /* in a tile. An i1 is as wide as the lanes of a mask. */
};
extern const struct tile_element_info tile_elements[TILE_ELEMENT_COUNT];

/* Interned, so equal shapes are one pointer. A scalar has rank 0. */
struct tile_shape {
    size_t rank, count;
    int64_t dims[TILE_MAX_RANK];
    int64_t strides[TILE_MAX_RANK]; /* row-major, and 0 where the extent is 1 */
};

struct tile_type {
    enum tile_element element;
    const struct tile_shape *shape;
};

/* Where a tile is on an Ascend chip. */
enum tile_space {
    TILE_UNPLACED,
    TILE_GM,
    TILE_L1,
    TILE_L0A,
    TILE_L0B,
    TILE_L0C,
    TILE_UB,
    TILE_SPACE_COUNT
};
extern const char *const tile_space_names[TILE_SPACE_COUNT];

/* The pipes of its cores, and then what else a barrier or a flag can name. */
enum tile_pipe {
    PIPE_NONE,
    PIPE_S,
    PIPE_V,
    PIPE_M,
    PIPE_MTE1,
    PIPE_MTE2,
    PIPE_MTE3,
    PIPE_FIX,
    TILE_PIPE_COUNT,
    CORE_CUBE = TILE_PIPE_COUNT,
    CORE_VECTOR, /* both */
    CORE_VECTOR0,
    CORE_VECTOR1,
    PIPE_ALL
};
extern const char *const tile_pipe_names[PIPE_ALL + 1];

struct tile_value {
    struct tile_type type;
    size_t id;
    struct tile_op *op;             /* NULL for a block's argument */
    struct tile_block *block;       /* of an argument */
    const char *name;               /* of a parameter of the kernel; may be NULL */
    struct tile_value *replacement; /* which tile_rewrite puts into its uses */
    void *note;                     /* for the running pass; NULL when that begins */
    enum tile_space space;          /* until tiles become buffers */
};

enum tile_opcode {
    /* Elementwise. An operand is a scalar or has the result's shape. */
    TILE_ADD,
    TILE_SUB,
    TILE_MUL,
    TILE_DIV,
    TILE_REM,
    TILE_MIN,
    TILE_MAX,
    TILE_UDIV,
    TILE_UREM,
    TILE_UMIN,
    TILE_UMAX,
    TILE_MULHI,
    TILE_AND,
    TILE_OR,
    TILE_XOR,
    TILE_SHL,
    TILE_SHR,
    TILE_USHR,
    TILE_POPCOUNT,
    TILE_ABS,
    TILE_NEG,
    TILE_MINIMUM,
    TILE_MAXIMUM,
    TILE_FMA,
    TILE_SQRT,
    TILE_FLOOR,
    TILE_CEIL,
    TILE_MATH,
    TILE_EQ,
    TILE_NE,
    TILE_LT,
    TILE_LE,
    TILE_ULT,
    TILE_ULE,
    TILE_SELECT,
    TILE_CONVERT,
    TILE_UCONVERT,
    TILE_BITCAST,
    TILE_ADDPTR,
    /* The others. */
    TILE_CONSTANT,
    TILE_LAUNCH,
    TILE_IOTA,
    TILE_VIEW,
    TILE_TAKE,
    TILE_DOT,
    TILE_REDUCE,
    TILE_SCAN,
    TILE_PREFIX_SUM,
    TILE_HISTOGRAM,
    TILE_LOAD,
    TILE_STORE,
    TILE_LOAD_BLOCK,
    TILE_STORE_BLOCK,
    TILE_ATOMIC,
    TILE_FENCE,
    TILE_PRINT,
    TILE_ASSERT,
    TILE_CHECK,
    TILE_IF,
    TILE_FOR,
    TILE_WHILE,
    TILE_GROUP,
    TILE_YIELD,
    /* Only for Ascend. */
    TILE_COPY,
    TILE_VLOAD,
    TILE_INSERT, /* a whole, a piece and a shift, with the layout of a view of the whole */
    TILE_UNDEFINED,
    TILE_SUB_CORE,
    TILE_MEET, /* the scalar units of a group wait for each other */
    TILE_CORE,
    TILE_BUFFER,
    TILE_SLOT,
    TILE_ON_VECTOR,
    TILE_VARIABLE,
    TILE_GET,
    TILE_PUT,
    TILE_SET_FLAG,
    TILE_WAIT_FLAG,
    TILE_TEST_FLAG,
    TILE_BARRIER,
    TILE_IDLE,
    TILE_OPCODE_COUNT
};

enum tile_trait {
    TILE_ON_INTEGERS = 1, /* of arithmetic and comparisons */
    TILE_ON_FLOATS = 2,
    TILE_COMPARES = 4,
    TILE_IS_UNSIGNED = 8,
    TILE_READS = 16,  /* memory */
    TILE_WRITES = 32, /* memory, or may see another thread's writes */
    TILE_SPEAKS = 64, /* prints, or may end the launch */
    TILE_IS_ATOMIC = 128,
    TILE_STEERS = 256 /* belongs to a chip's cores and pipes, so the interpreter cannot run it */
};

struct tile_opcode_info {
    const char *name;
    int n_operands; /* -1: it varies */
    unsigned traits;
};
extern const struct tile_opcode_info tile_opcodes[TILE_OPCODE_COUNT];

/* The attribute of TILE_LAUNCH. Blockify replaces the ids with a loop over the last three. */
enum tile_launch_value {
    TILE_PROGRAM_ID = 0, /* three i32 */
    TILE_GRID = 3,       /* three i32 */
    TILE_FIRST_PROGRAM = 6,
    TILE_END_PROGRAM,
    TILE_PROGRAM_STEP,
    TILE_LAUNCH_VALUE_COUNT
};

/* The attributes of TILE_ATOMIC, apart from the opcodes that it can apply. */
enum {
    TILE_ATOMIC_LOAD = TILE_XOR + 1,
    TILE_ATOMIC_POLL, /* loads until it sees the value, or the time is up */
    TILE_ATOMIC_EXCHANGE,
    TILE_ATOMIC_COMPARE
};

/* Operands. */
enum {
    ACCESS_POINTER, /* TILE_LOAD, TILE_STORE, TILE_ATOMIC; the base of a block */
    ACCESS_MASK,    /* the guard of a block */
    ACCESS_VALUE,   /* for a load, what masked elements become */
    ATOMIC_EXPECTED = 3,
    ATOMIC_TIMEOUT = 3, /* of a poll: an i64 of nanoseconds, or negative for none */
    BLOCK_STRIDES = 3,  /* in bytes, for each axis; then the box's beginnings; then its ends */
    FOR_FIRST = 0,
    FOR_END,
    FOR_STEP,
    FOR_CARRIED,
    SPEAKER_VALUES = 3 /* TILE_PRINT, TILE_ASSERT and TILE_CHECK begin with the program's ids */
};

/* The attribute of a block access: when it may work on the memory itself, without a copy. */
enum tile_borrowing {
    TILE_COPIES,
    TILE_BORROWS_DENSE, /* if that is laid out as a tile is */
    TILE_BORROWS_ROWS,  /* if each row is contiguous */
    TILE_BORROWS_FRONT  /* for a single row: also if its end is masked */
};

/* The first attribute of a group, if it has any. */
enum tile_group_mode {
    TILE_SIMD,
    TILE_SIMT
};

/* The word that stands for an attribute in text, or NULL if it is written as a number. */
const char *tile_attribute_name(enum tile_opcode opcode, size_t index, int64_t attribute);

struct tile_location {
    const char *file; /* NULL: unknown */
    size_t line, column;
};

struct tile_op {
    enum tile_opcode opcode;
    size_t n_operands, n_results, n_attributes, n_blocks;
    struct tile_value **operands, **results;
    int64_t *attributes;
    const char *text; /* a message, or the name of a function; may be NULL */
    struct tile_block *blocks[2];
    struct tile_location location;
    struct tile_block *parent;
    struct tile_op *previous, *next;
    size_t id; /* rises through the program after tile_renumber */
    void *note;
    /* Only for Ascend. */
    enum tile_pipe pipe;              /* of an instruction */
    struct tile_value **targets;      /* where its results go, once tiles are buffers */
    enum tile_pipe core;              /* until each core has a block of its own */
    size_t stage;                     /* in the body of a pipelined loop, from 1 on */
    struct ascend_pipeline *pipeline; /* of that loop */
    uint64_t tensors;                 /* of an access, a bit for each parameter that it may reach */
    size_t text_line;                 /* where it stood in a pipe program's text, or 0 */
};

struct tile_block {
    size_t n_arguments;
    struct tile_value **arguments;
    struct tile_op *first, *last;
    struct tile_op *owner; /* NULL for the program's body */
};

/* Finds pointers by strings of bytes. A zeroed struct is empty. */
struct tile_map {
    struct tile_entry **buckets;
    size_t n_buckets, n_entries;
};

struct tile_program {
    struct arena arena;
    const char *name;
    struct tile_block *body; /* its arguments are the kernel's parameters */
    const struct tile_shape *scalar;
    size_t n_values, n_ops;
    struct tile_map shapes;
    struct tile_location reading; /* while a text is read, the place that is blamed for faults */
    const struct chip *chip;      /* NULL unless it is for Ascend */
    struct ascend_plan *plan;     /* while it is compiled for that */
    bool has_buffers;             /* in place of tiles */
    void *prepared;               /* for the simulator */
    jmp_buf *escape;
    isotile_error error;
};

/* NULL if there is no memory. */
struct tile_program *tile_program_create(void);
void tile_program_destroy(struct tile_program *program);

typedef void tile_work_fn(struct tile_program *program, void *context);

/* After a failure, the program can only be destroyed. */
isotile_status tile_try(struct tile_program *program, tile_work_fn *work, void *context,
                        isotile_error *err);
_Noreturn void tile_fail(struct tile_program *program, struct tile_location location,
                         isotile_status status, const char *format, ...) PRINTF_LIKE(4, 5);

/* Zeroed. */
void *tile_allocate(struct tile_program *program, size_t n_items, size_t item_bytes);
#define TILE_NEW(program, type, n) ((type *)tile_allocate(program, n, sizeof(type)))
char *tile_copy_text(struct tile_program *program, const char *text, size_t n_bytes);
char *tile_format(struct tile_program *program, const char *format, va_list arguments);

/* Adds a zeroed item to an array that began as NULL, and yields its address. */
void *tile_append(struct tile_program *program, void *array_pointer, size_t *n_items,
                  size_t item_bytes);
#define TILE_APPEND(program, array, n)                                                             \
    ((__typeof__(array))tile_append(program, &(array), &(n), sizeof *(array)))

/* Where the key's pointer is kept. A new key's is NULL. */
void **tile_map_slot(struct tile_program *program, struct tile_map *map, const void *key,
                     size_t n_bytes);

/* Fails unless the extents are allowed. */
const struct tile_shape *tile_shape(struct tile_program *program, size_t rank, const int64_t *dims);

static inline bool tile_is_float(enum tile_element element) {
    return element >= TILE_F8E4;
}

static inline bool tile_is_integer(enum tile_element element) {
    return element <= TILE_I64;
}

static inline bool tile_is_elementwise(const struct tile_op *op) {
    return op->opcode < TILE_CONSTANT;
}

/* Whether it has one result, which depends on nothing but its operands and attributes. */
static inline bool tile_is_pure(const struct tile_op *op) {
    return op->n_results == 1 && !op->n_blocks && !op->pipe && !op->targets &&
           !(tile_opcodes[op->opcode].traits & (TILE_READS | TILE_STEERS));
}

/* Accepts NULL. */
static inline bool tile_is_block_access(const struct tile_op *op) {
    return op && (op->opcode == TILE_LOAD_BLOCK || op->opcode == TILE_STORE_BLOCK);
}

static inline bool tile_is_scalar(const struct tile_value *value) {
    return value->type.shape->rank == 0;
}

static inline bool tile_same_type(struct tile_type a, struct tile_type b) {
    return a.element == b.element && a.shape == b.shape;
}

static inline size_t tile_bytes(struct tile_type type) {
    return type.shape->count * tile_elements[type.element].n_bytes;
}

/* The operation that defines a value, if it is of this kind. */
static inline struct tile_op *tile_defined_by(const struct tile_value *value,
                                              enum tile_opcode opcode) {
    return value->op && value->op->opcode == opcode ? value->op : NULL;
}

static inline struct tile_block *tile_home(const struct tile_value *value) {
    return value->op ? value->op->parent : value->block;
}

/* Bits are kept with the sign extended, also those of floats. */
static inline int64_t tile_wrap(enum tile_element element, uint64_t bits) {
    unsigned spare = 64 - tile_elements[element].n_bits;
    return (int64_t)(bits << spare) >> spare;
}

static inline uint64_t tile_without_sign(enum tile_element element, int64_t bits) {
    return (uint64_t)bits & UINT64_MAX >> (64 - tile_elements[element].n_bits);
}

/* The tile that a block access moves, and its operands for one axis. */
static inline struct tile_value *tile_accessed(const struct tile_op *op) {
    return op->n_results ? op->results[0] : op->operands[ACCESS_VALUE];
}

enum tile_block_part {
    TILE_STRIDE,
    TILE_BEGIN,
    TILE_END
};

static inline size_t tile_block_operand(const struct tile_op *op, enum tile_block_part part,
                                        size_t axis) {
    return BLOCK_STRIDES + part * tile_accessed(op)->type.shape->rank + axis;
}

/* Fails for an operation that breaks a rule. */
_Noreturn void tile_refuse(struct tile_program *program, const struct tile_op *op,
                           const char *rule);

/* Fails unless the operation's own operands, results, attributes and blocks agree. */
void tile_verify_op(struct tile_program *program, const struct tile_op *op);

/* Parts of it: for the operations from TILE_COPY on, for a group's attributes, and for attributes
 * that lay `shape` over `source`, which may be NULL. */
void tile_verify_ascend_op(struct tile_program *program, const struct tile_op *op);
void tile_verify_group_mode(struct tile_program *program, const struct tile_op *op);
void tile_verify_layout(struct tile_program *program, const struct tile_op *op,
                        const struct tile_shape *shape, const struct tile_shape *source);

/* That for all, and that each value is used only where it is visible. It ends the reading, whose
 * place is blamed only for the kernel's own parameters and results. */
void tile_verify(struct tile_program *program);
