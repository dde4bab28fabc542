/* ascend: the back end for Huawei's Ascend NPUs. It knows only the ACL API, and loads CANN's
 * libraries, or the emulator's, when a device is opened. */
#pragma once

#include "backends/registry.h"

/* How many devices there are; none if the libraries cannot be loaded. */
size_t ascend_count(void);

/* The options' `isa` and `n_threads` are those of the operators that fall back to the CPU. */
isotile_status ascend_open(size_t index, const struct device_options *options,
                           struct device **device, isotile_error *err);
