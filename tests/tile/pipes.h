/* pipes: runs hand-written pipe programs through the public functions, and judges the outcome.
 *
 * A sketch is the body of a kernel (%x: ptr, %y: ptr, %z: ptr, %n: i64), with these short forms:
 *
 *   ;            ends a line
 *   ROW          the stride and the box of a whole, dense row of four-byte elements
 *   sync <...>   a set_flag and its wait_flag
 *   + line       is left out of the faulty variant
 *   ! line       must be named by the finding
 *
 * It has the buffers %a, %b and %c of f32[64] at 0, 256 and 512 in UB, %big of f32[16384] at 65536,
 * and %w of f32[64] in the workspace. %l1, %l0a, %l0b and %l0c are f32[16, 16] at 0. */
#pragma once

#include "support/unit.h"

#include "base/buf.h"
#include "base/json.h"
#include "tile/ir/scanner.h"

enum {
    TENSOR_BYTES = 1 << 18,
    FIRST_ADDRESS = 1 << 20
};

/* The tensors %x, %y and %z, which a program finds from FIRST_ADDRESS on. */
extern union tensor {
    float f32[TENSOR_BYTES / 4];
    int32_t i32[TENSOR_BYTES / 4];
    int8_t i8[TENSOR_BYTES];
} tensors[3];

struct trial {
    const char *chip;    /* by default ascend-a2 */
    uint32_t n_programs; /* by default 1 */
    int64_t n;
    uint64_t flags, step_limit;
    size_t n_groups;
};

#define A2 ((struct trial){0})
#define A950 ((struct trial){"ascend-950"})

/* Of the last run. `report` is NULL if the program was refused. */
extern struct outcome {
    isotile_error err;
    const char *fault; /* of the first finding; otherwise "none", or "error" */
    json_t *report;
} outcome;

/* A file of tests/tile/data. The caller frees it. */
struct buf stored_program(const char *name);

/* The caller frees it. */
struct buf expand_sketch(const char *chip, const char *sketch, bool is_faulty);

/* Pointers are the tensors in turn, and other parameters get `n`. The chip is the text's. */
isotile_status run_text(struct trial trial, struct slice text);
isotile_status run_sketch(struct trial trial, const char *sketch);

/* Fails unless the first finding is `fault`, and its message has `words`. */
#define expect(trial, fault, words, sketch)                                                        \
    judge_sketch(__FILE__, __LINE__, trial, fault, words, sketch, false)
#define expect_clean(trial, sketch) expect(trial, "none", "", sketch)

/* Clean as it stands, and with that finding without the lines marked `+`. */
#define expect_needed(trial, fault, words, sketch)                                                 \
    (expect_clean(trial, sketch),                                                                  \
     judge_sketch(__FILE__, __LINE__, trial, fault, words, sketch, true))

void judge_sketch(const char *file, int line, struct trial trial, const char *fault,
                  const char *words, const char *sketch, bool is_faulty);

/* The result lasts until the next call. */
const char *format_sketch(const char *format, ...) PRINTF_LIKE(1, 2);
