/* hccl: collectives on the memory of NPUs. libhccl is loaded only here.
 *
 * Work that HCCL has queued cannot be taken back, and waits for a lost rank until a limit of its
 * own. So the ranks meet on the host before each transfer, and the caller's stream never waits for
 * HCCL's: the host does, in `end`, while it also watches the job. That meeting is a transfer of the
 * job, which must have no other one open. Any failure here fails the job. */
#pragma once

#include "runtime/collectives.h"

/* The device's `collectives_open`. */
isotile_status hccl_open(struct device *device, struct collectives *job,
                         struct collectives **collectives, isotile_error *err);
