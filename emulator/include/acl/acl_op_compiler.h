/* Single operators, chosen by the name of their type. The emulator compiles nothing: each type is
 * one or more ACLNN operators, whose names appear in findings. */
#ifndef ISOTILE_ACL_OP_COMPILER_H
#define ISOTILE_ACL_OP_COMPILER_H

#include "acl_op.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum aclopEngineType {
    ACL_ENGINE_SYS = 0,
    ACL_ENGINE_AICORE = 1,
    ACL_ENGINE_VECTOR = 2
} aclopEngineType;

typedef enum aclopCompileType {
    ACL_COMPILE_SYS = 0,
    ACL_COMPILE_UNREGISTERED = 1
} aclopCompileType;

/* Puts the operator on the stream. `attr` may be NULL, and the engine and path are ignored.
 *
 * Tensors belong on the device, and inputs that are parameters (axes, shapes, limits) on the host.
 * Either works in the other place, but the call then waits for the stream, and cannot
 * be captured. */
ACL_FUNC_VISIBILITY aclError aclopCompileAndExecute(
    const char *type, int n_inputs, const aclTensorDesc *const input_descs[],
    const aclDataBuffer *const inputs[], int n_outputs, const aclTensorDesc *const output_descs[],
    aclDataBuffer *const outputs[], const aclopAttr *attr, aclopEngineType engine,
    aclopCompileType compile_type, const char *path, aclrtStream stream);

/* The same. The emulator does not infer the outputs' shapes. */
ACL_FUNC_VISIBILITY aclError aclopCompileAndExecuteV2(
    const char *type, int n_inputs, aclTensorDesc *input_descs[], aclDataBuffer *inputs[],
    int n_outputs, aclTensorDesc *output_descs[], aclDataBuffer *outputs[], aclopAttr *attr,
    aclopEngineType engine, aclopCompileType compile_type, const char *path, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
