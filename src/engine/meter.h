/* meter: the energy that an engine's hardware uses. It needs the counter of the device that
 * computes, and for a GPU adds those of the processors if they can be read. One thread at a time.
 */
#pragma once

#include "base/nvml.h"
#include "base/rapl.h"
#include "engine/engine.h"

struct meter {
    struct rapl rapl;
    struct nvml nvml;
    isotile_error failure; /* why it does not count, or no longer */
};

void meter_open(const struct engine *engine, struct meter *meter);
void meter_close(struct meter *meter);

/* Joules since some fixed time, or NaN after a failure. Call it every RAPL_READ_SECONDS. */
double meter_read(struct meter *meter);

/* What it adds up, as isotile_bench_round has it. NULL after a failure. */
const char *meter_counters(const struct meter *meter);
