/* Stands between a program and all its sources of memory, and fails the call that a test names.
 * It takes the place of the C library's functions, so it also serves Jansson, PCRE2, libmicrohttpd
 * and the C library itself. The test steers it through the file that FAULT_PLAN names. */
#include "base/arena.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* The C library's function, which ours hides. */
#define NEXT(name)                                                                                 \
    static __typeof__(name) *_Atomic next;                                                         \
    if (!next)                                                                                     \
    next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

enum {
    SPOILED_BYTES = 4096,
    N_FRAMES = 64,
    N_PLACES = 1 << 22
};

/* tests/support/starving.py has the same. */
struct plan {
    _Atomic int64_t target;      /* which call fails, from 1; 0 for none */
    _Atomic int64_t seeks_place; /* or the first from there on that comes through a new place */
    _Atomic int64_t goes_on_failing;
    _Atomic int64_t n_calls, first_failed, n_blocks, mapped_bytes;
    void *frames[N_FRAMES]; /* of the first call that failed */
    bool has_failed_at[N_PLACES];
};

static struct plan idle, *plan = &idle;

__attribute__((constructor)) static void open_plan(void) {
    backtrace(idle.frames, N_FRAMES);      /* the first one loads a library */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* clearing huge pages would be most of a trial */
    const char *path = getenv("FAULT_PLAN");
    int fd = path ? open(path, O_RDWR) : -1;
    if (fd < 0)
        return;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

/* A place is a call in the code. It is new until a failure has returned through it. */
static bool has_new_place(void *const *frames) {
    bool has_new = false;
    for (size_t i = 0; i < N_FRAMES && frames[i]; i++) {
        uintptr_t address = (uintptr_t)frames[i];
        if (address > UINT32_MAX) /* in a library, which may lie at any page */
            address %= (uintptr_t)getpagesize();
        has_new |= !plan->has_failed_at[address % N_PLACES];
        plan->has_failed_at[address % N_PLACES] = true;
    }
    return has_new;
}

static bool begins_failing(void) {
    int64_t number = ++plan->n_calls;
    if (plan->seeks_place ? number < plan->target : number != plan->target)
        return false;
    void *frames[N_FRAMES] = {0};
    backtrace(frames, N_FRAMES);
    if (!has_new_place(frames) && plan->seeks_place)
        return false;
    plan->first_failed = number;
    memcpy(plan->frames, frames, sizeof frames);
    return true;
}

static bool fails(void) {
    if (!plan->target || !(plan->first_failed ? plan->goes_on_failing : begins_failing()))
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    plan->n_blocks += block != NULL;
    return block;
}

/* ---- The heap ---- */

EXPORTED void *malloc(size_t n_bytes) {
    NEXT(malloc);
    return fails() ? NULL : counted(next(n_bytes));
}

EXPORTED void *calloc(size_t n_items, size_t item_bytes) {
    NEXT(calloc);
    return fails() ? NULL : counted(next(n_items, item_bytes));
}

EXPORTED void *realloc(void *block, size_t n_bytes) {
    NEXT(realloc);
    if (!block)
        return malloc(n_bytes);
    plan->n_blocks -= n_bytes == 0;
    return n_bytes && fails() ? NULL : next(block, n_bytes);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t n_bytes) {
    NEXT(aligned_alloc);
    return fails() ? NULL : counted(next(alignment, n_bytes));
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t n_bytes) {
    NEXT(posix_memalign);
    int error = fails() ? ENOMEM : next(block, alignment, n_bytes);
    plan->n_blocks += error == 0;
    return error;
}

EXPORTED void free(void *block) {
    NEXT(free);
    plan->n_blocks -= block != NULL;
    if (block) /* so that a use after this shows */
        memset(block, 0xa5, min_size(malloc_usable_size(block), SPOILED_BYTES));
    next(block);
}

/* ---- Mappings and threads ---- */

static int64_t whole_pages(size_t n_bytes) {
    return (int64_t)round_up(n_bytes, (size_t)getpagesize());
}

/* The headers rename this one to mmap64, so the libraries that call plain mmap need the next. */
EXPORTED void *mmap(void *at, size_t n_bytes, int rights, int flags, int fd, off_t offset) {
    NEXT(mmap64);
    void *memory = fails() ? MAP_FAILED : next(at, n_bytes, rights, flags, fd, offset);
    if (memory != MAP_FAILED && !(flags & MAP_FIXED))
        plan->mapped_bytes += whole_pages(n_bytes);
    return memory;
}

EXPORTED __typeof__(mmap) plain_mmap __asm__("mmap");
void *plain_mmap(void *at, size_t n_bytes, int rights, int flags, int fd, off_t offset) {
    return mmap(at, n_bytes, rights, flags, fd, offset);
}

EXPORTED int munmap(void *memory, size_t n_bytes) {
    NEXT(munmap);
    plan->mapped_bytes -= whole_pages(n_bytes);
    return next(memory, n_bytes);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*run)(void *), void *argument) {
    NEXT(pthread_create);
    return fails() ? EAGAIN : next(thread, attributes, run, argument);
}

/* ---- Arenas ----
 *
 * Any piece of an arena may be the one that needs a new block, so the linker sends
 * them all here. */

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(arena_alloc) __real_arena_alloc, __wrap_arena_alloc;
__typeof__(arena_array) __real_arena_array, __wrap_arena_array;
__typeof__(arena_copy) __real_arena_copy, __wrap_arena_copy;

void *__wrap_arena_alloc(struct arena *arena, size_t n_bytes) {
    return fails() ? NULL : __real_arena_alloc(arena, n_bytes);
}

void *__wrap_arena_array(struct arena *arena, size_t n_items, size_t item_bytes) {
    return fails() ? NULL : __real_arena_array(arena, n_items, item_bytes);
}

char *__wrap_arena_copy(struct arena *arena, const void *bytes, size_t n_bytes) {
    return fails() ? NULL : __real_arena_copy(arena, bytes, n_bytes);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
