/* nvml: the energy that one of NVIDIA's cards uses, from the library that comes with its driver.
 * It is that of the whole card, whatever runs there. */
#pragma once

#include "base/error.h"

/* A zeroed struct is closed. */
struct nvml {
    void *library, *card;
    bool has_started;
};

/* The address is such as "0000:3B:00.0", since NVML and CUDA number the cards differently. Close it
 * whether or not this succeeds. */
isotile_status nvml_open(const char *pci_address, struct nvml *nvml, isotile_error *err);
void nvml_close(struct nvml *nvml);

/* Since the driver was loaded. */
isotile_status nvml_read(const struct nvml *nvml, double *joules, isotile_error *err);
