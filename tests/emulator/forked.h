/* forked: runs a client of the emulator in a process of its own, since the emulator reads its
 * environment once. The test program itself must never call the emulator. */
#pragma once

#include "acl/acl.h"
#include "support/unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- In the client ---- */

static inline _Noreturn void client_fail(const char *file, int line, const char *text) {
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, text);
    _exit(1);
}

#define EXPECT(condition) ((condition) ? (void)0 : client_fail(__FILE__, __LINE__, #condition))
#define OK(call) EXPECT((call) == ACL_SUCCESS)
#define RECENT(words) EXPECT(strstr(aclGetRecentErrMsg(), words))

enum {
    KIB = 1 << 10,
    MIB = 1 << 20
};

static inline char *new_memory(size_t n_bytes) {
    void *address;
    OK(aclrtMallocAlign32(&address, n_bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return address;
}

static inline unsigned char *new_pinned(size_t n_bytes) {
    void *address;
    OK(aclrtMallocHost(&address, n_bytes));
    return address;
}

static inline aclrtStream new_stream(void) {
    aclrtStream stream;
    OK(aclrtCreateStream(&stream));
    return stream;
}

static inline aclrtEvent new_event(void) {
    aclrtEvent event;
    OK(aclrtCreateEvent(&event));
    return event;
}

static inline aclrtContext new_context(int32_t device) {
    aclrtContext context;
    OK(aclrtCreateContext(&context, device));
    return context;
}

static inline aclrtDrvMemHandle new_physical(size_t n_bytes) {
    aclrtPhysicalMemProp prop = {.location = {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
    aclrtDrvMemHandle handle;
    OK(aclrtMallocPhysical(&handle, n_bytes, &prop, 0));
    return handle;
}

static inline char *new_addresses(size_t n_bytes) {
    void *address;
    OK(aclrtReserveMemAddress(&address, n_bytes, 0, NULL, 1));
    return address;
}

static inline aclError fill_async(void *address, int value, size_t n_bytes, aclrtStream stream) {
    return aclrtMemsetAsync(address, n_bytes, value, n_bytes, stream);
}

static inline aclError copy_async(void *dst, const void *src, size_t n_bytes, aclrtStream stream) {
    return aclrtMemcpyAsync(dst, n_bytes, src, n_bytes, ACL_MEMCPY_DEVICE_TO_DEVICE, stream);
}

static inline aclError download(void *dst, const void *src, size_t n_bytes) {
    return aclrtMemcpy(dst, n_bytes, src, n_bytes, ACL_MEMCPY_DEVICE_TO_HOST);
}

static inline int byte_at(const void *address) {
    unsigned char byte;
    OK(download(&byte, address, 1));
    return byte;
}

/* Has `later` wait for what `earlier` has been given so far. */
static inline void order(aclrtStream earlier, aclrtStream later) {
    aclrtEvent event = new_event();
    OK(aclrtRecordEvent(event, earlier));
    OK(aclrtStreamWaitEvent(later, event));
    OK(aclrtDestroyEvent(event));
}

static inline void begin_capture(aclrtStream stream) {
    OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
}

static inline aclmdlRI end_capture(aclrtStream stream) {
    aclmdlRI graph;
    OK(aclmdlRICaptureEnd(stream, &graph));
    return graph;
}

/* ---- In the test ---- */

/* Runs the client with two devices of 8 GiB and the checker in `mode`, unless it sets other
 * variables before its first call. Requires it to succeed, and returns what it printed, which lasts
 * until the next call. Leaks are not looked for unless the client calls exit. */
static inline const char *run_client(void (*client)(const void *), const void *argument,
                                     const char *mode) {
    static char printed[1 << 16];
    FILE *file = tmpfile();
    require(file);
    fflush(NULL);
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        static const int caught_by_cmocka[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
        for (size_t i = 0; i < COUNT_OF(caught_by_cmocka); i++)
            signal(caught_by_cmocka[i], SIG_DFL);
        dup2(fileno(file), STDERR_FILENO);
        alarm(120);
        setenv("ISOTILE_NPU_COUNT", "2", 1);
        setenv("ISOTILE_NPU_MEMORY", "8G", 1);
        setenv("ISOTILE_NPU_CHECK", mode, 1);
        client(argument);
        syscall(SYS_exit_group, 0); /* in _exit, ThreadSanitizer sleeps for a second */
    }
    int status;
    require(waitpid(child, &status, 0) == child);
    require(fseek(file, 0, SEEK_SET) == 0);
    printed[fread(printed, 1, sizeof printed - 1, file)] = '\0';
    fclose(file);
    if (status != 0 || strstr(printed, "Sanitizer"))
        fail_msg("with the checker %s, the client ended with status %#x:\n%s", mode, status,
                 printed);
    return printed;
}

/* Defines a test whose body is a client. It runs in each mode of the checker, and may print
 * findings only if `may_print`. */
#define CLIENT_TEST(name, may_print)                                                               \
    static void name##_client(const void *mode);                                                   \
    TEST(name) {                                                                                   \
        static const char *const modes[] = {"off", "on", "strict"};                                \
        for (size_t i = 0; i < COUNT_OF(modes); i++) {                                             \
            const char *printed = run_client(name##_client, modes[i], modes[i]);                   \
            assert_string_equal((may_print) ? "" : printed, "");                                   \
        }                                                                                          \
    }                                                                                              \
    static void name##_client(const void *mode UNUSED)

#define CLEAN_TEST(name) CLIENT_TEST(name, false)
#define FAILING_TEST(name) CLIENT_TEST(name, true)
