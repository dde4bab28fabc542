/* descriptors: the arguments of a script's call as ACLNN's objects. */
#pragma once

#include "backends/ascend/script.h"

enum {
    MOST_OPERANDS = 12
};

/* `staged` is where the script's staged memory lies on the device. A failure leaves nothing. */
isotile_status descriptors_create(const struct cann *cann, const struct argument *arguments,
                                  size_t n_arguments, void *staged, union aclnn_operand *operands,
                                  isotile_error *err);
void descriptors_destroy(const struct cann *cann, const struct argument *arguments,
                         size_t n_arguments, const union aclnn_operand *operands);
