/* What the collectives compute. One thread drives all ranks, in strict mode. */
#include "emulator/ranks.h"
#include "ops/half.h"

#include <math.h>

#define FP32 HCCL_DATA_TYPE_FP32
#define SUM HCCL_REDUCE_SUM

static struct rank ranks[N_RANKS];
static float *inputs[N_RANKS], *outputs[N_RANKS];

/* Runs a check at each size, apart and in place, on buffers of a block for each rank. */
static void at_all_sizes(void (*check)(size_t count, bool is_in_place)) {
    static const size_t counts[] = {0, 1, 65536, LONG_COUNT};
    open_ranks(ranks);
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        size_t count = counts[i / 2];
        EACH_RANK (r, ranks) {
            inputs[r->id] = upload_samples(r, N_RANKS * count + 8);
            outputs[r->id] = i % 2 ? inputs[r->id] : upload_samples(r, N_RANKS * count + 8);
        }
        check(count, i % 2);
        EACH_RANK (r, ranks) {
            require(holds(r, outputs[r->id] + N_RANKS * count, 8, r->id, N_RANKS * count));
            free_buffers(r);
        }
    }
    close_ranks(ranks);
    require(!has_shared_memory());
}

static void check_all_reduce(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks)
        expect_ok(HcclAllReduce(inputs[r->id], outputs[r->id], n, FP32, SUM, r->comm, r->stream));
    EACH_RANK (r, ranks)
        require(holds(r, outputs[r->id], n, N_RANKS, 0));
}

TEST(all_reduce_sums_in_rank_order) {
    at_all_sizes(check_all_reduce);
}

static void check_reduce(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks)
        expect_ok(HcclReduce(inputs[r->id], r->id ? outputs[r->id] : NULL, n, FP32, SUM, 1, r->comm,
                             r->stream));
    EACH_RANK (r, ranks)
        require(holds(r, outputs[r->id], n, r->id == 1 ? N_RANKS : r->id, 0));
}

TEST(reduce_writes_only_at_the_root) {
    at_all_sizes(check_reduce);
}

static void check_reduce_scatter(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks)
        expect_ok(HcclReduceScatter(inputs[r->id], outputs[r->id] + r->id * n, n, FP32, SUM,
                                    r->comm, r->stream));
    EACH_RANK (r, ranks)
        require(holds(r, outputs[r->id] + r->id * n, n, N_RANKS, r->id * n));
}

TEST(reduce_scatter_gives_each_rank_its_block_of_the_sum) {
    at_all_sizes(check_reduce_scatter);
}

static void check_all_gather(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks)
        expect_ok(
            HcclAllGather(inputs[r->id] + r->id * n, outputs[r->id], n, FP32, r->comm, r->stream));
    EACH_RANK (r, ranks)
        for (uint32_t from = 0; from < N_RANKS; from++)
            require(holds(r, outputs[r->id] + from * n, n, from, from * n));
}

TEST(all_gather_lines_up_the_ranks) {
    at_all_sizes(check_all_gather);
}

static void check_broadcast(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks)
        expect_ok(HcclBroadcast(outputs[r->id], n, FP32, 2, r->comm, r->stream));
    EACH_RANK (r, ranks)
        require(holds(r, outputs[r->id], n, 2, 0));
}

TEST(broadcast_copies_the_root) {
    at_all_sizes(check_broadcast);
}

static void check_all_to_all(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks)
        expect_ok(
            HcclAlltoAll(inputs[r->id], n, FP32, outputs[r->id], n, FP32, r->comm, r->stream));
    EACH_RANK (r, ranks)
        for (uint32_t from = 0; from < N_RANKS; from++)
            require(holds(r, outputs[r->id] + from * n, n, from, r->id * n));
}

TEST(all_to_all_transposes_the_blocks) {
    at_all_sizes(check_all_to_all);
}

static size_t uneven_count(size_t n, uint32_t from, uint32_t to) {
    return n * ((2 * from + to) % 3) / 3;
}

static void check_all_to_all_v(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks) {
        uint64_t sent[N_RANKS], sent_at[N_RANKS], received[N_RANKS], received_at[N_RANKS];
        for (uint32_t other = 0; other < N_RANKS; other++) {
            sent[other] = uneven_count(n, r->id, other);
            sent_at[other] = other * n;
            received[other] = uneven_count(n, other, r->id);
            received_at[other] = (2 - other) * n + n / 4;
        }
        expect_ok(HcclAlltoAllV(inputs[r->id], sent, sent_at, FP32, outputs[r->id], received,
                                received_at, FP32, r->comm, r->stream));
    }
    EACH_RANK (r, ranks)
        for (uint32_t from = 0; from < N_RANKS; from++)
            require(holds(r, outputs[r->id] + (2 - from) * n + n / 4, uneven_count(n, from, r->id),
                          from, r->id * n));
}

