/* directory: the checks that a list of tensors must pass, whatever format it was read from. */
#pragma once

#include "formats/stored_tensor.h"

/* Writes "<path> is damaged: <cause>; download it again". */
void directory_write_damage(isotile_error *err, const struct file *file, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define error_damaged(err, file, ...)                                                              \
    (directory_write_damage((err), (file), __VA_ARGS__), ISOTILE_ERR_FORMAT)

isotile_status directory_cut_short(isotile_error *err, const struct file *file,
                                   uint64_t expected_bytes);

/* The size of a tensor of this shape whose rows consist of whole blocks. False on overflow. */
bool directory_tensor_bytes(const struct stored_tensor *tensor, size_t block_values,
                            size_t block_bytes, uint64_t *n_bytes);

/* Checks that the tensors of one file lie within it and share no bytes. Reorders them. */
isotile_status directory_check_extents(struct stored_tensor *tensors, size_t n_tensors,
                                       isotile_error *err);

/* Sorts tensors by name, and refuses a name that occurs twice. */
isotile_status directory_sort(struct stored_tensor *tensors, size_t n_tensors, isotile_error *err);

/* Looks a name up in sorted tensors. NULL if it is absent. */
const struct stored_tensor *directory_find(const struct stored_tensor *tensors, size_t n_tensors,
                                           const char *name);
