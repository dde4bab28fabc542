#include "hccl/elements.h"

#include "ops/half.h"

#include <math.h>

#define SAME(value) (value)

/* Values are compared as `Value`, and added or multiplied as `Wide`. */
#define DEFINE_REDUCE(name, Stored, Value, Wide, load, store)                                      \
    static void name(HcclReduceOp op, char *total, const char *next, size_t count) {               \
        for (size_t at = 0; at < count * sizeof(Stored); at += sizeof(Stored)) {                   \
            Stored kept, added;                                                                    \
            memcpy(&kept, total + at, sizeof kept);                                                \
            memcpy(&added, next + at, sizeof added);                                               \
            Value a = load(kept), b = load(added);                                                 \
            if (op == HCCL_REDUCE_SUM)                                                             \
                kept = (Stored)store((Wide)a + (Wide)b);                                           \
            else if (op == HCCL_REDUCE_PROD)                                                       \
                kept = (Stored)store((Wide)a * (Wide)b);                                           \
            else if (isnan((double)b) || (op == HCCL_REDUCE_MAX ? b > a : b < a))                  \
                kept = added;                                                                      \
            memcpy(total + at, &kept, sizeof kept);                                                \
        }                                                                                          \
    }
#define DEFINE_INTEGER_REDUCE(name, Type) DEFINE_REDUCE(name, Type, Type, uint64_t, SAME, SAME)

DEFINE_INTEGER_REDUCE(reduce_i8, int8_t)
DEFINE_INTEGER_REDUCE(reduce_i16, int16_t)
DEFINE_INTEGER_REDUCE(reduce_i32, int32_t)
DEFINE_INTEGER_REDUCE(reduce_i64, int64_t)
DEFINE_INTEGER_REDUCE(reduce_u8, uint8_t)
DEFINE_INTEGER_REDUCE(reduce_u16, uint16_t)
DEFINE_INTEGER_REDUCE(reduce_u32, uint32_t)
DEFINE_INTEGER_REDUCE(reduce_u64, uint64_t)
DEFINE_REDUCE(reduce_f16, uint16_t, float, float, f16_to_f32, f16_from_f32)
DEFINE_REDUCE(reduce_bf16, uint16_t, float, float, bf16_to_f32, bf16_from_f32)
DEFINE_REDUCE(reduce_f32, float, float, float, SAME, SAME)
DEFINE_REDUCE(reduce_f64, double, double, double, SAME, SAME)

const struct element_type element_types[HCCL_DATA_TYPE_RESERVED] = {
    [HCCL_DATA_TYPE_INT8] = {"INT8", 1, reduce_i8},
    [HCCL_DATA_TYPE_INT16] = {"INT16", 2, reduce_i16},
    [HCCL_DATA_TYPE_INT32] = {"INT32", 4, reduce_i32},
    [HCCL_DATA_TYPE_INT64] = {"INT64", 8, reduce_i64},
    [HCCL_DATA_TYPE_UINT8] = {"UINT8", 1, reduce_u8},
    [HCCL_DATA_TYPE_UINT16] = {"UINT16", 2, reduce_u16},
    [HCCL_DATA_TYPE_UINT32] = {"UINT32", 4, reduce_u32},
    [HCCL_DATA_TYPE_UINT64] = {"UINT64", 8, reduce_u64},
    [HCCL_DATA_TYPE_FP16] = {"FP16", 2, reduce_f16},
    [HCCL_DATA_TYPE_BFP16] = {"BFP16", 2, reduce_bf16},
    [HCCL_DATA_TYPE_FP32] = {"FP32", 4, reduce_f32},
    [HCCL_DATA_TYPE_FP64] = {"FP64", 8, reduce_f64},
};

const char *const reduction_names[HCCL_REDUCE_RESERVED] = {"SUM", "PROD", "MAX", "MIN"};
