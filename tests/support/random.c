#include "support/require.h"

uint64_t random_u64(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    uint64_t mixed = (*state ^ *state >> 32) * 0xd6e8feb86659fd93u;
    return mixed ^ mixed >> 32;
}

size_t random_below(uint64_t *state, size_t bound) {
    return random_u64(state) % bound;
}

float random_float(uint64_t *state) {
    return (float)(random_u64(state) >> 40) * 0x1p-23f - 1.0f;
}
