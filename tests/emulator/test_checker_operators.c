/* The rules that only an operator can break. */
#include "acl/acl_op_compiler.h"
#include "aclnnop/isotile_operators.h"
#include "emulator/rules.h"
#include "hccl/hccl.h"

enum {
    SIDE = 16,
    N_ELEMENTS = SIDE * SIDE
};

static aclTensor *view(void *data, aclDataType type, aclFormat format, int64_t n_rows,
                       int64_t n_columns, int64_t n_stored) {
    aclTensor *tensor = aclCreateTensor((int64_t[]){n_rows, n_columns}, 2, type,
                                        (int64_t[]){n_columns, 1}, 0, format, &n_stored, 1, data);
    EXPECT(tensor);
    return tensor;
}

static aclTensor *square(void *data, aclFormat format) {
    return view(data, ACL_FLOAT, format, SIDE, SIDE, N_ELEMENTS);
}

static aclTensor *new_square(void) {
    return square(new_memory(KIB), ACL_FORMAT_ND);
}

/* An operator between its two phases, with a workspace of its own. */
struct launch {
    void *workspace;
    uint64_t n_bytes;
    aclOpExecutor *executor;
};

static struct launch plan_neg(aclTensor *x, aclTensor *y) {
    struct launch launch;
    OK(aclnnNegGetWorkspaceSize(x, y, &launch.n_bytes, &launch.executor));
    launch.workspace = new_memory(launch.n_bytes);
    return launch;
}

static aclError run(aclnnStatus (*call)(void *, uint64_t, aclOpExecutor *, aclrtStream),
                    struct launch launch, aclrtStream stream) {
    return call(launch.workspace ? launch.workspace : new_memory(launch.n_bytes), launch.n_bytes,
                launch.executor, stream);
}

static aclError neg(aclTensor *x, aclTensor *y, aclrtStream stream) {
    struct launch launch = {0};
    aclError code = aclnnNegGetWorkspaceSize(x, y, &launch.n_bytes, &launch.executor);
    return code ? code : run(aclnnNeg, launch, stream);
}

static aclError workspace_is_null(bool is_wrong) {
    struct launch launch = plan_neg(new_square(), new_square());
    return aclnnNeg(is_wrong ? NULL : launch.workspace, launch.n_bytes, launch.executor, NULL);
}

static aclError workspace_is_said_to_be_short(bool is_wrong) {
    struct launch launch = plan_neg(new_square(), new_square());
    launch.n_bytes -= is_wrong;
    return run(aclnnNeg, launch, NULL);
}

static aclError workspace_is_short(bool is_wrong) {
    struct launch launch = plan_neg(new_square(), new_square());
    launch.workspace = (char *)launch.workspace + (is_wrong ? 32 : 0);
    return run(aclnnNeg, launch, NULL);
}

static aclError workspace_is_on_the_host(bool is_wrong) {
    struct launch launch = plan_neg(new_square(), new_square());
    if (is_wrong)
        launch.workspace = new_pinned(launch.n_bytes);
    return run(aclnnNeg, launch, NULL);
}

static aclError workspace_overlaps_an_operand(bool is_wrong) {
    char *x = new_memory(MIB);
    struct launch launch = plan_neg(square(x, ACL_FORMAT_ND), new_square());
    launch.workspace = x + (is_wrong ? 512 : KIB);
    return run(aclnnNeg, launch, NULL);
}

static aclError streams_share_a_workspace(bool is_wrong) {
    struct launch first = plan_neg(new_square(), new_square());
    struct launch second = plan_neg(new_square(), new_square());
    if (is_wrong)
        second.workspace = first.workspace;
    OK(run(aclnnNeg, first, new_stream()));
    return run(aclnnNeg, second, new_stream());
}

static aclError executor_is_reused(bool is_wrong) {
    struct launch launch = plan_neg(new_square(), new_square());
    OK(run(aclnnNeg, launch, NULL));
    return run(aclnnNeg, is_wrong ? launch : plan_neg(new_square(), new_square()), NULL);
}

