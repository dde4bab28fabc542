/* descriptors: the objects behind the handles of aclnn/acl_meta.h. They never change, and live
 * until the client destroys their handles. */
#pragma once

#include "aclnn/aclnn_base.h"
#include "nnopbase/handles.h"
#include "nnopbase/types.h"

/* As the client gave it. Only the rank has been checked. */
struct tensor_descriptor {
    void *data;
    aclDataType type;
    aclFormat format;
    int rank;
    int64_t offset, shape[NPU_MAX_RANK], strides[NPU_MAX_RANK];
    int64_t n_stored; /* elements in the storage shape; INT64_MAX if there is none */
};

struct scalar_descriptor {
    aclDataType type; /* in TYPES_STORED */
    int64_t bytes;    /* the value, at the start */
};

struct int_array_descriptor {
    size_t n_values;
    int64_t values[];
};

struct tensor_list_descriptor {
    size_t n_tensors;
    const aclTensor *tensors[];
};
