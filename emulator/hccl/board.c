#include "hccl/board.h"

#include "base/clock.h"
#include "runtime/services.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAME_PREFIX "isotile-hccl-"

/* What an HcclRootInfo holds. The name tells the file from a later one with the same number. */
struct address {
    char name[64];
    int process, file;
};

struct member {
    atomic_bool is_taken, holds_lock, has_left;
    int32_t device;
    struct {
        _Atomic uint64_t kind, type, op, root, count;
    } latest; /* a signature; only for messages, so it may be read while it changes */
};

struct failure {
    HcclResult result;
    char text[512];
};

struct board_memory {
    _Atomic uint32_t n_ranks, n_joined;
    _Atomic uint32_t first_to_fail; /* one more than an index of `failures` */
    _Atomic uint32_t n_failures;
    struct failure failures[BOARD_MAX_RANKS];
    struct member members[BOARD_MAX_RANKS];
    struct seat seats[]; /* [n_ranks], then [sender][receiver][2]; pages cost only once used */
};

static size_t memory_bytes(size_t n_ranks) {
    return sizeof(struct board_memory) + (n_ranks + 2 * n_ranks * n_ranks) * sizeof(struct seat);
}

/* ---- Failure ---- */

void board_fail(struct board *board, HcclResult result, const char *format, ...) {
    struct board_memory *memory = board->memory;
    uint32_t index = memory->n_failures++, none = 0;
    if (index >= BOARD_MAX_RANKS)
        return;
    struct failure *failure = &memory->failures[index];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    va_end(arguments);
    failure->result = result;
    atomic_compare_exchange_strong(&memory->first_to_fail, &none, index + 1);
}

HcclResult board_result(const struct board *board) {
    uint32_t first = board->memory->first_to_fail;
    return first ? board->memory->failures[first - 1].result : HCCL_SUCCESS;
}

int board_report(const struct board *board, const char *call) {
    uint32_t first = board->memory->first_to_fail;
    const struct failure *failure = &board->memory->failures[first ? first - 1 : 0];
    return npu_error(ACL_ERROR_RT_AICORE_EXCEPTION,
                     failure->result == HCCL_E_TIMEOUT ? "rank-absent" : "rank-mismatch", call,
                     "on rank %u of %u: %s", board->rank, board->n_ranks, failure->text);
}

/* ---- Joining and leaving ---- */

HcclResult board_create(HcclRootInfo *info, const char *call) {
    struct address address = {.process = getpid()};
    snprintf(address.name, sizeof address.name, NAME_PREFIX "%d-%.9f", address.process,
             clock_seconds());
    address.file = memfd_create(address.name, MFD_CLOEXEC);
    if (address.file < 0 || ftruncate(address.file, (off_t)memory_bytes(BOARD_MAX_RANKS)) != 0) {
        npu_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "system", call, "cannot make shared memory: %s",
                  strerror(errno));
        if (address.file >= 0)
            close(address.file);
        return HCCL_E_SYSCALL;
    }
    memset(info, 0, sizeof *info);
    memcpy(info, &address, sizeof address);
    return HCCL_SUCCESS;
}

struct door {
    struct address address;
    char path[48];
};

/* Whether the root info still leads to a board. */
static bool find_door(const HcclRootInfo *info, struct door *door) {
    struct address *address = &door->address;
    memcpy(address, info, sizeof *address);
    address->name[sizeof address->name - 1] = '\0';
    snprintf(door->path, sizeof door->path, "/proc/%d/fd/%d", address->process, address->file);
    char target[128] = "";
    return strncmp(address->name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0 &&
           readlink(door->path, target, sizeof target - 1) > 0 && strstr(target, address->name);
}

/* Held from finding a door until using it, because a file's number is reused once it is closed. */
static pthread_mutex_t door_mutex = PTHREAD_MUTEX_INITIALIZER;

void board_close_door(const HcclRootInfo *info) {
    struct door door;
    pthread_mutex_lock(&door_mutex);
    if (find_door(info, &door) && door.address.process == getpid())
        close(door.address.file);
    pthread_mutex_unlock(&door_mutex);
}

/* A rank locks one byte of the file, which the kernel unlocks when its process ends. */
static struct flock life_lock(uint32_t rank) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

static void unmap(struct board *board) {
    munmap(board->memory, memory_bytes(board->n_ranks));
    close(board->file);
}

static HcclResult take_rank(struct board *board, int32_t device, const char *call) {
    struct board_memory *memory = board->memory;
    struct member *member = &memory->members[board->rank];
    uint32_t agreed = 0;
    if (atomic_compare_exchange_strong(&memory->n_ranks, &agreed, board->n_ranks))
        agreed = board->n_ranks;
    if (memory->n_joined == agreed) {
        npu_error(ACL_ERROR_INVALID_PARAM, "rank-mismatch", call,
                  "all %u ranks have joined with this root info; get a new one", agreed);
        return HCCL_E_PARA;
    }
    if (agreed != board->n_ranks) {
        board_fail(board, HCCL_E_PARA, "rank %u calls %s for %u ranks, but another for %u",
                   board->rank, call, board->n_ranks, agreed);
    } else if (atomic_exchange(&member->is_taken, true)) {
        board_fail(board, HCCL_E_PARA, "two callers of %s both claim rank %u", call, board->rank);
    } else {
        struct flock lock = life_lock(board->rank);
        member->device = device;
        member->holds_lock = fcntl(board->file, F_OFD_SETLK, &lock) == 0;
        memory->n_joined++;
        return HCCL_SUCCESS;
    }
    board_report(board, call);
    return HCCL_E_PARA;
}

HcclResult board_join(struct board *board, const HcclRootInfo *info, uint32_t rank,
                      uint32_t n_ranks, int32_t device, const char *call) {
    struct door door;
    pthread_mutex_lock(&door_mutex);
    bool is_found = find_door(info, &door);
    int file = is_found ? open(door.path, O_RDWR | O_CLOEXEC) : -1;
    pthread_mutex_unlock(&door_mutex);
    if (!is_found) {
        npu_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                  "the root info is not from HcclGetRootInfo in a live process of this user, or "
                  "has been used already");
        return HCCL_E_PARA;
    }
    void *memory =
        file < 0 ? MAP_FAILED
                 : mmap(NULL, memory_bytes(n_ranks), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) {
        npu_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "system", call, "cannot map %s: %s", door.path,
                  strerror(errno));
        if (file >= 0)
            close(file);
        return HCCL_E_SYSCALL;
    }
    *board = (struct board){memory, file, rank, n_ranks};
    HcclResult result = take_rank(board, device, call);
    if (result != HCCL_SUCCESS)
        unmap(board);
    return result;
}

