/* Mistakes with HCCL, each beside its correction. One thread drives all ranks. */
#include "emulator/ranks.h"

#define FP32 HCCL_DATA_TYPE_FP32
#define SUM HCCL_REDUCE_SUM

static struct rank ranks[N_RANKS];

/* A rank's call, with the mistake only if `errs`. */
typedef HcclResult collective(struct rank *r, float *x, bool errs);

static void expect_finding(collective *call, HcclResult result, const char *a, const char *b) {
    for (int has_mistake = 0; has_mistake < 2; has_mistake++) {
        open_ranks(ranks);
        EACH_RANK (r, ranks)
            expect_ok(call(r, upload_samples(r, 64), has_mistake && r->id == 2));
        EACH_RANK (r, ranks) {
            HcclResult failure;
            if (has_mistake) {
                expect(fails_with(r, result, a, b));
            } else {
                expect_ok(aclrtSynchronizeStream(r->stream));
                expect_ok(HcclGetCommAsyncError(r->comm, &failure) || failure);
            }
        }
        close_ranks(ranks);
    }
    require(!has_shared_memory());
}

static HcclResult other_collective(struct rank *r, float *x, bool errs) {
    return errs ? HcclAllGather(x, x, 8, FP32, r->comm, r->stream) : sum_in_place(r, x, 8);
}

static HcclResult other_count(struct rank *r, float *x, bool errs) {
    return sum_in_place(r, x, errs ? 0 : 8);
}

static HcclResult other_type(struct rank *r, float *x, bool errs) {
    return HcclAllGather(x, x, 8, errs ? HCCL_DATA_TYPE_INT32 : FP32, r->comm, r->stream);
}

static HcclResult other_reduction(struct rank *r, float *x, bool errs) {
    return HcclReduceScatter(x, x, 8, FP32, errs ? HCCL_REDUCE_MAX : SUM, r->comm, r->stream);
}

static HcclResult other_root(struct rank *r, float *x, bool errs) {
    return HcclBroadcast(x, 8, FP32, errs ? 2 : 0, r->comm, r->stream);
}

static HcclResult other_piece(struct rank *r, float *x, bool errs) {
    uint64_t sent[] = {2, errs ? 3 : 2, 2}, received[] = {2, 2, 2}, at[] = {0, 4, 8};
    return HcclAlltoAllV(x, sent, at, FP32, x + 32, received, at, FP32, r->comm, r->stream);
}

/* The barrier draws in the rank that has no part in the message. */
static HcclResult other_length(struct rank *r, float *x, bool errs) {
    if (r->id == 1)
        expect_ok(HcclSend(x, 8, FP32, 2, r->comm, r->stream));
    if (r->id == 2)
        expect_ok(HcclRecv(x, errs ? 9 : 8, FP32, 1, r->comm, r->stream));
    return HcclBarrier(r->comm, r->stream);
}

