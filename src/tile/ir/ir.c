#include "tile/ir/ir.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct tile_element_info tile_elements[TILE_ELEMENT_COUNT] = {
    [TILE_I1] = {"i1", 1, 4},      [TILE_I8] = {"i8", 8, 1},     [TILE_I16] = {"i16", 16, 2},
    [TILE_I32] = {"i32", 32, 4},   [TILE_I64] = {"i64", 64, 8},  [TILE_PTR] = {"ptr", 64, 8},
    [TILE_F8E4] = {"f8e4", 8, 1},  [TILE_F8E5] = {"f8e5", 8, 1}, [TILE_F16] = {"f16", 16, 2},
    [TILE_BF16] = {"bf16", 16, 2}, [TILE_F32] = {"f32", 32, 4},  [TILE_F64] = {"f64", 64, 8},
};

enum {
    INTEGERS = TILE_ON_INTEGERS,
    UNSIGNED = TILE_ON_INTEGERS | TILE_IS_UNSIGNED,
    FLOATS = TILE_ON_FLOATS,
    NUMBERS = INTEGERS | FLOATS
};

const struct tile_opcode_info tile_opcodes[TILE_OPCODE_COUNT] = {
    [TILE_ADD] = {"add", 2, NUMBERS},
    [TILE_SUB] = {"sub", 2, NUMBERS},
    [TILE_MUL] = {"mul", 2, NUMBERS},
    [TILE_DIV] = {"div", 2, NUMBERS},
    [TILE_REM] = {"rem", 2, NUMBERS},
    [TILE_MIN] = {"min", 2, NUMBERS},
    [TILE_MAX] = {"max", 2, NUMBERS},
    [TILE_UDIV] = {"udiv", 2, UNSIGNED},
    [TILE_UREM] = {"urem", 2, UNSIGNED},
    [TILE_UMIN] = {"umin", 2, UNSIGNED},
    [TILE_UMAX] = {"umax", 2, UNSIGNED},
    [TILE_MULHI] = {"mulhi", 2, UNSIGNED},
    [TILE_AND] = {"and", 2, INTEGERS},
    [TILE_OR] = {"or", 2, INTEGERS},
    [TILE_XOR] = {"xor", 2, INTEGERS},
    [TILE_SHL] = {"shl", 2, UNSIGNED},
    [TILE_SHR] = {"shr", 2, INTEGERS},
    [TILE_USHR] = {"ushr", 2, UNSIGNED},
    [TILE_POPCOUNT] = {"popcount", 1, UNSIGNED},
    [TILE_ABS] = {"abs", 1, NUMBERS},
    [TILE_NEG] = {"neg", 1, FLOATS},
    [TILE_MINIMUM] = {"minimum", 2, FLOATS},
    [TILE_MAXIMUM] = {"maximum", 2, FLOATS},
    [TILE_FMA] = {"fma", 3, FLOATS},
    [TILE_SQRT] = {"sqrt", 1, FLOATS},
    [TILE_FLOOR] = {"floor", 1, FLOATS},
    [TILE_CEIL] = {"ceil", 1, FLOATS},
    [TILE_MATH] = {"math", -1, FLOATS},
    [TILE_EQ] = {"eq", 2, NUMBERS | TILE_COMPARES},
    [TILE_NE] = {"ne", 2, NUMBERS | TILE_COMPARES},
    [TILE_LT] = {"lt", 2, NUMBERS | TILE_COMPARES},
    [TILE_LE] = {"le", 2, NUMBERS | TILE_COMPARES},
    [TILE_ULT] = {"ult", 2, UNSIGNED | TILE_COMPARES},
    [TILE_ULE] = {"ule", 2, UNSIGNED | TILE_COMPARES},
    [TILE_SELECT] = {"select", 3},
    [TILE_CONVERT] = {"convert", 1},
    [TILE_UCONVERT] = {"uconvert", 1},
    [TILE_BITCAST] = {"bitcast", 1},
    [TILE_ADDPTR] = {"addptr", 2},
    [TILE_CONSTANT] = {"constant", 0},
    [TILE_LAUNCH] = {"launch", 0},
    [TILE_IOTA] = {"iota", 0},
    [TILE_VIEW] = {"view", -1},
    [TILE_TAKE] = {"take", 2},
    [TILE_DOT] = {"dot", 3},
    [TILE_REDUCE] = {"reduce", -1},
    [TILE_SCAN] = {"scan", -1},
    [TILE_PREFIX_SUM] = {"prefix_sum", 1},
    [TILE_HISTOGRAM] = {"histogram", 2},
    [TILE_LOAD] = {"load", 3, TILE_READS},
    [TILE_STORE] = {"store", 3, TILE_WRITES},
    [TILE_LOAD_BLOCK] = {"load_block", -1, TILE_READS},
    [TILE_STORE_BLOCK] = {"store_block", -1, TILE_WRITES},
    [TILE_ATOMIC] = {"atomic", 4, TILE_READS | TILE_WRITES | TILE_IS_ATOMIC},
    [TILE_FENCE] = {"fence", 0, TILE_WRITES},
    [TILE_PRINT] = {"print", -1, TILE_SPEAKS},
    [TILE_ASSERT] = {"assert", SPEAKER_VALUES + 1, TILE_SPEAKS},
    [TILE_CHECK] = {"check", SPEAKER_VALUES + 2, TILE_SPEAKS},
    [TILE_IF] = {"if", 1},
    [TILE_FOR] = {"for", -1},
    [TILE_WHILE] = {"while", -1},
    [TILE_GROUP] = {"group", 0},
    [TILE_YIELD] = {"yield", -1},
    [TILE_COPY] = {"copy", 1},
    [TILE_VLOAD] = {"vload", 1},
    [TILE_INSERT] = {"insert", 3},
    [TILE_UNDEFINED] = {"undefined", 0},
    [TILE_SUB_CORE] = {"sub_core", 0, TILE_STEERS},
    [TILE_MEET] = {"meet", 0, TILE_STEERS},
    [TILE_CORE] = {"core", 0, TILE_STEERS},
    [TILE_BUFFER] = {"buffer", 0, TILE_STEERS},
    [TILE_SLOT] = {"slot", 2, TILE_STEERS},
    [TILE_ON_VECTOR] = {"on_vector", 1, TILE_STEERS},
    [TILE_VARIABLE] = {"variable", 1, TILE_STEERS},
    [TILE_GET] = {"get", 1, TILE_STEERS},
    [TILE_PUT] = {"put", 2, TILE_STEERS},
    [TILE_SET_FLAG] = {"set_flag", -1, TILE_STEERS},
    [TILE_WAIT_FLAG] = {"wait_flag", -1, TILE_STEERS},
    [TILE_TEST_FLAG] = {"test_flag", -1, TILE_STEERS},
    [TILE_BARRIER] = {"barrier", 0, TILE_STEERS},
    [TILE_IDLE] = {"idle", 0, TILE_STEERS},
};