static aclError executor_is_of_another_operator(bool is_wrong) {
    return run(is_wrong ? aclnnAbs : aclnnNeg, plan_neg(new_square(), new_square()), NULL);
}

static aclError shapes_differ(bool is_wrong) {
    int64_t n_rows = is_wrong ? SIDE - 1 : SIDE;
    return neg(new_square(), view(new_memory(KIB), ACL_FLOAT, ACL_FORMAT_ND, n_rows, SIDE, KIB),
               NULL);
}

static aclError type_is_unsuitable(bool is_wrong) {
    struct launch launch;
    aclTensor *a =
        view(new_memory(KIB), is_wrong ? ACL_BOOL : ACL_FLOAT, ACL_FORMAT_ND, SIDE, SIDE, KIB);
    return aclnnMmGetWorkspaceSize(a, new_square(), new_square(), 0, &launch.n_bytes,
                                   &launch.executor);
}

static aclError view_exceeds_its_storage(bool is_wrong) {
    aclTensor *x =
        view(new_memory(KIB), ACL_FLOAT, ACL_FORMAT_ND, SIDE, SIDE, N_ELEMENTS - is_wrong);
    return neg(x, new_square(), NULL);
}

static aclError view_exceeds_its_allocation(bool is_wrong) {
    return neg(square(new_memory(KIB) + (is_wrong ? 4 : 0), ACL_FORMAT_ND), new_square(), NULL);
}

static aclError operand_is_on_the_host(bool is_wrong) {
    static float host[N_ELEMENTS];
    return neg(is_wrong ? square(host, ACL_FORMAT_ND) : new_square(), new_square(), NULL);
}

static aclError operand_is_on_another_device(bool is_wrong) {
    aclTensor *x = new_square();
    OK(aclrtSetDevice(1));
    if (!is_wrong)
        OK(aclrtDeviceEnablePeerAccess(0, 0));
    return neg(x, new_square(), NULL);
}

static aclError launch_is_in_another_context(bool is_wrong) {
    aclrtStream stream = new_stream();
    if (is_wrong)
        new_context(0);
    return neg(new_square(), new_square(), stream);
}

static char *new_nz_weight(void) {
    char *w = new_memory(KIB);
    struct launch launch = {0};
    OK(aclnnTransMatmulWeightGetWorkspaceSize(square(w, ACL_FORMAT_ND), &launch.n_bytes,
                                              &launch.executor));
    OK(run(aclnnTransMatmulWeight, launch, NULL));
    OK(aclrtSynchronizeStream(NULL));
    return w;
}

static aclError multiply_by(char *w, aclFormat format) {
    struct launch launch = {0};
    OK(aclnnMmGetWorkspaceSize(new_square(), square(w, format), new_square(), 0, &launch.n_bytes,
                               &launch.executor));
    return run(aclnnMm, launch, NULL);
}

static aclError nz_weight_lacks_the_label(bool is_wrong) {
    return multiply_by(new_nz_weight(), is_wrong ? ACL_FORMAT_ND : ACL_FORMAT_FRACTAL_NZ);
}

static aclError overwritten_weight_keeps_the_label(bool is_wrong) {
    char *w = new_memory(KIB);
    OK(copy_async(w, new_nz_weight(), KIB, NULL));
    if (is_wrong)
        OK(fill_async(w, 0, 4, NULL));
    return multiply_by(w, ACL_FORMAT_FRACTAL_NZ);
}

/* Gathers one row, whose index is in device memory. */
static void gather_row(int32_t row, aclrtStream stream) {
    char *data = new_memory(KIB);
    OK(aclrtMemcpy(data, sizeof row, &row, sizeof row, ACL_MEMCPY_HOST_TO_DEVICE));
    int64_t one = 1;
    aclTensor *index = aclCreateTensor(&one, 1, ACL_INT32, &one, 0, ACL_FORMAT_ND, &one, 1, data);
    aclTensor *out = view(new_memory(KIB), ACL_FLOAT, ACL_FORMAT_ND, 1, SIDE, SIDE);
    struct launch launch = {0};
    OK(aclnnGatherV2GetWorkspaceSize(new_square(), 0, index, out, &launch.n_bytes,
                                     &launch.executor));
    OK(run(aclnnGatherV2, launch, stream));
}

