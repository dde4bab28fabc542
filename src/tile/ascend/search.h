/* search: compiles a kernel for a chip, as often as it takes. Tiles shrink until the buffers fit,
 * and the simulator times a rehearsal of each way to pipeline and to split. */
#pragma once

#include "base/buf.h"
#include "tile/ascend/ascend.h"

/* Appends the pipe program, or the IR after the request's last pass. */
isotile_status ascend_compile(const struct tile_request *request, const struct chip *chip,
                              const isotile_kernel_options *options, struct buf *text,
                              isotile_error *err);
