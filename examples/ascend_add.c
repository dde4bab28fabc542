/* Adds two matrices through Ascend's host interface. To run it on the emulator:
 *
 *   . build/emulator/set_env.sh
 *   cc examples/ascend_add.c -I"$ASCEND_HOME_PATH/include" -L"$ASCEND_HOME_PATH/lib64" \
 *      -lopapi -lnnopbase -lascendcl -o ascend_add
 *   ISOTILE_NPU_CHECK=strict ./ascend_add
 *
 * Then delete the line with aclrtSynchronizeStream, and see what the checker says. */
#include <acl/acl.h>
#include <aclnnop/aclnn_add.h>

#include <stdio.h>
#include <stdlib.h>

static void check(int status) {
    if (status != ACL_SUCCESS) {
        fprintf(stderr, "error %d: %s\n", status, aclGetRecentErrMsg());
        exit(1);
    }
}

/* A descriptor says how to read device memory. It does not own that memory. */
static aclTensor *describe_matrix(void *memory) {
    const int64_t shape[] = {2, 3}, strides[] = {3, 1};
    return aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, shape, 2, memory);
}

int main(void) {
    aclrtStream stream;
    check(aclInit(NULL));
    check(aclrtSetDevice(0));
    check(aclrtCreateStream(&stream));

    /* The host cannot touch device memory, so it copies the inputs there. */
    float a[6] = {1, 2, 3, 4, 5, 6}, b[6] = {10, 20, 30, 40, 50, 60}, sum[6];
    void *memory[3];
    aclTensor *tensors[3];
    for (int i = 0; i < 3; i++) {
        check(aclrtMalloc(&memory[i], sizeof sum, ACL_MEM_MALLOC_HUGE_FIRST));
        tensors[i] = describe_matrix(memory[i]);
    }
    check(aclrtMemcpy(memory[0], sizeof a, a, sizeof a, ACL_MEMCPY_HOST_TO_DEVICE));
    check(aclrtMemcpy(memory[1], sizeof b, b, sizeof b, ACL_MEMCPY_HOST_TO_DEVICE));

    /* An operator takes two calls. The first plans a + alpha * b, and asks for scratch memory. */
    float one = 1;
    aclScalar *alpha = aclCreateScalar(&one, ACL_FLOAT);
    uint64_t workspace_bytes;
    aclOpExecutor *executor;
    check(aclnnAddGetWorkspaceSize(tensors[0], tensors[1], alpha, tensors[2], &workspace_bytes,
                                   &executor));
    void *workspace = NULL;
    if (workspace_bytes > 0)
        check(aclrtMalloc(&workspace, workspace_bytes, ACL_MEM_MALLOC_HUGE_FIRST));

    /* The second only queues the work, and aclrtMemcpy does not wait for it. */
    check(aclnnAdd(workspace, workspace_bytes, executor, stream));
    check(aclrtSynchronizeStream(stream));
    check(aclrtMemcpy(sum, sizeof sum, memory[2], sizeof sum, ACL_MEMCPY_DEVICE_TO_HOST));
    printf("%g %g %g\n%g %g %g\n", sum[0], sum[1], sum[2], sum[3], sum[4], sum[5]);

    for (int i = 0; i < 3; i++) {
        check(aclDestroyTensor(tensors[i]));
        check(aclrtFree(memory[i]));
    }
    check(aclDestroyScalar(alpha));
    if (workspace)
        check(aclrtFree(workspace));
    check(aclrtDestroyStream(stream));
    check(aclrtResetDevice(0));
    check(aclFinalize());
    return 0;
}