static aclError index_is_out_of_range(bool is_wrong) {
    aclrtStream stream = new_stream();
    gather_row(SIDE - !is_wrong, stream);
    return aclrtSynchronizeStream(stream);
}

static aclError fault_reaches_only_waits_that_cover_it(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    aclrtEvent before = new_event();
    OK(aclrtRecordEvent(before, a));
    gather_row(SIDE - !is_wrong, a);
    usleep(5000);
    OK(aclrtSynchronizeEvent(before));
    OK(aclrtSynchronizeStream(b));
    order(a, b);
    aclError code = aclrtSynchronizeStream(b);
    OK(aclrtSynchronizeStream(a));
    return code;
}

static aclError replay_faults(bool is_wrong) {
    aclrtStream stream = new_stream();
    OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
    gather_row(SIDE - !is_wrong, stream);
    OK(aclmdlRIExecuteAsync(end_capture(stream), stream));
    return aclrtSynchronizeDevice();
}

static aclError size_is_asked_into_device_memory(bool is_wrong) {
    struct launch launch;
    uint64_t *n_bytes = is_wrong ? (void *)new_memory(KIB) : &launch.n_bytes;
    return aclnnNegGetWorkspaceSize(new_square(), new_square(), n_bytes, &launch.executor);
}

/* Returns only in the child. The parent ends as that does. */
static void go_on_in_child(void) {
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        alarm(60);
        return;
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    syscall(SYS_exit_group, 0);
}

static aclError child_waits_for_a_stream(bool is_wrong) {
    if (!is_wrong)
        go_on_in_child();
    aclrtStream stream = new_stream();
    OK(neg(new_square(), new_square(), stream));
    if (is_wrong)
        go_on_in_child();
    return aclrtSynchronizeStream(stream);
}

static aclError child_launches(bool is_wrong) {
    struct launch launch = plan_neg(new_square(), new_square());
    if (is_wrong)
        new_stream();
    go_on_in_child();
    return run(aclnnNeg, launch, NULL);
}

static aclError output_overlaps_itself(bool is_wrong) {
    aclTensor *out =
        aclCreateTensor((int64_t[]){SIDE, SIDE}, 2, ACL_FLOAT, (int64_t[]){is_wrong ? 0 : SIDE, 1},
                        0, ACL_FORMAT_ND, NULL, 0, new_memory(KIB));
    return neg(new_square(), out, NULL);
}

static const struct rule_case rows[] = {
    {CLIENT(workspace_is_null), "workspace", ERROR},
    {CLIENT(workspace_is_said_to_be_short), "workspace", ERROR},
    {CLIENT(workspace_is_short), "workspace", ERROR, 0, {"beyond its end"}},
    {CLIENT(workspace_is_on_the_host), "workspace", ERROR, 0, {"not device memory"}},
    {CLIENT(workspace_overlaps_an_operand), "workspace-overlap", WARNING, 0, {"allocation 1 "}},
    {CLIENT(streams_share_a_workspace), "race", ERROR, 0, {"aclnnNeg writes `workspace`"}},
    {CLIENT(executor_is_reused), "executor", ERROR},
    {CLIENT(executor_is_of_another_operator), "executor", ERROR, 0, {"aclnnAbs", "aclnnNeg"}},
    {CLIENT(size_is_asked_into_device_memory), "bad-argument", ERROR, 161002, {"workspaceSize"}},
    {CLIENT(shapes_differ), "shape", ERROR, 161002},
    {CLIENT(type_is_unsuitable), "type", ERROR, 161002},
    {CLIENT(output_overlaps_itself), "output-overlap", WARNING, 107000, {"`out`", "axis 0"}},
    {CLIENT(view_exceeds_its_storage), "storage-shape", WARNING},
    {CLIENT(view_exceeds_its_allocation), "out-of-range", ERROR},
    {CLIENT(operand_is_on_the_host), "bad-address", ERROR},
    {CLIENT(operand_is_on_another_device), "peer-access", ERROR},
    {CLIENT(launch_is_in_another_context), "wrong-context", ERROR, 107003},
    {CLIENT(nz_weight_lacks_the_label), "nz-label", ERROR, 0, {"without the label"}},
    {CLIENT(overwritten_weight_keeps_the_label), "nz-label", ERROR, 0, {"not converted"}},
    {CLIENT(index_is_out_of_range), "index-range", ERROR, 507015, {"GatherV2 on npu0 stream 0"}},
    {CLIENT(fault_reaches_only_waits_that_cover_it), "index-range", ERROR, 507015},
    {CLIENT(child_waits_for_a_stream), "forked-child", ERROR, 107000, {"spawn"}},
    {CLIENT(child_launches), "forked-child", ERROR, 107000, {"aclnnNeg"}},
    {CLIENT(replay_faults), "index-range", ERROR, 507015},
};