TEST(all_to_all_v_moves_uneven_and_empty_pieces) {
    at_all_sizes(check_all_to_all_v);
}

static void check_shifted(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks)
        expect_ok(
            HcclAllReduce(inputs[r->id], outputs[r->id] + n / 2, n, FP32, SUM, r->comm, r->stream));
    EACH_RANK (r, ranks)
        require(holds(r, outputs[r->id] + n / 2, n, N_RANKS, 0));
}

TEST(the_output_may_overlap_the_input_anywhere) {
    at_all_sizes(check_shifted);
}

static void check_relay(size_t n, UNUSED bool is_in_place) {
    EACH_RANK (r, ranks) {
        if (r->id > 0)
            expect_ok(HcclRecv(outputs[r->id], n, FP32, r->id - 1, r->comm, r->stream));
        if (r->id + 1 < N_RANKS)
            expect_ok(HcclSend(outputs[r->id], n, FP32, r->id + 1, r->comm, r->stream));
        expect_ok(HcclBarrier(r->comm, r->stream));
    }
    EACH_RANK (r, ranks)
        require(holds(r, outputs[r->id], n, 0, 0));
}

TEST(a_message_is_relayed_by_send_and_recv) {
    at_all_sizes(check_relay);
}

/* ---- Types ---- */

static const struct {
    HcclDataType type;
    uint32_t size;
    bool is_unsigned;
} types[] = {
    {HCCL_DATA_TYPE_INT8, 1},         {HCCL_DATA_TYPE_INT16, 2},
    {HCCL_DATA_TYPE_INT32, 4},        {HCCL_DATA_TYPE_INT64, 8},
    {HCCL_DATA_TYPE_UINT8, 1, true},  {HCCL_DATA_TYPE_UINT16, 2, true},
    {HCCL_DATA_TYPE_UINT32, 4, true}, {HCCL_DATA_TYPE_UINT64, 8, true},
    {HCCL_DATA_TYPE_FP16, 2},         {HCCL_DATA_TYPE_BFP16, 2},
    {HCCL_DATA_TYPE_FP32, 4},         {HCCL_DATA_TYPE_FP64, 8},
};

/* The low bytes of the result are the element. */
static uint64_t encode(HcclDataType type, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return type == HCCL_DATA_TYPE_FP64    ? bits
           : type == HCCL_DATA_TYPE_FP32  ? f32_bits((float)value)
           : type == HCCL_DATA_TYPE_FP16  ? f16_from_f32((float)value)
           : type == HCCL_DATA_TYPE_BFP16 ? bf16_from_f32((float)value)
                                          : (uint64_t)(int64_t)value;
}

static bool reduces_to(HcclDataType type, size_t size, HcclReduceOp op, const double *values,
                       double expected) {
    void *buffers[N_RANKS];
    EACH_RANK (r, ranks) {
        uint64_t bits = encode(type, values[r->id]);
        void *buffer = buffers[r->id] = upload(r, &bits, size);
        expect_ok(HcclAllReduce(buffer, buffer, 1, type, op, r->comm, r->stream));
    }
    bool is_right = true;
    EACH_RANK (r, ranks) {
        uint64_t got, wanted = encode(type, expected);
        download(r, &got, buffers[r->id], size);
        is_right &= memcmp(&got, &wanted, size) == 0;
        free_buffers(r);
    }
    return is_right;
}

TEST(every_type_has_every_reduction) {
    static const double values[] = {24, -3, 8}; /* whose product wraps in 8 bits */
    open_ranks(ranks);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        bool wraps = types[i].is_unsigned;
        double expected[] = {29, -576, wraps ? -3 : 24, wraps ? 8 : -3};
        for (int op = 0; op < HCCL_REDUCE_RESERVED; op++)
            require(reduces_to(types[i].type, types[i].size, op, values, expected[op]));
    }
    close_ranks(ranks);
}

