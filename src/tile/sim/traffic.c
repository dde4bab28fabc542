/* The copies that are under way share the bandwidth of GM and of L2 equally, and none is faster
 * than its pipe. All copies of one kind have one rate, so a single count of bytes served measures
 * them.
 *
 * L2 is modelled by blocks: a copy hits if one from the same address came before it, and less than
 * L2's size has missed since. */
#include "tile/sim/machine.h"

#include <math.h>

enum {
    BLOCK_RECORD_BYTES = 32 /* more than its number, to pay for its row of the table too */
};

void traffic_count(struct machine *m, uint64_t address, size_t n_bytes) {
    void **slot = table_slot(m, &m->cached, address);
    bool hits = m->request->is_rehearsal ||
                (*slot && m->cached_bytes - *(double *)*slot < (double)m->chip->l2_bytes);
    *slot = *slot ? *slot : sim_remember(m, 1, BLOCK_RECORD_BYTES);
    *(double *)*slot = m->cached_bytes;
    m->cached_bytes += hits ? 0 : (double)n_bytes;
    m->lane->bytes[hits ? HITS : MISSES] += (double)n_bytes;
}

bool traffic_begin(struct machine *m, struct lane *lane) {
    size_t kind = lane->bytes[MISSES] > 0 ? MISSES : HITS;
    double n_bytes = lane->bytes[kind];
    if (n_bytes == 0)
        return false;
    *(kind == MISSES ? &m->record->gm_bytes : &m->record->l2_bytes) += n_bytes;
    agenda_add(m, &m->copies[kind], m->served_bytes[kind] + n_bytes, lane);
    lane->bytes[kind] = 0;
    lane->is_scheduled = true;
    return true;
}

/* What misses passes through L2 as well. */
static void find_rates(const struct machine *m, double rates[TRAFFIC_KINDS]) {
    double n_misses = (double)m->copies[MISSES].count, n_hits = (double)m->copies[HITS].count;
    double most = m->chip->gm_bytes_per_cycle;
    rates[MISSES] = fmin(most, fmin(m->chip_rates[MISSES] / fmax(1, n_misses),
                                    m->chip_rates[HITS] / fmax(1, n_misses + n_hits)));
    rates[HITS] = fmin(most, (m->chip_rates[HITS] - n_misses * rates[MISSES]) / fmax(1, n_hits));
}

struct lane *traffic_next_event(struct machine *m) {
    struct agenda *next = m->agenda.count ? &m->agenda : NULL;
    double time = next ? next->items[0].time : INFINITY, rates[TRAFFIC_KINDS];
    if (time > m->now) {
        find_rates(m, rates);
        for (size_t kind = 0; kind < TRAFFIC_KINDS; kind++) {
            struct agenda *copies = &m->copies[kind];
            double end =
                copies->count
                    ? m->now + fmax(0, copies->items[0].time - m->served_bytes[kind]) / rates[kind]
                    : INFINITY;
            next = end < time ? copies : next;
            time = fmin(end, time);
        }
        if (!next)
            return NULL;
        for (size_t kind = 0; kind < TRAFFIC_KINDS; kind++)
            m->served_bytes[kind] += rates[kind] * (time - m->now);
        m->now = time;
    }
    struct lane *lane = agenda_take(next);
    lane->is_scheduled = false;
    return lane;
}