static void look_at_workspace(const void *mode) {
    OK(aclrtSetDevice(0));
    struct launch launch = plan_neg(new_square(), new_square());
    OK(run(aclnnNeg, launch, NULL));
    OK(aclrtSynchronizeStream(NULL));
    bool is_untouched = byte_at((char *)launch.workspace + launch.n_bytes - 1) == 0xff;
    EXPECT(is_untouched == (strcmp(mode, "strict") != 0));
}

TEST(only_strict_mode_overwrites_the_workspace) {
    run_client(look_at_workspace, "on", "on");
    run_client(look_at_workspace, "strict", "strict");
}

enum {
    N_CELLS = 1024
};

/* A view of bytes that does not overlap itself. It marks the cells that it covers. */
static aclTensor *random_view(char *data, uint64_t *seed, bool *is_covered) {
    int64_t shape[3], strides[3], reach = 0, n_stored = N_CELLS;
    for (size_t i = 0; i < 3; i++) {
        shape[i] = 1 + (int64_t)random_below(seed, 4);
        strides[i] = reach + 1 + (int64_t)random_below(seed, 6);
        reach += (shape[i] - 1) * strides[i];
    }
    int64_t offset = (int64_t)random_below(seed, 24);
    for (int64_t i = 0; i < shape[0]; i++)
        for (int64_t j = 0; j < shape[1]; j++)
            for (int64_t k = 0; k < shape[2]; k++)
                is_covered[offset + i * strides[0] + j * strides[1] + k * strides[2]] = true;
    return aclCreateTensor(shape, 3, ACL_INT8, strides, offset, ACL_FORMAT_ND, &n_stored, 1, data);
}

static void write_random_views(const void *argument UNUSED) {
    OK(aclrtSetDevice(0));
    aclrtStream streams[2] = {new_stream(), new_stream()};
    char *data = new_memory(N_CELLS);
    uint64_t seed = 1;
    size_t n_rounds = 2000, n_races = 0;
    for (size_t round = 0; round < n_rounds; round++) {
        bool is_covered[2][N_CELLS] = {0}, is_race = false;
        aclTensor *a = random_view(data, &seed, is_covered[0]);
        aclTensor *b = random_view(data, &seed, is_covered[1]);
        for (size_t i = 0; i < N_CELLS; i++)
            is_race |= is_covered[0][i] && is_covered[1][i];
        OK(neg(a, a, streams[0]));
        EXPECT((neg(b, b, streams[1]) != ACL_SUCCESS) == is_race);
        OK(aclrtSynchronizeDevice());
        n_races += is_race;
    }
    EXPECT(n_races > n_rounds / 5 && n_races < n_rounds / 5 * 4);
}

TEST(interleaved_views_race_only_if_they_share_a_byte) {
    run_client(write_random_views, NULL, "on");
}

CLEAN_TEST(child_reports_no_leaks_at_exit) {
    OK(aclrtSetDevice(0));
    new_square();
    go_on_in_child();
    for (size_t i = 0; i < 1000; i++) /* enough to grow the table of handles */
        square(NULL, ACL_FORMAT_ND);
    exit(0);
}

