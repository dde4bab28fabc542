/* Device memory and pinned memory, and the copies between them. Device memory ends at a guard page,
 * and is out of reach except while a stream runs. */
#include "cuda/harness/harness.h"

#include <stdlib.h>
#include <sys/mman.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(first, n_bytes) (void)(first)
#define ASAN_UNPOISON_MEMORY_REGION(first, n_bytes) (void)(first)
#endif

enum {
    PAGE = 4096,
    ALIGNMENT = 256
};

struct allocation {
    struct allocation *next;
    char *first;
    size_t n_bytes;
};

static struct allocation *on_device, *pinned;
static size_t used_bytes;

static bool holds(const struct allocation *list, const void *first, size_t n_bytes) {
    for (; list; list = list->next) {
        size_t offset = (uintptr_t)first - (uintptr_t)list->first;
        if (offset <= list->n_bytes && n_bytes <= list->n_bytes - offset)
            return true;
    }
    return false;
}

static void add(struct allocation **list, char *first, size_t n_bytes) {
    struct allocation *allocation = malloc(sizeof *allocation);
    RULE(allocation && first, "there is no memory");
    *allocation = (struct allocation){*list, first, n_bytes};
    *list = allocation;
}

static struct allocation take_out(struct allocation **list, const void *first) {
    while (*list && (*list)->first != first)
        list = &(*list)->next;
    RULE(*list, "memory is freed that was not allocated");
    struct allocation found = **list;
    free(*list);
    *list = found.next;
    return found;
}

static char *first_page(const struct allocation *allocation) {
    return allocation->first - (uintptr_t)allocation->first % PAGE;
}

bool is_device_memory(const void *first, size_t n_bytes) {
    return holds(on_device, first, n_bytes);
}

void expose_device_memory(bool is_exposed) {
    for (const struct allocation *a = on_device; a; a = a->next)
        mprotect(first_page(a), round_up(a->n_bytes, PAGE),
                 is_exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

/* After a lost rank, a stream that will never finish is left behind on purpose. */
void require_all_memory_freed(void) {
    RULE((!on_device && !pinned) || getenv("OMPI_COMM_WORLD_SIZE"), "memory outlives its context");
}

static size_t total_bytes(void) {
    return (size_t)harness_setting("HARNESS_MEMORY", 2048) << 20;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    ENTER;
    *total = total_bytes();
    *free = *total - used_bytes;
    return harness_fault;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    ENTER;
    RULE(bytesize > 0, "cuMemAlloc refuses a size of 0");
    if (harness_fault || bytesize > total_bytes() - used_bytes)
        return harness_fault ? harness_fault : CUDA_ERROR_OUT_OF_MEMORY;
    size_t n_mapped = round_up(bytesize, PAGE), n_aligned = round_up(bytesize, ALIGNMENT);
    char *pages = mmap(NULL, n_mapped + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    RULE(pages != MAP_FAILED, "there is no memory");
    add(&on_device, pages + n_mapped - n_aligned, bytesize);
    ASAN_POISON_MEMORY_REGION(pages, n_mapped - n_aligned);
    ASAN_POISON_MEMORY_REGION(on_device->first + bytesize, n_aligned - bytesize);
    used_bytes += bytesize;
    harness_count(COUNT_ALLOCATIONS, 1);
    *dptr = (uintptr_t)on_device->first;
    return CUDA_SUCCESS;
}

/* It waits for nothing, so work that still needs the memory crashes. */
CUresult cuMemFree(CUdeviceptr dptr) {
    ENTER;
    struct allocation freed = take_out(&on_device, pointer_to(dptr));
    size_t n_mapped = round_up(freed.n_bytes, PAGE);
    ASAN_UNPOISON_MEMORY_REGION(first_page(&freed), PAGE);
    ASAN_UNPOISON_MEMORY_REGION(first_page(&freed) + n_mapped - PAGE, PAGE);
    munmap(first_page(&freed), n_mapped + PAGE);
    used_bytes -= freed.n_bytes;
    return harness_fault;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags UNUSED) {
    ENTER;
    add(&pinned, *pp = malloc(bytesize), bytesize);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p) {
    ENTER;
    free(take_out(&pinned, p).first);
    return harness_fault;
}

/* ---- Copies ---- */

struct copy {
    char *to;
    const void *from;
    size_t n_bytes;
    void *staged;
};

static bool run_copy(void *argument) {
    const struct copy *copy = argument;
    memcpy(copy->to, copy->from, copy->n_bytes);
    free(copy->staged);
    return true;
}

/* Whole pages are dropped, so that a large cache costs only what is used of it. */
static bool run_zeroing(void *argument) {
    const struct copy *copy = argument;
    size_t head = min_size(copy->n_bytes, -(uintptr_t)copy->to % PAGE),
           tail = (copy->n_bytes - head) % PAGE;
    memset(copy->to, 0, head);
    madvise(copy->to + head, copy->n_bytes - head - tail, MADV_DONTNEED);
    memset(copy->to + copy->n_bytes - tail, 0, tail);
    return true;
}

static char *device_bytes(CUdeviceptr address, size_t n_bytes) {
    RULE(is_device_memory(pointer_to(address), n_bytes),
         "%zu bytes are not within one allocation on the device", n_bytes);
    return pointer_to(address);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    ENTER;
    RULE(uc == 0, "only zeros can be set here");
    return stream_push(hStream, run_zeroing, &(struct copy){device_bytes(dstDevice, N), NULL, N},
                       sizeof(struct copy));
}

/* Pinned memory is read when the stream gets there, and pageable memory at once. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    ENTER;
    struct copy copy = {device_bytes(dstDevice, ByteCount), srcHost, ByteCount};
    if (!holds(pinned, srcHost, ByteCount) && !harness_fault) {
        RULE(copy.from = copy.staged = malloc(ByteCount), "there is no memory");
        memcpy(copy.staged, srcHost, ByteCount);
    }
    harness_count(COUNT_UPLOADS, 1);
    return stream_push(hStream, run_copy, &copy, sizeof copy);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    ENTER;
    RULE(holds(pinned, dstHost, ByteCount), "a copy to pageable memory would make the host wait");
    harness_count(COUNT_DOWNLOADED_BYTES, ByteCount);
    return stream_push(hStream, run_copy,
                       &(struct copy){dstHost, device_bytes(srcDevice, ByteCount), ByteCount},
                       sizeof(struct copy));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    ENTER;
    struct copy copy = {device_bytes(dstDevice, ByteCount), device_bytes(srcDevice, ByteCount),
                        ByteCount};
    return stream_push(hStream, run_copy, &copy, sizeof copy);
}
