#include "emulator/forked.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

CLEAN_TEST(new_memory_reads_as_ff_around_what_was_written) {
    enum {
        N_BYTES = MIB + 32
    };
    static unsigned char expected[N_BYTES], actual[N_BYTES];
    OK(aclrtSetDevice(0));
    aclrtStream stream = new_stream();
    uint64_t seed = 1;
    for (size_t round = 0; round < 8; round++) {
        char *x = new_memory(N_BYTES);
        EXPECT((uintptr_t)x % 512 == 0);
        memset(expected, 0xff, N_BYTES);
        for (int value = 0; value < 4; value++) {
            size_t start = random_below(&seed, N_BYTES);
            size_t n_bytes = random_below(&seed, N_BYTES - start) >> 4 * value;
            memset(expected + start, value, n_bytes);
            OK(fill_async(x + start, value, n_bytes, stream));
        }
        OK(aclrtSynchronizeStream(stream));
        OK(download(actual, x, N_BYTES));
        EXPECT(memcmp(actual, expected, N_BYTES) == 0);
        OK(aclrtFree(x));
    }
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

CLEAN_TEST(clearing_gigabytes_touches_nothing) {
    const size_t n_bytes = (size_t)4 << 30;
    OK(aclrtSetDevice(0));
    char *x = new_memory(n_bytes);
    long before = peak_kib();
    OK(aclrtMemset(x, n_bytes, 0, n_bytes - 1));
    EXPECT(byte_at(x) == 0 && byte_at(x + n_bytes / 2) == 0 && byte_at(x + n_bytes - 1) == 0xff);
    EXPECT(peak_kib() - before < 64 * KIB);
}

CLEAN_TEST(host_cannot_read_device_memory) {
    int ends[2];
    OK(aclrtSetDevice(0));
    EXPECT(pipe(ends) == 0);
    char *x = new_memory(KIB);
    OK(aclrtMemset(x, KIB, 1, KIB));
    EXPECT(write(ends[1], x, 1) == -1 && errno == EFAULT);
}

FAILING_TEST(running_out_of_memory_is_survivable) {
    setenv("ISOTILE_NPU_MEMORY", "4M", 1);
    size_t free_bytes, total_bytes;
    void *y;
    OK(aclrtSetDevice(0));
    char *x = new_memory(3 * MIB);
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &free_bytes, &total_bytes));
    EXPECT(free_bytes == MIB && total_bytes == 4 * MIB);
    EXPECT(aclrtMalloc(&y, MIB, ACL_MEM_MALLOC_HUGE_FIRST) == 207001 && !y);
    RECENT("ISOTILE_NPU_MEMORY");
    EXPECT(aclrtMalloc(&y, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST) == 207001);
    EXPECT(aclrtMallocHost(&y, SIZE_MAX) == 207001);
    EXPECT(aclrtReserveMemAddress(&y, SIZE_MAX, 0, NULL, 0) == 207001);
    OK(aclrtFree(x));
    new_memory(4 * MIB);
    OK(aclrtSetDevice(1));
    new_memory(4 * MIB);
}

CLEAN_TEST(addresses_are_used_again_around_live_memory) {
    OK(aclrtSetDevice(0));
    char *kept = new_memory(KIB);
    OK(aclrtMemset(kept, KIB, 5, KIB));
    for (size_t i = 0; i < 160; i++) {
        char *x = new_memory((size_t)4 << 30);
        EXPECT(byte_at(x) == 0xff);
        OK(aclrtFree(x));
    }
    EXPECT(byte_at(kept) == 5);
}

CLEAN_TEST(physical_memory_keeps_its_contents_between_mappings) {
    size_t free_bytes, total_bytes;
    OK(aclrtSetDevice(0));
    char *x = new_addresses(16 * MIB);
    aclrtDrvMemHandle first = new_physical(2 * MIB), second = new_physical(4 * MIB);
    OK(aclrtMapMem(x, 2 * MIB, 0, first, 0));
    OK(aclrtMapMem(x + 2 * MIB, 4 * MIB, 0, second, 0));
    OK(aclrtMemset(x + 2 * MIB - 8, 16, 3, 16));
    OK(aclrtUnmapMem(x + 2 * MIB));
    OK(aclrtMapMem(x + 8 * MIB, 4 * MIB, 0, second, 0));
    OK(aclrtFreePhysical(second));
    EXPECT(byte_at(x + 8 * MIB + 7) == 3 && byte_at(x + 8 * MIB + 8) == 0xff);
    EXPECT(byte_at(x + 11 * MIB) == 0xff && byte_at(x + 2 * MIB - 1) == 3);
    OK(aclrtUnmapMem(x + 8 * MIB));
    OK(aclrtUnmapMem(x));
    OK(aclrtFreePhysical(first));
    OK(aclrtReleaseMemAddress(x));
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &free_bytes, &total_bytes));
    EXPECT(free_bytes == total_bytes);
    OK(aclFinalize());
}

