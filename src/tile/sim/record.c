#include "tile/sim/record.h"

#include "tile/sim/simulate.h"

#include <stdlib.h>

const char *const sim_fault_names[SIM_FAULT_COUNT] = {
    "race",         "double set",          "deadlock",       "flag left set", "overflow",
    "misalignment", "illegal instruction", "unwritten read", "out of bounds", "step limit"};

double sim_microseconds(const isotile_simulation *simulation) {
    return simulation->chip->launch_us + sim_cycles_to_us(simulation, simulation->cycles);
}

void sim_destroy(isotile_simulation *simulation) {
    if (!simulation)
        return;
    arena_free(&simulation->arena);
    free(simulation->spans);
    free(simulation->arrows);
    free(simulation);
}