TEST(ranks_that_disagree_all_get_a_finding_with_both_calls) {
    static const struct {
        collective *call;
        const char *a, *b;
    } cases[] = {
        {other_collective, "collective differs: rank 0 calls HcclAllReduce(count 8, FP32, SUM)",
         "rank 2 calls HcclAllGather(count 8, FP32)"},
        {other_count, "count differs: rank 0 calls HcclAllReduce(count 8", "Reduce(count 0"},
        {other_type, "type differs", "rank 2 calls HcclAllGather(count 8, INT32)"},
        {other_reduction, "reduction differs", "FP32, MAX)"},
        {other_root, "root differs", "rank 2 calls HcclBroadcast(count 8, FP32, root 2)"},
        {other_piece, "of rank 2 sends 3 elements to rank 1", "expects 2"},
        {other_length, "HcclSend(count 8, FP32, peer 2)", "HcclRecv(count 9, FP32, peer 1)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_finding(cases[i].call, HCCL_E_PARA, cases[i].a, cases[i].b);
}

static HcclResult send_for_recv(struct rank *r, float *x, bool errs) {
    if (r->id == 0)
        return HcclBarrier(r->comm, r->stream);
    if (r->id == 1 || errs)
        expect_ok(HcclSend(x, 1, FP32, 3 - r->id, r->comm, r->stream));
    else
        expect_ok(HcclRecv(x, 1, FP32, 1, r->comm, r->stream));
    return HcclBarrier(r->comm, r->stream);
}

TEST(two_ranks_that_both_send_time_out) {
    expect_finding(send_for_recv, HCCL_E_TIMEOUT, "ISOTILE_NPU_TIMEOUT",
                   "its latest call is HcclSend(count 1, FP32, peer");
}

TEST(a_rank_that_comes_too_late_gets_the_finding_too) {
    open_ranks(ranks);
    for (uint32_t id = 0; id < 2; id++)
        expect_ok(sum_in_place(&ranks[id], upload_samples(&ranks[id], 4), 4));
    expect(fails_with(&ranks[0], HCCL_E_TIMEOUT, "rank-absent", "rank 2, which has not come"));
    expect_ok(HcclBarrier(enter(&ranks[2])->comm, ranks[2].stream));
    for (uint32_t id = 1; id < N_RANKS; id++)
        expect(fails_with(&ranks[id], HCCL_E_TIMEOUT, "in HcclAllReduce(count 4, FP32, SUM)",
                          "its latest call is HcclCommInit"));
    close_ranks(ranks);
}

TEST(nobody_waits_for_a_destroyed_rank) {
    open_ranks(ranks);
    expect_ok(HcclCommDestroy(ranks[1].comm));
    ranks[1].comm = NULL;
    expect_ok(HcclBarrier(enter(&ranks[0])->comm, ranks[0].stream));
    expect(fails_with(&ranks[0], HCCL_E_TIMEOUT, "HcclBarrier", "destroyed its communicator"));
    close_ranks(ranks);
}

#define expect_refusal(call, result, words) expect((call) == (result) && error_says(words))

TEST(bad_arguments_are_refused_and_harm_nothing) {
    open_ranks(ranks);
    struct rank *r = &ranks[0];
    float *x = upload_samples(r, 64), host[4];
    HcclComm comm = r->comm;
    aclrtStream s = r->stream;
    uint64_t counts[] = {2, 2, 2}, at[] = {0, 1, 8};
    expect_refusal(HcclAllReduce(x, x, 1, 99, SUM, comm, s), HCCL_E_NOT_SUPPORT, "HcclDataType");
    expect_refusal(HcclAllReduce(x, x, 1, FP32, 4, comm, s), HCCL_E_NOT_SUPPORT, "HcclReduceOp");
    expect_refusal(HcclAllReduce(x, NULL, 1, FP32, SUM, comm, s), HCCL_E_PTR, "receive buffer");
    expect_refusal(sum_in_place(r, x, UINT64_MAX), HCCL_E_PARA, "too large");
    expect_refusal(sum_in_place(r, host, 4), HCCL_E_PARA, "HcclAllReduce");
    expect_refusal(HcclAllGather(x, x, 64, FP32, comm, s), HCCL_E_PARA, "recv");
    expect_refusal(HcclBroadcast(x, 1, FP32, 3, comm, s), HCCL_E_PARA, "no rank 3");
    expect_refusal(HcclSend(x, 1, FP32, 0, comm, s), HCCL_E_PARA, "itself");
    expect_refusal(HcclAlltoAll(x, 1, FP32, x, 2, FP32, comm, s), HCCL_E_PARA, "differ");
    expect_refusal(HcclAlltoAllV(x, counts, at, FP32, x, counts, at, FP32, comm, s), HCCL_E_PARA,
                   "overlap");
    expect_refusal(HcclAlltoAllV(x, x, at, FP32, x, counts, at, FP32, comm, s), HCCL_E_PTR,
                   "counts");
    expect_refusal(HcclBarrier(NULL, s), HCCL_E_PTR, "not a communicator");
    expect_refusal(HcclBarrier(host, s), HCCL_E_PARA, "not a communicator");
    expect_refusal(HcclBarrier(ranks[1].comm, s), HCCL_E_PARA, "rank 1 is on device 1");
    expect_refusal(HcclBarrier(comm, ranks[1].stream), HCCL_E_PARA, "context");
    expect_refusal(HcclGetRankId(comm, NULL), HCCL_E_PTR, "NULL");

    EACH_RANK (each, ranks)
        expect_ok(sum_in_place(each, each->id ? upload_samples(each, 64) : x, 64));
    require(holds(r, x, 64, N_RANKS, 0));
    EACH_RANK (each, ranks)
        expect_ok(aclrtSynchronizeStream(each->stream));
    close_ranks(ranks);
    expect_refusal(HcclCommDestroy(comm), HCCL_E_PARA, "destroyed");
}

TEST(reading_a_result_before_waiting_for_it_is_a_race) {
    float *buffers[N_RANKS], value;
    open_ranks(ranks);
    EACH_RANK (r, ranks)
        expect_ok(sum_in_place(r, buffers[r->id] = upload_samples(r, 1), 1));
    EACH_RANK (r, ranks) {
        require(aclrtMemcpy(&value, 4, buffers[r->id], 4, ACL_MEMCPY_DEVICE_TO_HOST));
        require(error_says("HcclAllReduce") && holds(r, buffers[r->id], 1, N_RANKS, 0));
    }
    close_ranks(ranks);
}

TEST(a_communicator_needs_real_devices_and_fresh_root_info) {
    HcclComm comms[2];
    HcclRootInfo info = {{0}};
    expect_ok(aclrtSetDevice(0));
    expect_refusal(HcclCommInitAll(2, (int32_t[]){0, 3}, comms), HCCL_E_PARA, "no device 3");
    expect_refusal(HcclCommInitAll(2, (int32_t[]){1, 1}, comms), HCCL_E_PARA, "both on device 1");
    expect_refusal(HcclCommInitAll(0, (int32_t[]){0}, comms), HCCL_E_PARA, "1 to 64 ranks");
    expect_refusal(HcclCommInitRootInfo(1, &info, 0, comms), HCCL_E_PARA, "HcclGetRootInfo");
    expect_ok(HcclGetRootInfo(&info));
    expect_refusal(HcclCommInitRootInfo(1, &info, 1, comms), HCCL_E_PARA, "no rank 1");
    expect_ok(HcclCommInitRootInfo(1, &info, 0, comms));
    expect_refusal(HcclCommInitRootInfo(1, &info, 0, comms + 1), HCCL_E_PARA, "used already");
    expect_ok(HcclCommDestroy(comms[0]));
    require(!has_shared_memory());
}

int main(void) {
    setenv("ISOTILE_NPU_COUNT", "3", 1);
    setenv("ISOTILE_NPU_CHECK", "strict", 1);
    setenv("ISOTILE_NPU_TIMEOUT", "1", 1);
    aclInit(NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_that_disagree_all_get_a_finding_with_both_calls),
        cmocka_unit_test(two_ranks_that_both_send_time_out),
        cmocka_unit_test(a_rank_that_comes_too_late_gets_the_finding_too),
        cmocka_unit_test(nobody_waits_for_a_destroyed_rank),
        cmocka_unit_test(bad_arguments_are_refused_and_harm_nothing),
        cmocka_unit_test(reading_a_result_before_waiting_for_it_is_a_race),
        cmocka_unit_test(a_communicator_needs_real_devices_and_fresh_root_info),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
