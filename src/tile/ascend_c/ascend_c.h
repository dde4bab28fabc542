/* ascend_c: writes a pipe program as Ascend C, with the same buffers, slots and flags.
 * docs/ascend-c.md lists the calls that it uses, and what it refuses. */
#pragma once

#include "base/buf.h"
#include "tile/pipe/program.h"

/* After a refusal, how the compiler could avoid it. None of these changes the kernel's bits. */
enum ascend_c_remedy {
    NO_REMEDY,
    FIX_THE_SCHEDULE,
    LEAVE_ROOM_FOR_THREADS,
    USE_ONE_SLOT,
    LEAVE_OUT_SPLIT,
    LEAVE_OUT_FOLD,
    LEAVE_OUT_FUSE
};

/* Appends the source. After a failure, the program can only be destroyed. */
isotile_status ascend_c_emit(struct tile_program *program, struct buf *out,
                             enum ascend_c_remedy *remedy, isotile_error *err);

/* Applies a remedy, unless it has been, or would overrule the caller's choice. `disabled` begins
 * empty, and keeps the options' list of passes. */
bool ascend_c_choose_again(enum ascend_c_remedy remedy, isotile_kernel_options *options,
                           struct buf *disabled);
