#include "hccl/signature.h"

#include "hccl/elements.h"

#include <inttypes.h>
#include <stdio.h>

#define COUNTED .has_count = true, .has_type = true

const struct collective_info collectives[N_COLLECTIVES] = {
    [COLLECTIVE_INIT] = {"HcclCommInitRootInfo"},
    [COLLECTIVE_BARRIER] = {"HcclBarrier"},
    [COLLECTIVE_ALL_REDUCE] = {"HcclAllReduce", COUNTED, .reduces = true},
    [COLLECTIVE_REDUCE] = {"HcclReduce", COUNTED, .reduces = true, .has_root = true},
    [COLLECTIVE_REDUCE_SCATTER] = {"HcclReduceScatter", COUNTED, .reduces = true,
                                   .is_personal = true},
    [COLLECTIVE_ALL_GATHER] = {"HcclAllGather", COUNTED},
    [COLLECTIVE_BROADCAST] = {"HcclBroadcast", COUNTED, .has_root = true},
    [COLLECTIVE_ALL_TO_ALL] = {"HcclAlltoAll", COUNTED, .is_personal = true},
    [COLLECTIVE_ALL_TO_ALL_V] = {"HcclAlltoAllV", .has_type = true, .is_personal = true},
    [COLLECTIVE_SEND] = {"HcclSend", COUNTED, .is_pair = true},
    [COLLECTIVE_RECV] = {"HcclRecv", COUNTED, .is_pair = true},
};

struct signature_text signature_describe(struct signature signature) {
    const struct collective_info *info = &collectives[signature.kind];
    char count[32] = "", op[8] = "", root[24] = "";
    if (info->has_count)
        snprintf(count, sizeof count, "count %" PRIu64 ", ", signature.count);
    if (info->reduces)
        snprintf(op, sizeof op, ", %s", reduction_names[signature.op]);
    if (info->has_root || info->is_pair)
        snprintf(root, sizeof root, ", %s %u", info->is_pair ? "peer" : "root", signature.root);
    struct signature_text described;
    if (info->has_type)
        snprintf(described.text, sizeof described.text, "%s(%s%s%s%s)", info->name, count,
                 element_types[signature.type].name, op, root);
    else
        snprintf(described.text, sizeof described.text, "%s", info->name);
    return described;
}

const char *signature_difference(struct signature a, struct signature b) {
    bool is_pair = collectives[a.kind].is_pair; /* whose seats admit only a send and its receive */
    return !is_pair && a.kind != b.kind   ? "collective"
           : a.count != b.count           ? "count"
           : a.type != b.type             ? "type"
           : a.op != b.op                 ? "reduction"
           : !is_pair && a.root != b.root ? "root"
                                          : NULL;
}