void board_leave(struct board *board) {
    board->memory->members[board->rank].has_left = true;
    unmap(board);
}

int32_t board_device(const struct board *board, uint32_t rank) {
    return board->memory->members[rank].device;
}

/* ---- Meeting ---- */

struct party board_sit(struct board *board, struct signature signature) {
    uint32_t n = board->n_ranks;
    struct party party = {board->memory->seats, n, board->rank};
    if (collectives[signature.kind].is_pair) {
        party.size = 2;
        party.own = signature.kind == COLLECTIVE_RECV;
        party.ranks[party.own] = board->rank;
        party.ranks[!party.own] = signature.root;
        party.seats += n + 2 * (party.ranks[0] * n + party.ranks[1]);
    } else {
        for (uint32_t rank = 0; rank < n; rank++)
            party.ranks[rank] = rank;
    }
    party.seats[party.own].signature = signature;
    struct member *member = &board->memory->members[board->rank];
    member->latest.kind = signature.kind;
    member->latest.type = signature.type;
    member->latest.op = signature.op;
    member->latest.root = signature.root;
    member->latest.count = signature.count;
    return party;
}

/* Why a rank will not come, or NULL while it still may. */
static const char *why_absent(const struct board *board, uint32_t rank, bool is_overdue) {
    const struct member *member = &board->memory->members[rank];
    struct flock lock = life_lock(rank);
    bool is_unlocked =
        member->holds_lock && fcntl(board->file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
    return member->has_left ? "has destroyed its communicator"
           : is_unlocked    ? "was in a process that has ended"
           : is_overdue     ? "has not come within ISOTILE_NPU_TIMEOUT"
                            : NULL;
}

static void fail_absent(struct board *board, const struct party *party, uint32_t rank,
                        const char *why, double waited_seconds) {
    const struct member *member = &board->memory->members[rank];
    struct signature_text latest = signature_describe(
        (struct signature){member->latest.kind, member->latest.type, member->latest.op,
                           (uint32_t)member->latest.root, member->latest.count});
    board_fail(board, HCCL_E_TIMEOUT,
               "rank %u has waited %.1f s in %s for rank %u, which %s; its latest call is %s",
               board->rank, waited_seconds,
               signature_describe(party->seats[party->own].signature).text, rank, why,
               member->is_taken ? latest.text : "none");
}

bool board_meet(struct board *board, const struct party *party) {
    static const struct timespec patience = {.tv_nsec = 20 * 1000 * 1000};
    _Atomic uint32_t *own = &party->seats[party->own].n_meetings;
    uint32_t behind = (*own)++; /* the others are at this count, or up to two past it */
    syscall(SYS_futex, own, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    double start = clock_seconds();
    for (uint32_t i = 0; i < party->size; i++) {
        _Atomic uint32_t *theirs = &party->seats[i].n_meetings;
        while (*theirs == behind) {
            syscall(SYS_futex, theirs, FUTEX_WAIT, behind, &patience, NULL, 0);
            if (*theirs != behind)
                break;
            /* A rank may come and then leave or fail, so its count is read after the reasons. */
            double waited = clock_seconds() - start;
            bool has_failed = board_result(board) != HCCL_SUCCESS;
            const char *why =
                why_absent(board, party->ranks[i], waited > npu_settings()->timeout_seconds);
            if ((has_failed || why) && *theirs == behind) {
                if (!has_failed)
                    fail_absent(board, party, party->ranks[i], why, waited);
                return false;
            }
        }
    }
    return true;
}
