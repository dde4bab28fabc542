/* rapl: the energy that the processors and their memory use, as Linux's powercap shows it. It is
 * that of the whole machine, whatever runs there. One thread at a time. */
#pragma once

#include "base/error.h"

enum {
    RAPL_READ_SECONDS = 10 /* a counter may wrap in minutes, so read at least this often */
};

/* A zeroed struct is closed. */
struct rapl {
    struct rapl_zone *zones;
    size_t n_zones, capacity;
    bool has_dram;
    uint64_t microjoules;
};

/* `folder` is in the form of /sys/class/powercap, which NULL stands for. Close it whether or not
 * this succeeds. */
isotile_status rapl_open(const char *folder, struct rapl *rapl, isotile_error *err);
void rapl_close(struct rapl *rapl);

/* Since it was opened. */
isotile_status rapl_read(struct rapl *rapl, double *joules, isotile_error *err);
