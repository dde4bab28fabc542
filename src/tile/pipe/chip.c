#include "tile/pipe/chip.h"

#include <string.h>

#define KIB ((size_t)1024)

/* Fitted on the smallest published GEMM of the 950, and taken for all. */
#define LAUNCH_US 5.4

/* Those of the 950 are not published, and taken to be the same. */
#define STARTUP_CYCLES                                                                             \
    {                                                                                              \
        [PIPE_V] = 35, [PIPE_M] = 20, [PIPE_MTE1] = 20, [PIPE_MTE2] = 50, [PIPE_MTE3] = 40,        \
        [PIPE_FIX] = 30                                                                            \
    }

#define LIKE_A2                                                                                    \
    .capacity_bytes = {[TILE_GM] = KIB << 20, [TILE_L1] = 512 * KIB,  [TILE_L0A] = 64 * KIB,       \
                       [TILE_L0B] = 64 * KIB, [TILE_L0C] = 128 * KIB, [TILE_UB] = 192 * KIB},      \
    .clock_ghz = 1.85, .launch_us = LAUNCH_US, .gm_bytes_per_ns = 1600, .l2_bytes_per_ns = 3200,   \
    .l2_bytes = 192000000, .gm_bytes_per_cycle = 200 / 1.85, .l0_bytes_per_cycle = 400 / 1.85,     \
    .cube_rate = {[TILE_I8] = 2, [TILE_F16] = 1, [TILE_BF16] = 1, [TILE_F32] = 0.5},               \
    .division_cycles = 3, .startup_cycles = STARTUP_CYCLES

const struct chip chips[] = {
    {"ascend-a2", 20, LIKE_A2},
    {"ascend-a3", 24, LIKE_A2},
    {"ascend-950", 32,
     .capacity_bytes = {[TILE_GM] = KIB << 20,
                        [TILE_L1] = 512 * KIB,
                        [TILE_L0A] = 64 * KIB,
                        [TILE_L0B] = 64 * KIB,
                        [TILE_L0C] = 256 * KIB,
                        [TILE_UB] = 248 * KIB},
     .simt_ub_bytes = 216 * KIB, .has_registers = true, .has_direct_copies = true,
     .clock_ghz = 1.65, .launch_us = LAUNCH_US, .gm_bytes_per_ns = 3500, .l2_bytes_per_ns = 4500,
     .l2_bytes = 128 * KIB * KIB, .gm_bytes_per_cycle = 256, .l0_bytes_per_cycle = 256,
     .direct_bytes_per_cycle = 128,
     .cube_rate = {[TILE_I8] = 2,
                   [TILE_F8E4] = 2,
                   [TILE_F8E5] = 2,
                   [TILE_F16] = 1,
                   [TILE_BF16] = 1,
                   [TILE_F32] = 0.5},
     .division_cycles = 4, .startup_cycles = STARTUP_CYCLES},
};
const size_t n_chips = COUNT_OF(chips);

const struct chip *chip_find(const char *name, size_t n_bytes) {
    for (size_t i = 0; i < n_chips; i++)
        if (strlen(chips[i].name) == n_bytes && memcmp(chips[i].name, name, n_bytes) == 0)
            return &chips[i];
    return NULL;
}

bool chip_can_move(const struct chip *chip, enum tile_pipe pipe, enum tile_space from,
                   enum tile_space to) {
    static const struct {
        enum tile_pipe pipe;
        enum tile_space from, to;
        bool is_direct;
    } paths[] = {
        {PIPE_MTE2, TILE_GM, TILE_L1},       {PIPE_MTE2, TILE_GM, TILE_UB},
        {PIPE_MTE1, TILE_L1, TILE_L0A},      {PIPE_MTE1, TILE_L1, TILE_L0B},
        {PIPE_MTE1, TILE_L1, TILE_L0C},      {PIPE_MTE3, TILE_UB, TILE_GM},
        {PIPE_MTE3, TILE_UB, TILE_L1, true}, {PIPE_FIX, TILE_L0C, TILE_GM},
        {PIPE_FIX, TILE_L0C, TILE_L1},       {PIPE_FIX, TILE_L0C, TILE_UB, true},
        {PIPE_V, TILE_UB, TILE_UB},
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i].pipe == pipe && paths[i].from == from && paths[i].to == to)
            return !paths[i].is_direct || chip->has_direct_copies;
    return false;
}

bool core_has_pipe(bool is_cube, int64_t pipe) {
    if (pipe == PIPE_S || pipe == PIPE_MTE2)
        return true;
    return is_cube ? pipe == PIPE_M || pipe == PIPE_MTE1 || pipe == PIPE_FIX
                   : pipe == PIPE_V || pipe == PIPE_MTE3;
}

bool chip_keeps_order(const struct chip *chip, const struct tile_op *instruction) {
    if (instruction->pipe != PIPE_M)
        return instruction->pipe == PIPE_S || (instruction->pipe == PIPE_V && chip->has_registers);
    const struct tile_shape *shape = instruction->results[0]->type.shape;
    return div_up((size_t)shape->dims[0], FRACTAL_ROWS) *
               div_up((size_t)shape->dims[1], FRACTAL_ROWS) >=
           CHIP_ORDERED_BLOCKS;
}

size_t slot_bytes(struct tile_type type, enum tile_space space) {
    size_t size = stored_element_bytes(type.element), n_bytes = type.shape->count * size;
    if (space_is_fractal(space))
        n_bytes = round_up((size_t)type.shape->dims[0], FRACTAL_ROWS) *
                  round_up((size_t)type.shape->dims[1] * size, FRACTAL_ROW_BYTES);
    return round_up(n_bytes, space_alignment(space));
}