FAILING_TEST(mappings_must_fit) {
    OK(aclrtSetDevice(0));
    char *x = new_addresses(4 * MIB);
    aclrtDrvMemHandle small = new_physical(2 * MIB), large = new_physical(4 * MIB);
    EXPECT(aclrtMapMem(x + KIB, 2 * MIB, 0, small, 0));
    EXPECT(aclrtMapMem(x, 4 * MIB, 0, small, 0));
    EXPECT(aclrtMapMem(x + 2 * MIB, 4 * MIB, 0, large, 0));
    EXPECT(aclrtMapMem(new_memory(2 * MIB), 2 * MIB, 0, small, 0));
    OK(aclrtMapMem(x + 2 * MIB, 2 * MIB, 0, small, 0));
    EXPECT(aclrtMapMem(x, 4 * MIB, 0, large, 0));
    EXPECT(aclrtMapMem(x, 2 * MIB, 0, small, 0));
    EXPECT(aclrtUnmapMem(x));
    EXPECT(aclrtReleaseMemAddress(x));
}

FAILING_TEST(bad_pointers_are_errors) {
    OK(aclrtSetDevice(0));
    char *x = new_memory(MIB);
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    char *page = mmap(NULL, 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(mprotect(page, page_bytes, PROT_READ) == 0);
    unsigned char *freed = new_pinned(KIB);
    OK(aclrtFreeHost(freed));
    OK(aclrtMemcpy(x, MIB, page, page_bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    EXPECT(aclrtMemcpy(x, MIB, page, page_bytes + 1, ACL_MEMCPY_HOST_TO_DEVICE));
    EXPECT(aclrtMemcpy(x, MIB, NULL, 1, ACL_MEMCPY_HOST_TO_DEVICE));
    EXPECT(aclrtMemcpy(x, MIB, x, 1, (aclrtMemcpyKind)77));
    EXPECT(aclrtMemset(x, SIZE_MAX, 0, SIZE_MAX));
    EXPECT(download(page, x, 1));
    EXPECT(download(freed, x, 1));
    EXPECT(download(NULL, x, 1));
    EXPECT(aclrtMalloc(NULL, KIB, ACL_MEM_MALLOC_HUGE_FIRST));
    EXPECT(aclrtMalloc((void **)x, KIB, ACL_MEM_MALLOC_HUGE_FIRST));
    EXPECT(aclrtFree(NULL));
    EXPECT(aclrtFree(page));
    OK(aclrtMemcpy(NULL, 0, NULL, 0, ACL_MEMCPY_HOST_TO_DEVICE));
}

struct upload {
    pthread_t thread;
    aclrtContext context;
    char *dst;
    unsigned char value;
};

static void *upload_rows(void *argument) {
    const struct upload *upload = argument;
    unsigned char row[1000];
    memset(row, upload->value, sizeof row);
    for (size_t i = 0; i < 100; i++) {
        OK(aclrtSetCurrentContext(upload->context));
        OK(aclrtMemcpy(upload->dst + 4 * i * sizeof row, sizeof row, row, sizeof row,
                       ACL_MEMCPY_HOST_TO_DEVICE));
    }
    return NULL;
}

CLEAN_TEST(threads_upload_into_one_allocation) {
    aclrtContext context = new_context(1);
    aclrtStream stream = new_stream();
    char *x = new_memory(MIB);
    unsigned char *pinned = new_pinned(MIB);
    struct upload uploads[4];
    for (size_t i = 0; i < COUNT_OF(uploads); i++) {
        uploads[i] = (struct upload){.context = context, x + 1000 * i, (unsigned char)i};
        EXPECT(pthread_create(&uploads[i].thread, NULL, upload_rows, &uploads[i]) == 0);
    }
    for (size_t i = 0; i < COUNT_OF(uploads); i++)
        pthread_join(uploads[i].thread, NULL);
    OK(aclrtMemcpyAsync(pinned, MIB, x, MIB, ACL_MEMCPY_DEVICE_TO_HOST, stream));
    OK(aclrtSynchronizeStream(stream));
    for (size_t i = 0; i < MIB; i++)
        EXPECT(pinned[i] == (i < 400000 ? i / 1000 % 4 : 0xff));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_memory_reads_as_ff_around_what_was_written),
        cmocka_unit_test(clearing_gigabytes_touches_nothing),
        cmocka_unit_test(host_cannot_read_device_memory),
        cmocka_unit_test(running_out_of_memory_is_survivable),
        cmocka_unit_test(addresses_are_used_again_around_live_memory),
        cmocka_unit_test(physical_memory_keeps_its_contents_between_mappings),
        cmocka_unit_test(mappings_must_fit),
        cmocka_unit_test(bad_pointers_are_errors),
        cmocka_unit_test(threads_upload_into_one_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
