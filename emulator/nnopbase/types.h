/* types: what is known about each aclDataType, and sets of them. */
#pragma once

#include "acl/acl_base.h"
#include "base/util.h"

typedef uint32_t type_set;

#define TYPE(name) ((type_set)1 << ACL_##name)
#define TYPES_FLOAT (TYPE(FLOAT) | TYPE(FLOAT16) | TYPE(BF16)) /* computed in float */
#define TYPES_REAL (TYPES_FLOAT | TYPE(DOUBLE))
#define TYPES_INDEX (TYPE(INT32) | TYPE(INT64))
#define TYPES_INTEGER                                                                              \
    (TYPES_INDEX | TYPE(INT8) | TYPE(UINT8) | TYPE(INT16) | TYPE(UINT16) | TYPE(UINT32))
#define TYPES_NUMBER (TYPES_REAL | TYPES_INTEGER)
#define TYPES_COMPUTED (TYPES_NUMBER | TYPE(BOOL))
#define TYPES_STORED (TYPES_COMPUTED | TYPE(UINT64)) /* all but INT4 */

enum {
    TYPE_LIMIT = 32
};

static const struct {
    const char *name;
    uint8_t bits;
} type_facts[TYPE_LIMIT] = {
    [ACL_FLOAT] = {"FLOAT", 32},   [ACL_FLOAT16] = {"FLOAT16", 16}, [ACL_BF16] = {"BF16", 16},
    [ACL_DOUBLE] = {"DOUBLE", 64}, [ACL_INT4] = {"INT4", 4},        [ACL_INT8] = {"INT8", 8},
    [ACL_INT16] = {"INT16", 16},   [ACL_INT32] = {"INT32", 32},     [ACL_INT64] = {"INT64", 64},
    [ACL_UINT8] = {"UINT8", 8},    [ACL_UINT16] = {"UINT16", 16},   [ACL_UINT32] = {"UINT32", 32},
    [ACL_UINT64] = {"UINT64", 64}, [ACL_BOOL] = {"BOOL", 8},
};

/* These two take any number. */
static inline bool type_is(aclDataType type, type_set set) {
    return (unsigned)type < TYPE_LIMIT && (set >> type & 1);
}

static inline const char *type_name(aclDataType type) {
    return type_is(type, TYPES_STORED | TYPE(INT4)) ? type_facts[type].name : "no known type";
}

static inline uint32_t type_bits(aclDataType type) {
    return type_facts[type].bits;
}

/* 0 for INT4. */
static inline size_t type_bytes(aclDataType type) {
    return type_facts[type].bits / 8;
}
