#include "hccl/exchange.h"

#include "base/fpenv.h"
#include "hccl/elements.h"
#include "runtime/services.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct transfer {
    const struct exchange *exchange;
    const struct collective_info *info;
    const struct element_type *type;
    struct party party;
    const char *send;
    char *recv;
    size_t slice_count; /* elements of a piece in one round */
};

static size_t count_in_round(const struct transfer *t, struct piece piece, uint64_t done) {
    return piece.count > done ? min_size(piece.count - done, t->slice_count) : 0;
}

static char *slice_for(const struct transfer *t, uint32_t sender, uint32_t receiver) {
    size_t index = t->info->is_personal ? receiver : 0;
    return t->party.seats[sender].data + index * t->slice_count * t->type->size_bytes;
}

static void put_slices(const struct transfer *t, uint64_t done) {
    size_t size = t->type->size_bytes;
    for (uint32_t to = 0; to < t->party.size; to++) {
        struct piece piece = t->exchange->sent[to];
        size_t count = count_in_round(t, piece, done);
        if (count == 0)
            continue;
        memcpy(slice_for(t, t->party.own, to), t->send + (piece.offset + done) * size,
               count * size);
        if (!t->info->is_personal)
            break;
    }
}

static void take_slices(const struct transfer *t, uint64_t done) {
    size_t size = t->type->size_bytes;
    for (uint32_t from = 0; from < t->party.size; from++) {
        struct piece piece = t->exchange->received[from];
        size_t count = count_in_round(t, piece, done);
        if (count == 0)
            continue;
        char *target = t->recv + (piece.offset + done) * size;
        const char *slice = slice_for(t, from, t->party.own);
        if (t->info->reduces && from > 0)
            t->type->reduce(t->exchange->signature.op, target, slice, count);
        else
            memcpy(target, slice, count * size);
    }
}

/* Every rank compares all calls in the same order, and so finds the same fault. */
static bool calls_agree(struct board *board, const struct party *party, uint64_t *longest) {
    const struct seat *seats = party->seats;
    for (uint32_t i = 1; i < party->size; i++) {
        const char *difference = signature_difference(seats[0].signature, seats[i].signature);
        if (difference) {
            board_fail(board, HCCL_E_PARA, "the %s differs: rank %u calls %s, but rank %u calls %s",
                       difference, party->ranks[0], signature_describe(seats[0].signature).text,
                       party->ranks[i], signature_describe(seats[i].signature).text);
            return false;
        }
    }
    *longest = seats[0].signature.count;
    if (seats[0].signature.kind != COLLECTIVE_ALL_TO_ALL_V)
        return true;
    for (uint32_t from = 0; from < party->size; from++)
        for (uint32_t to = 0; to < party->size; to++) {
            uint64_t sent = seats[from].send_counts[to], expected = seats[to].recv_counts[from];
            if (sent != expected) {
                board_fail(board, HCCL_E_PARA,
                           "the count differs: HcclAlltoAllV of rank %u sends %" PRIu64
                           " elements to rank %u, whose HcclAlltoAllV expects %" PRIu64,
                           from, sent, to, expected);
                return false;
            }
            *longest = max_size(*longest, sent);
        }
    return true;
}

static bool run_rounds(struct board *board, const struct transfer *t) {
    struct seat *own = &t->party.seats[t->party.own];
    for (uint32_t i = 0; i < t->party.size; i++) {
        own->send_counts[i] = t->exchange->sent[i].count;
        own->recv_counts[i] = t->exchange->received[i].count;
    }
    uint64_t done = 0, longest = 0;
    do {
        put_slices(t, done);
        if (!board_meet(board, &t->party) || (!done && !calls_agree(board, &t->party, &longest)))
            return false;
        take_slices(t, done);
        if (!board_meet(board, &t->party))
            return false;
        done += t->slice_count;
    } while (done < longest);
    return true;
}

/* Whether a round might overwrite what a later one sends. The usual forms in place do not: there, a
 * piece received starts exactly where one sent does. */
static bool overwrites_input(const struct transfer *t) {
    size_t size = t->type->size_bytes;
    for (uint32_t i = 0; i < t->party.size; i++)
        for (uint32_t j = 0; j < t->party.size; j++) {
            struct piece sent = t->exchange->sent[i], received = t->exchange->received[j];
            uintptr_t source = (uintptr_t)t->send + sent.offset * size;
            uintptr_t target = (uintptr_t)t->recv + received.offset * size;
            if (received.count && source < target && target < source + sent.count * size)
                return true;
        }
    return false;
}

/* Moves the pieces to be sent into one new allocation. */
static char *set_input_aside(const struct transfer *t, struct piece *sent) {
    size_t size = t->type->size_bytes, total = 0;
    for (uint32_t i = 0; i < t->party.size; i++)
        total = (t->info->is_personal ? total : 0) + sent[i].count;
    total = max_size(total, t->exchange->signature.count);
    char *copy = malloc(max_size(total * size, 1));
    for (size_t i = 0, offset = 0; copy && i < t->party.size; i++) {
        if (sent[i].count)
            memcpy(copy + offset * size, t->send + sent[i].offset * size, sent[i].count * size);
        sent[i].offset = offset;
        offset += t->info->is_personal ? sent[i].count : 0;
    }
    return copy;
}

int exchange_run(struct board *board, const struct exchange *exchange) {
    const struct collective_info *info = &collectives[exchange->signature.kind];
    if (board_result(board) != HCCL_SUCCESS)
        return board_report(board, info->name);
    struct exchange plan = *exchange;
    struct transfer t = {
        .exchange = &plan,
        .info = info,
        .type = &element_types[plan.signature.type],
        .party = board_sit(board, plan.signature),
        .send = npu_host_address(plan.send),
        .recv = npu_host_address(plan.recv),
    };
    t.slice_count = SEAT_BYTES / t.type->size_bytes / (info->is_personal ? t.party.size : 1);
    char *copy = NULL;
    if (overwrites_input(&t)) {
        t.send = copy = set_input_aside(&t, plan.sent);
        if (!copy)
            return npu_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", info->name,
                             "no host memory for a copy of the input, which the output overlaps");
    }
    fpenv callers = fpenv_enter();
    bool is_done = run_rounds(board, &t);
    fpenv_leave(callers);
    free(copy);
    return is_done ? ACL_SUCCESS : board_report(board, info->name);
}