#define REFUSED(is_refused, name)                                                                  \
    (EXPECT(is_refused), RECENT("[bad-argument]"), RECENT("`" name "` is the device address"))

FAILING_TEST(descriptors_refuse_device_addresses) {
    OK(aclrtSetDevice(0));
    void *x = new_memory(KIB);
    int64_t one = 1;
    REFUSED(!aclCreateTensor(x, 1, ACL_FLOAT, &one, 0, ACL_FORMAT_ND, &one, 1, x), "viewDims");
    REFUSED(!aclCreateTensor(&one, 1, ACL_FLOAT, x, 0, ACL_FORMAT_ND, &one, 1, x), "stride");
    REFUSED(!aclCreateTensor(&one, 1, ACL_FLOAT, &one, 0, ACL_FORMAT_ND, x, 1, x), "storageDims");
    REFUSED(!aclCreateScalar(x, ACL_FLOAT), "value");
    REFUSED(!aclCreateIntArray(x, 2), "value");
    REFUSED(!aclCreateTensorList(x, 2), "value");
    REFUSED(aclnnNegGetWorkspaceSize(NULL, NULL, &(uint64_t){0}, x), "executor");
    REFUSED(aclnnCalculateMatmulWeightSizeV2(NULL, ACL_FLOAT16, x), "weightTensorSize");
}

FAILING_TEST(communicators_refuse_device_addresses) {
    OK(aclrtSetDevice(0));
    void *x = new_memory(8 * KIB);
    HcclComm comm;
    REFUSED(HcclGetRootInfo(x) == HCCL_E_PTR, "root_info");
    REFUSED(HcclCommInitRootInfo(1, &(HcclRootInfo){0}, 0, x) == HCCL_E_PTR, "handle");
    REFUSED(HcclCommInitRootInfo(1, x, 0, &comm) == HCCL_E_PTR, "root_info");
    REFUSED(HcclCommInitAll(1, x, &comm) == HCCL_E_PTR, "devices");
    REFUSED(HcclCommInitAll(1, &(int32_t){0}, x) == HCCL_E_PTR, "handles");
    REFUSED(HcclGetRankId(NULL, x) == HCCL_E_PTR, "answer");
}

FAILING_TEST(single_operators_refuse_device_addresses) {
    OK(aclrtSetDevice(0));
    void *x = new_memory(KIB);
    aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 1, &(int64_t){1}, ACL_FORMAT_ND);
    aclopAttr *attr = aclopCreateAttr();
    REFUSED(!aclCreateTensorDesc(ACL_FLOAT, 1, x, ACL_FORMAT_ND), "dims");
    REFUSED(aclGetTensorDescDimV2(desc, 0, x), "length");
    REFUSED(aclSetTensorConst(desc, x, sizeof(float)), "data");
    REFUSED(aclopSetAttrInt(attr, x, 1), "name");
    REFUSED(aclopSetAttrString(attr, "a", x), "value");
    REFUSED(aclopSetAttrListInt(attr, "a", 1, x), "values");
    REFUSED(aclopCompileAndExecute(x, 1, x, x, 1, x, x, attr, ACL_ENGINE_SYS, ACL_COMPILE_SYS, NULL,
                                   NULL),
            "type_name");
    REFUSED(aclopCompileAndExecute("Abs", 1, x, x, 1, x, x, attr, ACL_ENGINE_SYS, ACL_COMPILE_SYS,
                                   NULL, NULL),
            "input_descs");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_strict_mode_overwrites_the_workspace),
        cmocka_unit_test(interleaved_views_race_only_if_they_share_a_byte),
        cmocka_unit_test(child_reports_no_leaks_at_exit),
        cmocka_unit_test(descriptors_refuse_device_addresses),
        cmocka_unit_test(communicators_refuse_device_addresses),
        cmocka_unit_test(single_operators_refuse_device_addresses),
    };
    return test_rules(rows, COUNT_OF(rows)) + cmocka_run_group_tests(tests, NULL, NULL);
}
