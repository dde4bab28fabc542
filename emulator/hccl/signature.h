/* signature: the arguments of a call that ranks must agree on. It holds no pointers, so it may lie
 * in shared memory. */
#pragma once

#include "base/util.h"
#include "hccl/hccl_types.h"

enum collective {
    COLLECTIVE_INIT,
    COLLECTIVE_BARRIER,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_REDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_ALL_TO_ALL_V,
    COLLECTIVE_SEND,
    COLLECTIVE_RECV,
    N_COLLECTIVES
};

struct collective_info {
    const char *name;
    bool has_count, has_type, reduces;
    bool is_personal; /* each receiver gets other elements */
    bool is_pair;     /* only two ranks take part */
    bool has_root;
};

extern const struct collective_info collectives[N_COLLECTIVES];

/* What a collective does not take is zero. */
struct signature {
    enum collective kind;
    HcclDataType type;
    HcclReduceOp op;
    uint32_t root; /* or the peer */
    uint64_t count;
};

struct signature_text {
    char text[96];
};

/* Such as "HcclReduce(count 8, FP32, SUM, root 0)". */
struct signature_text signature_describe(struct signature signature);

/* What two calls that have met disagree on, or NULL. */
const char *signature_difference(struct signature a, struct signature b);
