/* ACLNN's two-phase call.
 *
 * aclnnNameGetWorkspaceSize checks its arguments and makes an executor, without reading any
 * tensor's data. aclnnName puts the work on a stream and consumes the executor. Its workspace is
 * device memory of at least the size that the first phase gave. */
#ifndef ISOTILE_ACLNN_BASE_H
#define ISOTILE_ACLNN_BASE_H

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
#define ISOTILE_ACLNN_API extern "C" ACL_FUNC_VISIBILITY
#else
#define ISOTILE_ACLNN_API ACL_FUNC_VISIBILITY
#endif

/* Declares both phases of an operator. */
#define ISOTILE_ACLNN_OPERATOR(name, ...)                                                          \
    ISOTILE_ACLNN_API aclnnStatus aclnn##name##GetWorkspaceSize(                                   \
        __VA_ARGS__, uint64_t *workspaceSize, aclOpExecutor **executor);                           \
    ISOTILE_ACLNN_API aclnnStatus aclnn##name(void *workspace, uint64_t workspaceSize,             \
                                              aclOpExecutor *executor, aclrtStream stream)

/* Operators need neither call. The path is ignored. */
ISOTILE_ACLNN_API aclnnStatus aclnnInit(const char *configPath);
ISOTILE_ACLNN_API aclnnStatus aclnnFinalize(void);

#endif
