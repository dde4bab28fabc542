/* rig: a device with seeded operands, for tests that run operators. Two rigs with the same seed
 * make the same operands, whatever their kernels. A rig owns all that it makes. Operands but for
 * weights lie in the host's memory, and visit an accelerator while an operator runs. */
#pragma once

#include "backends/cpu/kernels.h"
#include "runtime/allocator.h"
#include "support/require.h"

enum {
    RIG_MAX_BUFFERS = 64
};

struct rig {
    const struct cpu_kernels *kernels; /* NULL for the definitions */
    struct device *device;
    struct stream *stream;
    struct allocator *allocator;
    uint64_t seed;
    bool stages_indices; /* an accelerator gets them on the host */
    /* A bit for each type of weights whose products get operands so coarse that every sum is exact.
     * Then a device that adds in another order has the definition's bits too. */
    uint32_t coarse_types;
    struct rig_buffer {
        void *data;
        size_t n_bytes;
        bool is_compared;
        void *on_device;
        bool has_integers; /* else any two NaNs count as equal */
    } buffers[RIG_MAX_BUFFERS];
    size_t n_buffers;
};

/* With no kernels, the rig runs the scalar definitions. */
struct rig rig_open(const struct cpu_kernels *kernels, size_t n_threads, uint64_t seed);
struct rig rig_on(struct device *accelerator, uint64_t seed); /* which it borrows */
void rig_close(struct rig *rig);

/* Zeroed, and no larger than asked, so that a sanitizer sees every step outside. */
void *rig_memory(struct rig *rig, size_t n_bytes, bool is_compared);

/* Random values below 1 in size, in rows that have gaps between them. */
struct tensor rig_floats(struct rig *rig, size_t n_rows, size_t n_columns);
struct tensor rig_indices(struct rig *rig, size_t n_rows, size_t bound);
struct tensor rig_weight(struct rig *rig, enum dtype type, size_t n_outputs, size_t n_inputs);
struct tensor rig_weight_of(struct rig *rig, enum dtype type, size_t n_outputs, size_t n_inputs,
                            const void *rows);

/* Runs an operator to its end. */
void rig_run(struct rig *rig, const struct op *op);

#define RIG_PICK(rig, choices) ((choices)[random_below(&(rig)->seed, COUNT_OF(choices))])

static inline bool one_in(struct rig *rig, size_t n) {
    return random_below(&rig->seed, n) == 0;
}

static inline struct gate_params rig_gate(struct rig *rig) {
    static const struct gate_params gates[] = {{0}, {0}, {0.5f}, {0.7f, 1.702f, 1}};
    return RIG_PICK(rig, gates);
}

/* All compared memory must have the same bits, except for the payloads of NaNs. */
isotile_status rig_compare(const struct rig *expected, const struct rig *rig, isotile_error *err);
