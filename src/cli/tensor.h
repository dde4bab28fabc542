/* tensor: the memory behind a pointer that the command line gives to a kernel. It never moves, and
 * takes up only the pages that are touched. A zeroed struct is no tensor. */
#pragma once

#include "cli/npy_header.h"

struct cli_tensor {
    char *bytes;
    size_t size_bytes;
    struct npy_header header;
    bool grows; /* it has no shape, and is a row of the bytes that were reached so far */
};

/* Close `tensor` whatever the result of either. `text` is a .npy file, or zeros as in
 * f32[4x256]. */
isotile_status cli_tensor_create(const char *text, struct cli_tensor *tensor, isotile_error *err);
isotile_status cli_tensor_create_growing(size_t most_bytes, struct cli_tensor *tensor,
                                         isotile_error *err);

/* NULL if these bytes are not all within it. */
void *cli_tensor_reach(struct cli_tensor *tensor, size_t offset, size_t n_bytes);

isotile_status cli_tensor_save(const struct cli_tensor *tensor, const char *path,
                               isotile_error *err);
void cli_tensor_close(struct cli_tensor *tensor);
