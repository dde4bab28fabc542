/* Each byte has a history: its last write, and for each lane the last access of each other kind
 * since then. Bytes with the same history share it. A page has one cell at first, and is divided
 * only as finely as the edges of its accesses need. */
#include "tile/sim/machine.h"

enum {
    PAGE_BITS = 12,
    PAGE_BYTES = 1 << PAGE_BITS
};

/* The newest first. It never changes. */
struct history {
    struct history *older;
    size_t n_holders;
    const struct lane *lane;
    struct access {
        const struct sim_op *own; /* NULL: none */
        uint32_t count;
    } last, before; /* which the last instruction itself may race with */
    enum access_kind kind;
};

struct page {
    unsigned cell_bits;
    struct history **cells;
};

struct toucher {
    struct machine *m;
    struct memory_name memory;
    enum access_kind kind;
};

static struct history *hold(struct history *history, size_t n) {
    if (history)
        history->n_holders += n;
    return history;
}

static void release(struct machine *m, struct history *history, size_t n) {
    while (history && (history->n_holders -= n) == 0) {
        struct history *older = history->older;
        history->older = m->free_histories;
        m->free_histories = history;
        history = older;
        n = 1;
    }
}

static struct history *put_before(struct machine *m, struct history access, struct history *older) {
    struct history *fresh = m->free_histories ? m->free_histories : SIM_NEW(m, struct history, 1);
    m->free_histories = fresh->older;
    *fresh = access;
    fresh->older = hold(older, 1);
    fresh->n_holders = 0;
    return fresh;
}

static struct history *without(struct machine *m, struct history *history, struct history *gone) {
    if (!gone)
        return history;
    return history == gone ? gone->older
                           : put_before(m, *history, without(m, history->older, gone));
}

static void say_access(const struct toucher *t, uint64_t address) {
    static const char *const verbs[] = {"reads", "writes", "reads", "updates"};
    struct machine *m = t->m;
    say_work(m, m->lane, m->own);
    buf_printf(&m->text, " %s ", verbs[t->kind]);
    if (t->memory.owner)
        buf_printf(&m->text, "byte %zu of %s", (size_t)address,
                   t->memory.space == TILE_GM ? "the workspace"
                                              : tile_space_names[t->memory.space]);
    else
        say_address(m, address);
}

_Noreturn static void report_race(const struct toucher *t, uint64_t address,
                                  const struct history *other, const struct sim_op *others_op) {
    static const char *const nouns[] = {"read", "write", "atomic read", "atomic update"};
    struct machine *m = t->m;
    const struct core *own = m->lane->core, *others = other->lane->core;
    say_access(t, address);
    buf_printf(&m->text, ", and nothing orders that with the %s by ", nouns[other->kind]);
    say_work(m, other->lane, others_op);
    buf_puts(&m->text, own->share != others->share ? "; only atomics order different programs"
                       : other->lane == m->lane    ? "; one pipe needs a barrier for that"
                                                   : "; two pipes need a flag for that");
    sim_fault(m, SIM_RACE, m->own->op, others_op->op);
}

static bool conflict(enum access_kind a, enum access_kind b) {
    return a == WRITES || b == WRITES || (a == READS && b == UPDATES_ATOMICALLY) ||
           (b == READS && a == UPDATES_ATOMICALLY);
}

static struct history *next_history(const struct toucher *t, uint64_t address,
                                    struct history *old) {
    struct machine *m = t->m;
    const struct lane *lane = m->lane;
    struct history *superseded = NULL;
    struct history access = {NULL, 0, lane, {m->own, lane->count}, .kind = t->kind};
    bool is_written = false;
    for (struct history *h = old; h; h = h->older) {
        struct access other = h->lane == lane && h->last.count == lane->count ? h->before : h->last;
        if (conflict(h->kind, t->kind) && other.own && !is_behind(m, lane, h->lane, other.count))
            report_race(t, address, h, other.own);
        if (h->lane == lane && h->kind == t->kind) {
            superseded = h;
            access.before = other;
        }
        is_written |= h->kind == WRITES;
    }
    if (t->kind == READS && !is_written && t->memory.owner && !m->reads_padding) {
        say_access(t, address);
        buf_puts(&m->text, ", which nothing has written yet; a write or its flag is missing");
        sim_fault(m, SIM_UNWRITTEN_READ, m->own->op, NULL);
    }
    return put_before(m, access, t->kind == WRITES ? NULL : without(m, old, superseded));
}

static void divide(struct machine *m, struct page *page, unsigned cell_bits) {
    size_t n_parts = (size_t)1 << (page->cell_bits - cell_bits), n_cells = PAGE_BYTES >> cell_bits;
    struct history **cells = sim_remember(m, n_cells, sizeof(struct history *));
    for (size_t i = 0; page->cells && i < n_cells; i++)
        cells[i] = hold(page->cells[i / n_parts], i % n_parts != 0);
    *page = (struct page){cell_bits, cells};
}

static void touch_page(const struct toucher *t, uint64_t address, size_t n_bytes) {
    struct machine *m = t->m;
    const struct core *owner = t->memory.owner;
    uint64_t number = owner
                          ? ((owner->group->index * GROUP_CORES + owner->kind) * TILE_SPACE_COUNT +
                             t->memory.space)
                          : 0;
    void **slot = table_slot(m, &m->pages, number << (64 - PAGE_BITS) | address >> PAGE_BITS);
    struct page *page = *slot = *slot ? *slot : SIM_NEW(m, struct page, 1);
    size_t first = address % PAGE_BYTES;
    unsigned cell_bits = (unsigned)__builtin_ctzll(first | n_bytes | PAGE_BYTES);
    page->cell_bits = page->cells ? page->cell_bits : PAGE_BITS;
    if (!page->cells || cell_bits < page->cell_bits)
        divide(m, page, cell_bits);
    size_t end = (first + n_bytes) >> page->cell_bits;
    for (size_t cell = first >> page->cell_bits, start; (start = cell) < end;) {
        struct history *old = page->cells[cell];
        struct history *fresh = next_history(t, address - first + (cell << page->cell_bits), old);
        for (; cell < end && page->cells[cell] == old; cell++)
            page->cells[cell] = fresh;
        hold(fresh, cell - start);
        release(m, old, cell - start);
    }
}

void sim_touch(struct machine *m, struct memory_name memory, uint64_t address, size_t n_bytes,
               enum access_kind kind) {
    const struct toucher t = {m, memory, kind};
    for (size_t length; n_bytes; address += length, n_bytes -= length) {
        length = min_size(n_bytes, PAGE_BYTES - address % PAGE_BYTES);
        touch_page(&t, address, length);
    }
}