const char *const tile_space_names[] = {NULL, "gm", "l1", "l0a", "l0b", "l0c", "ub"};
const char *const tile_pipe_names[] = {NULL,      "S",       "V",   "M",    "MTE1",
                                       "MTE2",    "MTE3",    "FIX", "cube", "vector",
                                       "vector0", "vector1", "ALL"};

const char *tile_attribute_name(enum tile_opcode opcode, size_t index, int64_t attribute) {
    static const char *const launch[] = {"id_x",   "id_y",  "id_z", "grid_x", "grid_y",
                                         "grid_z", "first", "end",  "step"};
    static const char *const atomic[] = {"load", "poll", "exchange", "compare"};
    static const char *const mode[] = {"simd", "simt"};
#define ONE_OF(names, i) ((uint64_t)(i) < COUNT_OF(names) ? (names)[i] : NULL)
    if (opcode >= TILE_SET_FLAG && opcode <= TILE_BARRIER)
        return index < 2 ? ONE_OF(tile_pipe_names, attribute) : NULL;
    if (index > 0 || attribute < 0)
        return NULL;
    switch (opcode) {
    case TILE_LAUNCH:
        return ONE_OF(launch, attribute);
    case TILE_ATOMIC:
        return attribute < TILE_ATOMIC_LOAD ? tile_opcodes[attribute].name
                                            : ONE_OF(atomic, attribute - TILE_ATOMIC_LOAD);
    case TILE_GROUP:
        return ONE_OF(mode, attribute);
    case TILE_CORE:
        return ONE_OF(tile_pipe_names, attribute);
    case TILE_BUFFER:
        return ONE_OF(tile_space_names, attribute);
    default:
        return NULL;
    }
}

