#include "tile/sim/machine.h"

void sim_stop(struct machine *m, isotile_status status) {
    m->status = status;
    longjmp(*m->escape, 1);
}

void *sim_allocate(struct machine *m, size_t n_items, size_t item_bytes) {
    void *items = arena_array(&m->arena, max_size(1, n_items), item_bytes);
    if (!items)
        sim_stop(m, ISOTILE_ERR_MEMORY);
    return items;
}

void *sim_remember(struct machine *m, size_t n_items, size_t item_bytes) {
    sim_spend(m, m->lane->core, m->own->op, n_items * item_bytes / REMEMBERED_BYTES_PER_STEP);
    return sim_allocate(m, n_items, item_bytes);
}

static struct table_row *find_row(const struct table *table, uint64_t key) {
    size_t at = (size_t)(key * 0x9e3779b97f4a7c15U >> 32);
    for (;; at++) {
        struct table_row *row = &table->rows[at & (table->n_rows - 1)];
        if (!row->value || row->key == key)
            return row;
    }
}

void **table_slot(struct machine *m, struct table *table, uint64_t key) {
    if (2 * table->n_used >= table->n_rows) {
        struct table old = *table;
        table->n_rows = max_size(64, 4 * old.n_rows);
        table->rows = SIM_NEW(m, struct table_row, table->n_rows);
        for (size_t i = 0; i < old.n_rows; i++)
            if (old.rows[i].value)
                *find_row(table, old.rows[i].key) = old.rows[i];
    }
    struct table_row *row = find_row(table, key);
    table->n_used += !row->value;
    row->key = key;
    return &row->value;
}

static bool is_earlier(const struct appointment *a, const struct appointment *b) {
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void agenda_add(struct machine *m, struct agenda *agenda, double time, struct lane *lane) {
    const struct appointment added = {time, m->n_appointments++, lane};
    size_t at = agenda->count++;
    for (; at && is_earlier(&added, &agenda->items[(at - 1) / 2]); at = (at - 1) / 2)
        agenda->items[at] = agenda->items[(at - 1) / 2];
    agenda->items[at] = added;
}

struct lane *agenda_take(struct agenda *agenda) {
    struct appointment *items = agenda->items, last = items[--agenda->count];
    struct lane *lane = items[0].lane;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < agenda->count; at = child) {
        child += child + 1 < agenda->count && is_earlier(&items[child + 1], &items[child]);
        if (!is_earlier(&items[child], &last))
            break;
        items[at] = items[child];
    }
    items[at] = last;
    return lane;
}

void sim_schedule(struct machine *m, struct lane *lane, double time) {
    if (!lane->is_scheduled)
        agenda_add(m, &m->agenda, time, lane);
    lane->is_scheduled = true;
}
