/* ranks: what the tests of HCCL share. These helpers use no cmocka assertion, so that they work in
 * any thread or process: a broken expectation ends the process. */
#pragma once

#include "base/util.h"
#include "hccl/hccl.h"
#include "support/unit.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

enum {
    N_RANKS = 3,
    LONG_COUNT = 150001 /* floats that fill the shared buffers more than twice */
};

#define expect(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
#define expect_ok(call) expect((call) == 0)

static inline _Noreturn void give_up(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: expected %s; the latest error is: %s\n", file, line, condition,
            aclGetRecentErrMsg());
    _exit(1);
}

static inline bool error_says(const char *words) {
    return strstr(aclGetRecentErrMsg(), words) != NULL;
}

/* A rank on the device of its number. */
struct rank {
    uint32_t id;
    HcclComm comm;
    aclrtStream stream;
    void *buffers[8];
    size_t n_buffers;
};

static inline struct rank *enter(struct rank *rank) {
    expect_ok(aclrtSetDevice((int32_t)rank->id));
    return rank;
}

static inline void open_rank(struct rank *rank, uint32_t id, HcclComm comm) {
    *rank = (struct rank){id, comm};
    expect_ok(aclrtCreateStream(&enter(rank)->stream));
}

static inline void free_buffers(struct rank *rank) {
    for (enter(rank); rank->n_buffers;)
        expect_ok(aclrtFree(rank->buffers[--rank->n_buffers]));
}

static inline void close_rank(struct rank *rank) {
    free_buffers(rank);
    expect_ok(aclrtDestroyStream(rank->stream));
    if (rank->comm)
        expect_ok(HcclCommDestroy(rank->comm));
}

static inline void *upload(struct rank *rank, const void *data, size_t n_bytes) {
    void **buffer = &enter(rank)->buffers[rank->n_buffers++];
    expect_ok(aclrtMalloc(buffer, n_bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    expect_ok(aclrtMemcpy(*buffer, n_bytes, data, n_bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    return *buffer;
}

static inline void download(struct rank *rank, void *data, const void *buffer, size_t n_bytes) {
    expect_ok(aclrtSynchronizeStream(enter(rank)->stream));
    expect_ok(aclrtMemcpy(data, n_bytes, buffer, n_bytes, ACL_MEMCPY_DEVICE_TO_HOST));
}

/* Element `index` of a rank's input. Sums of these depend on their order. */
static inline float sample(uint32_t rank, size_t index) {
    return (float)(index % 8191 + 1) / (float)(3 + 4 * rank) + (float)(index >> 13);
}

static inline float sum_of_samples(size_t index) {
    return sample(0, index) + sample(1, index) + sample(2, index);
}

static inline float *upload_samples(struct rank *rank, size_t count) {
    float *values = malloc(count * sizeof *values);
    expect(values);
    for (size_t i = 0; i < count; i++)
        values[i] = sample(rank->id, i);
    float *buffer = upload(rank, values, count * sizeof *values);
    free(values);
    return buffer;
}

/* Whether a buffer holds a rank's samples from `first` on; or, for N_RANKS, their sums. */
static inline bool holds(struct rank *rank, const float *buffer, size_t count, uint32_t source,
                         size_t first) {
    float *values = malloc(count * sizeof *values + 1);
    expect(values);
    if (count)
        download(rank, values, buffer, count * sizeof *values);
    size_t i = 0;
    while (i < count &&
           values[i] == (source == N_RANKS ? sum_of_samples(first + i) : sample(source, first + i)))
        i++;
    free(values);
    return i == count;
}

static inline HcclResult sum_in_place(struct rank *rank, float *buffer, size_t count) {
    return HcclAllReduce(buffer, buffer, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM,
                         enter(rank)->comm, rank->stream);
}

/* Whether the rank's stream fails with a finding that has both sets of words. */
static inline bool fails_with(struct rank *rank, HcclResult expected, const char *a,
                              const char *b) {
    HcclResult result;
    return aclrtSynchronizeStream(enter(rank)->stream) != ACL_SUCCESS && error_says(a) &&
           error_says(b) && HcclGetCommAsyncError(rank->comm, &result) == HCCL_SUCCESS &&
           result == expected;
}

/* Whether this process has any of HCCL's shared memory open or mapped. */
static inline bool has_shared_memory(void) {
    bool is_found = false;
    char text[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    DIR *files = opendir("/proc/self/fd");
    expect(maps && files);
    while (fgets(text, sizeof text, maps))
        is_found |= strstr(text, "memfd:isotile-hccl") != NULL;
    for (struct dirent *file; (file = readdir(files));) {
        memset(text, 0, sizeof text);
        is_found |= readlinkat(dirfd(files), file->d_name, text, sizeof text - 1) > 0 &&
                    strstr(text, "memfd:isotile-hccl");
    }
    fclose(maps);
    closedir(files);
    return is_found;
}

/* ---- One thread that drives every rank ---- */

#define EACH_RANK(each, ranks)                                                                     \
    for (struct rank * (each) = (ranks); (each) < (ranks) + N_RANKS && enter(each); (each)++)

static inline void open_ranks(struct rank ranks[N_RANKS]) {
    HcclComm comms[N_RANKS];
    expect_ok(HcclCommInitAll(N_RANKS, (int32_t[]){0, 1, 2}, comms));
    for (uint32_t id = 0; id < N_RANKS; id++)
        open_rank(&ranks[id], id, comms[id]);
}

static inline void close_ranks(struct rank ranks[N_RANKS]) {
    for (uint32_t id = 0; id < N_RANKS; id++)
        close_rank(&ranks[id]);
}