struct tile_program *tile_program_create(void) {
    static const struct tile_shape scalar = {0, 1};
    struct tile_program *program = calloc(1, sizeof *program);
    if (program) {
        program->arena.limit_bytes = (size_t)1 << 30;
        program->scalar = &scalar;
    }
    return program;
}

void tile_program_destroy(struct tile_program *program) {
    if (program)
        arena_free(&program->arena);
    free(program);
}

isotile_status tile_try(struct tile_program *program, tile_work_fn *work, void *context,
                        isotile_error *err) {
    jmp_buf escape;
    program->escape = &escape;
    if (setjmp(escape) == 0)
        work(program, context);
    program->escape = NULL;
    if (err && program->error.status != ISOTILE_OK)
        *err = program->error;
    return program->error.status;
}

void tile_fail(struct tile_program *program, struct tile_location location, isotile_status status,
               const char *format, ...) {
    char message[sizeof program->error.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_write(&program->error, status, "%s", message);
    if (program->reading.file && (status == ISOTILE_ERR_FORMAT || !location.file))
        location = program->reading;
    if (location.file)
        error_prefix(&program->error, "%s:%zu:%zu", location.file, location.line, location.column);
    longjmp(*program->escape, 1);
}

void *tile_allocate(struct tile_program *program, size_t n_items, size_t item_bytes) {
    void *items = arena_array(&program->arena, max_size(1, n_items), item_bytes);
    if (!items)
        tile_fail(program, (struct tile_location){0}, ISOTILE_ERR_MEMORY,
                  "out of memory; the kernel is too large once its calls and returns are expanded");
    return items;
}

char *tile_copy_text(struct tile_program *program, const char *text, size_t n_bytes) {
    return memcpy(TILE_NEW(program, char, n_bytes + 1), text, n_bytes);
}

char *tile_format(struct tile_program *program, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t n_bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = TILE_NEW(program, char, n_bytes);
    vsnprintf(text, n_bytes, format, arguments);
    return text;
}

void *tile_append(struct tile_program *program, void *array_pointer, size_t *n_items,
                  size_t item_bytes) {
    char *items;
    size_t n = (*n_items)++;
    memcpy(&items, array_pointer, sizeof items);
    if ((n & (n - 1)) == 0) { /* the capacity is a power of two */
        char *grown = tile_allocate(program, 2 * n, item_bytes);
        items = n ? memcpy(grown, items, n * item_bytes) : grown;
        memcpy(array_pointer, &items, sizeof items);
    }
    return items + n * item_bytes;
}

const struct tile_shape *tile_shape(struct tile_program *program, size_t rank,
                                    const int64_t *dims) {
    struct tile_location nowhere = {0};
    if (rank == 0)
        return program->scalar;
    if (rank > TILE_MAX_RANK)
        tile_fail(program, nowhere, ISOTILE_ERR_UNSUPPORTED, "a tile has more than %d axes",
                  TILE_MAX_RANK);
    void **slot = tile_map_slot(program, &program->shapes, dims, rank * sizeof *dims);
    if (*slot)
        return *slot;
    struct tile_shape *shape = TILE_NEW(program, struct tile_shape, 1);
    *shape = (struct tile_shape){rank, 1};
    for (size_t axis = rank; axis-- > 0;) {
        int64_t extent = dims[axis];
        if (extent <= 0 || extent & (extent - 1))
            tile_fail(program, nowhere, ISOTILE_ERR_FORMAT,
                      "the extent %lld of a tile is no power of two", (long long)extent);
        if ((size_t)extent > TILE_MAX_ELEMENTS / shape->count)
            tile_fail(program, nowhere, ISOTILE_ERR_UNSUPPORTED, "a tile has more than %d elements",
                      TILE_MAX_ELEMENTS);
        shape->dims[axis] = extent;
        shape->strides[axis] = extent > 1 ? (int64_t)shape->count : 0;
        shape->count *= (size_t)extent;
    }
    return *slot = shape;
}
