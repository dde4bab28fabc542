#include "pointer.h"

#include "space.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

/* MADV_POPULATE_READ and MADV_POPULATE_WRITE of Linux 5.14, which older headers lack. */
enum {
    POPULATE_READ = 22,
    POPULATE_WRITE = 23
};

enum {
    LEAST_PAGE_BYTES = 4096
};

static size_t page_bytes;
static bool can_populate;

static void *page_of(const void *address) {
    return (char *)address - (uintptr_t)address % page_bytes;
}

static void learn_system(void) {
    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    /* An emulator of the processor may accept any advice, and do nothing. */
    can_populate = madvise(page_of(&page_bytes), page_bytes, POPULATE_WRITE) == 0 &&
                   madvise(NULL, page_bytes, POPULATE_READ) != 0;
}

static bool is_usable(const void *address, size_t n_bytes, bool is_written) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, learn_system);
    size_t end;
    if ((uintptr_t)address < page_bytes || !checked_add((uintptr_t)address, n_bytes, &end))
        return false;
    void *first = page_of(address);
    size_t length = end - (uintptr_t)first;
    if (can_populate)
        return madvise(first, length, is_written ? POPULATE_WRITE : POPULATE_READ) == 0;
    return msync(first, length, MS_ASYNC) == 0 || errno != ENOMEM; /* sees only holes */
}

aclError npu_check_host(aclError code, const void *address, const char *name, const char *call) {
    if (space_place(address) == PLACE_DEVICE)
        return finding_error(code, "bad-argument", call,
                             "`%s` is the device address %p, but must point to host memory", name,
                             address);
    if (address && (uintptr_t)address < LEAST_PAGE_BYTES)
        return finding_error(code, "bad-argument", call,
                             "`%s` is %p, but must point to host memory", name, address);
    return ACL_SUCCESS;
}

aclError pointer_check(const void *address, size_t n_bytes, bool is_written, const char *name,
                       const char *call) {
    if (!address)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call, "`%s` is NULL", name);
    ACL_TRY(npu_check_host(ACL_ERROR_INVALID_PARAM, address, name, call));
    if (!is_usable(address, n_bytes, is_written))
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                             "`%s` is %p, where the host cannot %s %zu bytes", name, address,
                             is_written ? "write" : "read", n_bytes);
    return ACL_SUCCESS;
}

aclError npu_check_readable(const void *address, size_t n_bytes, const char *name,
                            const char *call) {
    return pointer_check(address, n_bytes, false, name, call);
}
