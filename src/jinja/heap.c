#include "jinja/heap.h"

#include "jinja/run.h"

#include <stdlib.h>

enum {
    MIN_GARBAGE_BYTES = 1 << 20,
    MAX_CAPACITY = INT32_MAX
};

static size_t block_bytes(size_t capacity, bool holds_values) {
    return sizeof(struct block) + capacity * (holds_values ? sizeof(struct value) : 2);
}

struct block *jheap_alloc(struct run *run, size_t capacity, bool holds_values) {
    size_t n_bytes = block_bytes(capacity, holds_values);
    if (capacity > MAX_CAPACITY || run->heap_bytes + n_bytes > run->max_heap_bytes)
        jinja_fail(run, "the template needs more than its limit of %s of memory",
                   human_size(run->max_heap_bytes).text);
    jinja_spend(run, 1);
    struct block *block = malloc(n_bytes);
    if (!block)
        jinja_stop(run, error_no_memory(run->err));
    *block = (struct block){
        .older = run->newest, .capacity = (uint32_t)capacity, .holds_values = holds_values};
    run->newest = block;
    run->heap_bytes += n_bytes;
    return block;
}

struct epoch jheap_epoch(const struct run *run) {
    /* Waiting for growth in proportion to the heap keeps the cost per allocation constant. */
    size_t growth = max_size(run->heap_bytes / 2, MIN_GARBAGE_BYTES);
    return (struct epoch){run->newest, run->heap_bytes + growth};
}

static void reach(struct block *block, struct block **to_scan) {
    if (!block || block->is_reached)
        return;
    block->is_reached = true;
    block->next_to_scan = *to_scan;
    *to_scan = block;
}

/* Uses a work list, since a template can nest lists deeper than the C stack could follow. Returns
 * its steps. */
static uint64_t mark(struct run *run, const struct epoch *epoch) {
    struct block *to_scan = NULL;
    uint64_t n_steps = 0;
    reach(run->output.block, &to_scan);
    for (struct block *block = epoch->newest; block; block = block->older)
        reach(block, &to_scan);
    while (to_scan) {
        const struct block *block = to_scan;
        const struct value *values = (const struct value *)(const void *)block->data;
        to_scan = block->next_to_scan;
        n_steps += 1 + (block->holds_values ? block->used / 8 : 0);
        for (size_t i = 0; block->holds_values && i < block->used; i++)
            if (values[i].kind >= KIND_UNDEFINED)
                reach(values[i].block, &to_scan);
    }
    return n_steps;
}

static void sweep(struct run *run) {
    for (struct block **link = &run->newest; *link;) {
        struct block *block = *link;
        if (block->is_reached) {
            block->is_reached = false;
            link = &block->older;
        } else {
            *link = block->older;
            run->heap_bytes -= block_bytes(block->capacity, block->holds_values);
            free(block);
        }
    }
}

void jheap_collect(struct run *run, struct epoch *epoch) {
    if (run->heap_bytes < epoch->collect_at_bytes)
        return;
    uint64_t n_steps = mark(run, epoch);
    sweep(run);
    jinja_spend(run, n_steps); /* not before the marks are gone */
    epoch->collect_at_bytes = jheap_epoch(run).collect_at_bytes;
}

void jheap_free(struct run *run) {
    sweep(run); /* outside a collection, no block is marked as reached */
}
