/* Ascend's host interface: what a client includes for the runtime. */
#ifndef ISOTILE_ACL_H
#define ISOTILE_ACL_H

#include "acl_base.h"
#include "acl_op.h"
#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A repeated call returns ACL_ERROR_REPEAT_INITIALIZE and does no harm. The path is not read. */
ACL_FUNC_VISIBILITY aclError aclInit(const char *config_path);

/* Waits for all streams, and reports what has leaked. */
ACL_FUNC_VISIBILITY aclError aclFinalize(void);

/* Why the calling thread's latest failed call failed. Never NULL. */
ACL_FUNC_VISIBILITY const char *aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif

#endif
