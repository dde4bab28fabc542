/* rig: a CPU device with seeded operands, for tests that run operators. Two rigs with the same seed
 * make the same operands, whatever their kernels. A rig owns all that it makes. */
#pragma once

#include "backends/cpu/kernels.h"
#include "runtime/allocator.h"
#include "support/unit.h"

enum {
    RIG_MAX_BUFFERS = 64
};

struct rig {
    const struct cpu_kernels *kernels; /* NULL for the definitions */
    struct device *device;
    struct stream *stream;
    struct allocator *allocator;
    uint64_t seed;
    struct rig_buffer {
        void *data;
        size_t n_bytes;
        bool is_compared;
    } buffers[RIG_MAX_BUFFERS];
    size_t n_buffers;
};

/* With no kernels, the rig runs the scalar definitions. */
struct rig rig_open(const struct cpu_kernels *kernels, size_t n_threads, uint64_t seed);
void rig_close(struct rig *rig);

/* Zeroed, and no larger than asked, so that a sanitizer sees every step outside. */
void *rig_memory(struct rig *rig, size_t n_bytes, bool is_compared);

/* Random values below 1 in size, in rows that have gaps between them. */
struct tensor rig_floats(struct rig *rig, size_t n_rows, size_t n_columns);
struct tensor rig_indices(struct rig *rig, size_t n_rows, size_t bound);
struct tensor rig_weight(struct rig *rig, enum dtype type, size_t n_outputs, size_t n_inputs);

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

/* Runs each trial on the definitions, and then on every set of kernels that this processor can run
 * or emulate. All compared memory must end with the same bits, except for the payloads of NaNs. */
void rig_compare_kernels(size_t n_trials, void (*trial)(struct rig *rig, size_t index));
