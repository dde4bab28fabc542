/* executor: planned work, between the two phases of an operator. Any thread may launch it, once. */
#pragma once

#include "aclnn/acl_meta.h"
#include "runtime/services.h"

/* work->call names the first phase, and the launch replaces it by the second. The work must live
 * until its `release` is called. Returns NULL, having released it, if memory runs out. */
NPU_SERVICE aclOpExecutor *npu_executor_create(struct npu_work *work);

/* The second phase of the operator named `call`. It consumes an executor of that operator, whether
 * or not it succeeds, and leaves any other alone. */
NPU_SERVICE aclnnStatus npu_executor_launch(const char *call, void *workspace,
                                            uint64_t workspace_bytes, aclOpExecutor *executor,
                                            aclrtStream stream);

/* Lets the executor be launched without a workspace, which no kernel really uses. */
NPU_SERVICE void npu_executor_waive_workspace(aclOpExecutor *executor);
