/* The intrinsics that touch memory. An asynchronous copy spoils its target at once and fills it
 * only when it is waited for, so a stage that is read too early or refilled too early shows. */
#include "backends/cuda/kernels/simt.h"
#include "cuda/harness/harness.h"

enum {
    MOST_COPIES = 128,
    MOST_BARRIERS = 8,
    MOST_TRANSACTION_BYTES = (1 << 20) - 1
};

struct copies {
    struct copy {
        void *to;
        const void *from;
        unsigned n_bytes, group;
    } items[MOST_COPIES];
    unsigned count, n_groups;
};

struct barrier {
    const uint64_t *address;
    unsigned n_arrivals, n_pending, phase;
    long n_bytes; /* announced, and not yet there */
    struct copies copies;
};

static struct copies of_threads[MOST_THREADS];
static struct barrier barriers[MOST_BARRIERS];
static unsigned n_barriers, n_open_copies;

static void begin_copy(struct copies *copies, void *to, const void *from, unsigned n_bytes) {
    RULE(((uintptr_t)to | (uintptr_t)from | n_bytes) % 16 == 0,
         "%s: an asynchronous copy is not aligned to 16 bytes", running_kernel());
    RULE(is_shared_memory(to, n_bytes), "%s: a copy goes past the shared memory", running_kernel());
    RULE(copies->count < MOST_COPIES, "%s: too many copies are open", running_kernel());
    copies->items[copies->count++] =
        (struct copy){memset(to, 0xff, n_bytes), from, n_bytes, copies->n_groups};
    n_open_copies++;
}

/* Those before a group. Returns their bytes. */
static long land_copies(struct copies *copies, unsigned end_group) {
    unsigned n = 0;
    long n_bytes = 0;
    for (; n < copies->count && copies->items[n].group < end_group;
         n_bytes += copies->items[n++].n_bytes)
        memcpy(copies->items[n].to, copies->items[n].from, copies->items[n].n_bytes);
    copies->count -= n;
    n_open_copies -= n;
    memmove(copies->items, copies->items + n, copies->count * sizeof *copies->items);
    return n_bytes;
}

void finish_copies(void) {
    RULE(n_open_copies == 0, "%s: a block has ended before its copies", running_kernel());
    n_barriers = 0;
}

void copy_async(void *shared, const void *global) {
    begin_copy(&of_threads[thread_index()], shared, global, 16);
}

void copy_commit(void) {
    of_threads[thread_index()].n_groups++;
}

void copy_wait(unsigned n_open) {
    struct copies *own = &of_threads[thread_index()];
    RULE(n_open <= 2, "%s: ptx.cuh cannot leave %u groups open", running_kernel(), n_open);
    land_copies(own, own->n_groups - (unsigned)min_size(n_open, own->n_groups));
}

bool has_tma(void) {
    static long capability;
    capability = capability ? capability : harness_setting("HARNESS_SM", 90);
    return capability >= 90;
}

void barrier_init(uint64_t *barrier, unsigned n_arrivals) {
    RULE(has_tma() && is_shared_memory(barrier, sizeof *barrier) && n_barriers < MOST_BARRIERS,
         "%s: an mbarrier cannot be made there", running_kernel());
    *barrier = n_barriers;
    struct barrier *made = &barriers[n_barriers++];
    made->address = barrier;
    made->n_arrivals = made->n_pending = n_arrivals;
    made->phase = 0;
    made->n_bytes = 0;
}

static struct barrier *find_barrier(const uint64_t *address) {
    RULE(*address < n_barriers && barriers[*address].address == address,
         "%s: an mbarrier is not initialised, or was overwritten", running_kernel());
    return &barriers[*address];
}

void barrier_arrive(uint64_t *address, unsigned n_bytes) {
    struct barrier *barrier = find_barrier(address);
    RULE(barrier->n_pending > 0,
         "%s: a thread arrives at an mbarrier before any has seen its last phase end",
         running_kernel());
    barrier->n_pending--;
    barrier->n_bytes += n_bytes;
    RULE(barrier->n_bytes <= MOST_TRANSACTION_BYTES, "%s: an mbarrier cannot count so many bytes",
         running_kernel());
    note_progress();
}

void fence_before_bulk(void) {
    RULE(has_tma(), "%s: this chip has no asynchronous proxy", running_kernel());
}

void copy_bulk(void *shared, const void *global, unsigned n_bytes, uint64_t *barrier) {
    begin_copy(&find_barrier(barrier)->copies, shared, global, n_bytes);
}

/* As on a chip, only the parity counts. */
void barrier_wait(uint64_t *address, unsigned phase) {
    struct barrier *barrier = find_barrier(address);
    for (; barrier->phase % 2 == phase % 2; poll_again()) {
        if (barrier->n_pending > 0 || (barrier->n_bytes -= land_copies(&barrier->copies, 1)) != 0)
            continue;
        barrier->phase++;
        barrier->n_pending = barrier->n_arrivals;
        break;
    }
    note_progress();
}

uint32_t atomic_add(uint32_t *total, uint32_t n) {
    return (*total += n) - n;
}

void atomic_add_u64(uint64_t *total, uint64_t n) {
    *total += n;
}

void prefetch(const void *global) {
    (void)*(const volatile char *)global;
}
