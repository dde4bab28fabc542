/* A block's threads, as coroutines on the calling thread.
 *
 * A lane runs until it needs another, and a warp until it needs another, so they drift as far apart
 * as the barriers allow. The order of lanes, warps and blocks changes from block to block, so a
 * missing barrier shows as wrong bits. */
#include "backends/cuda/kernels/simt.h"
#include "cuda/harness/harness.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    STACK_BYTES = (64 << 10) + 320, /* not all in the same cache sets */
    SAVED_REGISTERS = 6
};

enum state {
    READY,
    AT_WARP,
    AT_BLOCK,
    POLLING,
    DONE,
    N_STATES
};

static struct {
    const struct grid *grid;
    unsigned x, y, thread, order;
    char *shared, *stacks;
    void *scheduler, *contexts[MOST_THREADS];
    uint8_t states[MOST_THREADS];
    warp_fn *operations[MOST_THREADS];
    struct lane_operands operands[MOST_THREADS];
    bool has_progressed;
} block;

/* Saves the registers that a call must keep and the stack pointer, and goes on with others. It does
 * not return, which the processor would predict wrongly. */
void switch_context(void **saved, void *next);
__asm__(".text\n"
        ".hidden switch_context\n"
        "switch_context:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "pop %rax; jmp *%rax");

static void pause_as(enum state state) {
    block.states[block.thread] = (uint8_t)state;
    switch_context(&block.contexts[block.thread], block.scheduler);
}

static void live(void) {
    for (;;) {
        block.grid->kernel(&block.grid->arguments);
        pause_as(DONE);
    }
}

static void make_threads(void) {
    block.stacks = mmap(NULL, (size_t)MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    RULE(block.stacks != MAP_FAILED, "there is no memory for the threads' stacks");
    for (size_t i = 0; i < MOST_THREADS; i++) {
        void (**top)(void) = (void (**)(void))(block.stacks + (i + 1) * STACK_BYTES);
        top[-2] = live;
        block.contexts[i] = top - 2 - SAVED_REGISTERS;
    }
}

static unsigned in_order(unsigned i, unsigned n, unsigned bit) {
    return block.order >> bit & 1 ? n - 1 - i : i;
}

/* Returns the state in which it cannot go on by itself. */
static enum state run_warp(unsigned first) {
    for (;;) {
        unsigned counts[N_STATES] = {0};
        for (unsigned i = 0; i < WARP; i++) {
            unsigned thread = block.thread = first + in_order(i, WARP, 0);
            block.has_progressed |= block.states[thread] == READY;
            if (block.states[thread] == READY || block.states[thread] == POLLING)
                switch_context(&block.scheduler, block.contexts[thread]);
            counts[block.states[thread]]++;
        }
        if (counts[POLLING])
            return POLLING;
        enum state state = block.states[first];
        RULE(counts[state] == WARP,
             "%s: the lanes of a warp wait for different things, or some have left",
             block.grid->name);
        if (state != AT_WARP)
            return state;
        for (unsigned i = 0; i < WARP; i++)
            RULE(block.operations[first + i] == block.operations[first],
                 "%s: the lanes of a warp are in different instructions", block.grid->name);
        block.operations[first](&block.operands[first]);
        memset(&block.states[first], READY, WARP);
    }
}

static void run_block(void) {
    unsigned n_warps = block.grid->n_threads / WARP, counts[N_STATES];
    memset(block.shared, 0xff, block.grid->shared_bytes);
    memset(block.states, READY, block.grid->n_threads);
    do {
        memset(counts, 0, sizeof counts);
        block.has_progressed = false;
        for (unsigned i = 0; i < n_warps; i++)
            counts[run_warp(in_order(i, n_warps, 1) * WARP)]++;
        RULE(!counts[POLLING] || block.has_progressed,
             "%s: threads wait for an mbarrier whose phase never ends", block.grid->name);
        RULE(!counts[AT_BLOCK] || !counts[DONE],
             "%s: some threads have left while others wait at a barrier", block.grid->name);
        if (counts[AT_BLOCK] == n_warps)
            memset(block.states, READY, block.grid->n_threads);
    } while (counts[DONE] < n_warps);
    finish_copies();
}

void run_grid(const struct grid *grid) {
    static uint32_t seed = 1;
    if (!block.stacks)
        make_threads();
    block.grid = grid;
    RULE(posix_memalign((void **)&block.shared, 16, grid->shared_bytes) == 0, "there is no memory");
    bool is_backwards = seed >> 20 & 1;
    for (size_t i = 0, n = (size_t)grid->x * grid->y; i < n; i++) {
        seed = seed * 1664525 + 1013904223;
        block.order = seed >> 24;
        block.x = (unsigned)((is_backwards ? n - 1 - i : i) % grid->x);
        block.y = (unsigned)((is_backwards ? n - 1 - i : i) / grid->x);
        run_block();
    }
    free(block.shared);
}

/* ---- For the other intrinsics ---- */

struct lane_operands *own_operands(void) {
    return &block.operands[block.thread];
}

void join_warp(warp_fn *operation) {
    block.operations[block.thread] = operation;
    pause_as(AT_WARP);
}

void poll_again(void) {
    pause_as(POLLING);
}

void note_progress(void) {
    block.has_progressed = true;
}

bool is_shared_memory(const void *first, size_t n_bytes) {
    size_t offset = (uintptr_t)first - (uintptr_t)block.shared;
    return offset <= block.grid->shared_bytes && n_bytes <= block.grid->shared_bytes - offset;
}

const char *running_kernel(void) {
    return block.grid->name;
}

/* ---- Intrinsics ---- */

unsigned thread_index(void) {
    return block.thread;
}

unsigned thread_count(void) {
    return block.grid->n_threads;
}

unsigned block_x(void) {
    return block.x;
}

unsigned block_y(void) {
    return block.y;
}

unsigned grid_x(void) {
    return block.grid->x;
}

void *shared_memory(void) {
    return block.shared;
}

void sync_block(void) {
    pause_as(AT_BLOCK);
}

static void do_nothing(struct lane_operands lanes[WARP] UNUSED) {
}

void sync_warp(void) {
    join_warp(do_nothing);
}

static void exchange_words(struct lane_operands lanes[WARP]) {
    for (unsigned i = 0; i < WARP; i++)
        lanes[i].sums[0] = lanes[lanes[i].b[0]].a[0];
}

uint32_t shuffle(uint32_t word, unsigned from) {
    RULE(from < WARP, "%s: there is no lane %u", block.grid->name, from);
    struct lane_operands *own = own_operands();
    own->a[0] = word;
    own->b[0] = from;
    join_warp(exchange_words);
    return own->sums[0];
}

unsigned leading_zeros(uint32_t word) {
    return word ? (unsigned)__builtin_clz(word) : 32;
}

uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t both = (uint64_t)high << 32 | low;
    uint32_t picked = 0;
    for (unsigned i = 0; i < 4; i++)
        picked |= (uint32_t)(both >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}