TEST(halves_round_at_each_step_and_nan_spreads) {
    open_ranks(ranks);
    require(reduces_to(HCCL_DATA_TYPE_FP16, 2, SUM, (double[]){2048, 1, 1}, 2048));
    require(reduces_to(HCCL_DATA_TYPE_FP16, 2, SUM, (double[]){1, 1, 2048}, 2050));
    require(reduces_to(FP32, 4, HCCL_REDUCE_MAX, (double[]){1, NAN, 2}, NAN));
    require(reduces_to(FP32, 4, HCCL_REDUCE_MIN, (double[]){NAN, 1, 2}, NAN));
    close_ranks(ranks);
}

/* ---- Streams and graphs ---- */

TEST(calls_on_two_streams_meet_in_the_order_they_were_made) {
    aclrtStream seconds[N_RANKS];
    open_ranks(ranks);
    EACH_RANK (r, ranks) {
        expect_ok(aclrtCreateStream(&seconds[r->id]));
        inputs[r->id] = upload_samples(r, 64);
        for (size_t i = 0; i < 32; i++) {
            float *at = inputs[r->id] + 2 * i;
            aclrtStream stream = (i + r->id) % 2 ? r->stream : seconds[r->id];
            expect_ok(HcclAllReduce(at, at, 2, FP32, SUM, r->comm, stream));
        }
    }
    EACH_RANK (r, ranks) {
        expect_ok(aclrtSynchronizeDevice());
        require(holds(r, inputs[r->id], 64, N_RANKS, 0));
        expect_ok(aclrtDestroyStream(seconds[r->id]));
    }
    close_ranks(ranks);
}

TEST(a_captured_collective_runs_at_each_replay_until_its_communicator_is_destroyed) {
    aclmdlRI graphs[N_RANKS];
    open_ranks(ranks);
    EACH_RANK (r, ranks) {
        inputs[r->id] = upload(r, &(float){1}, sizeof(float));
        expect_ok(aclmdlRICaptureBegin(r->stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
        expect_ok(sum_in_place(r, inputs[r->id], 1));
        expect_ok(aclmdlRICaptureEnd(r->stream, &graphs[r->id]));
    }
    EACH_RANK (r, ranks)
        for (int i = 0; i < 4; i++) /* each rank makes one of the calls without its graph */
            if (i == (int)r->id)
                expect_ok(sum_in_place(r, inputs[r->id], 1));
            else
                expect_ok(aclmdlRIExecuteAsync(graphs[r->id], r->stream));
    EACH_RANK (r, ranks) {
        float total;
        download(r, &total, inputs[r->id], sizeof total);
        require(total == 81);
        expect_ok(HcclCommDestroy(r->comm));
        r->comm = NULL;
        expect_ok(aclmdlRIExecuteAsync(graphs[r->id], r->stream));
        require(aclrtSynchronizeStream(r->stream) && error_says("after HcclCommDestroy"));
        expect_ok(aclmdlRIDestroy(graphs[r->id]));
    }
    close_ranks(ranks);
    require(!has_shared_memory());
}

TEST(queued_work_outlives_its_communicator) {
    open_ranks(ranks);
    EACH_RANK (r, ranks) {
        expect_ok(sum_in_place(r, inputs[r->id] = upload_samples(r, 9), 9));
        expect_ok(HcclCommDestroy(r->comm));
        r->comm = NULL;
    }
    EACH_RANK (r, ranks)
        require(holds(r, inputs[r->id], 9, N_RANKS, 0));
    close_ranks(ranks);
}

int main(void) {
    setenv("ISOTILE_NPU_COUNT", "3", 1);
    setenv("ISOTILE_NPU_CHECK", "strict", 1);
    aclInit(NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_reduce_sums_in_rank_order),
        cmocka_unit_test(reduce_writes_only_at_the_root),
        cmocka_unit_test(reduce_scatter_gives_each_rank_its_block_of_the_sum),
        cmocka_unit_test(all_gather_lines_up_the_ranks),
        cmocka_unit_test(broadcast_copies_the_root),
        cmocka_unit_test(all_to_all_transposes_the_blocks),
        cmocka_unit_test(all_to_all_v_moves_uneven_and_empty_pieces),
        cmocka_unit_test(the_output_may_overlap_the_input_anywhere),
        cmocka_unit_test(a_message_is_relayed_by_send_and_recv),
        cmocka_unit_test(every_type_has_every_reduction),
        cmocka_unit_test(halves_round_at_each_step_and_nan_spreads),
        cmocka_unit_test(calls_on_two_streams_meet_in_the_order_they_were_made),
        cmocka_unit_test(
            a_captured_collective_runs_at_each_replay_until_its_communicator_is_destroyed),
        cmocka_unit_test(queued_work_outlives_its_communicator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
