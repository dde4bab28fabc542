#include "checker.h"

#include "contents.h"
#include "settings.h"

#include <stdio.h>

static const aclError refused = ACL_ERROR_RT_PARAM_INVALID;

struct phrase {
    char text[160];
};

/* Such as "aclnnAdd writes `out`". */
static struct phrase access_phrase(const char *call, bool is_captured, bool is_written,
                                   const char *name) {
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s%s %s `%s`", is_captured ? "the graph's " : "",
             call, is_written ? "writes" : "reads", name);
    return phrase;
}

static struct phrase operand_phrase(const struct task *task, const struct operand *operand) {
    return access_phrase(task->call, task->is_captured, operand->is_written, operand->name);
}

static struct phrase record_phrase(const struct record *record) {
    return access_phrase(record->call, record->is_replayed, record->is_written, record->name);
}

/* Such as "bytes 0 to 63 of allocation 1 (...)". */
struct location {
    char text[200];
};

static struct location location_of(const struct operand *operand) {
    struct location location;
    struct range hull = footprint_hull(&operand->footprint);
    uintptr_t start = (uintptr_t)operand->block->address;
    snprintf(location.text, sizeof location.text, "bytes %zu to %zu of %s", hull.start - start,
             hull.end - 1 - start, block_name(operand->block).text);
    return location;
}

/* ---- Where operands lie ---- */

static aclError refuse_address(const struct task *task, const struct operand *operand,
                               const char *call) {
    const char *freeing_call;
    const struct block *freed = space_find_freed(operand->address, &freeing_call);
    if (freed)
        return finding_error(refused, "use-after-free", call, "%s in %s, which %s has freed",
                             operand_phrase(task, operand).text, block_name(freed).text,
                             freeing_call);
    bool is_host = space_place(operand->address) != PLACE_DEVICE && operand->role != OPERAND_BYTES;
    return finding_error(
        refused, operand->role == OPERAND_WORKSPACE ? "workspace" : "bad-address", call,
        "%s at %p, which is %s", operand_phrase(task, operand).text, operand->address,
        is_host ? "not device memory; get that from aclrtMalloc" : "in no live allocation");
}

static aclError check_reach(const struct task *task, const struct operand *operand, int owner,
                            const char *call) {
    if (task->device == ON_HOST || owner == ON_HOST || device_reaches(task->device, owner))
        return ACL_SUCCESS;
    return finding_error(refused, "peer-access", call,
                         "%s on npu%d, but %s are on npu%d; call aclrtDeviceEnablePeerAccess(%d) "
                         "on npu%d first",
                         operand_phrase(task, operand).text, task->device,
                         location_of(operand).text, owner, owner, task->device);
}

static aclError check_mapped(const struct task *task, const struct operand *operand,
                             const char *call) {
    const struct block *block = operand->block;
    struct range rest = footprint_hull(&operand->footprint);
    for (size_t i = 0; i < block->n_mappings && rest.start < rest.end; i++) {
        const struct mapping *mapping = &block->mappings[i];
        if (mapping->range.start <= rest.start && rest.start < mapping->range.end) {
            ACL_TRY(check_reach(task, operand, mapping->device, call));
            rest.start = mapping->range.end;
        }
    }
    if (rest.start < rest.end)
        return finding_error(refused, "unmapped", call,
                             "%s at %s, but aclrtMapMem has mapped nothing at byte %zu, or "
                             "aclrtUnmapMem has undone that",
                             operand_phrase(task, operand).text, location_of(operand).text,
                             rest.start - (uintptr_t)block->address);
    return ACL_SUCCESS;
}

static aclError locate_operand(const struct task *task, struct operand *operand, const char *call) {
    if (operand->epoch != space_epoch()) {
        operand->block = space_find(operand->address);
        if (!operand->block ||
            (operand->block->kind == BLOCK_PINNED && operand->role != OPERAND_BYTES))
            return refuse_address(task, operand, call);
        if (footprint_hull(&operand->footprint).end > block_range(operand->block).end)
            return finding_error(refused,
                                 operand->role == OPERAND_WORKSPACE ? "workspace" : "out-of-range",
                                 call, "%s at %s, and so beyond its end",
                                 operand_phrase(task, operand).text, location_of(operand).text);
        operand->epoch = space_epoch();
    }
    const struct block *block = operand->block;
    if (block->kind == BLOCK_RESERVED)
        return check_mapped(task, operand, call);
    if (device_was_reset(block->origin))
        ACL_TRY(device_check_origin(block->origin, block_name(block).text, call));
    return check_reach(task, operand, block->origin.device, call);
}

aclError checker_locate(struct task *task, const char *call) {
    for (size_t i = 0; i < task->n_operands; i++)
        ACL_TRY(locate_operand(task, &task->operands[i], call));
    return ACL_SUCCESS;
}

/* ---- Order ---- */

static aclError check_order(const struct task *task, const struct operand *operand,
                            const struct stream *stream, bool *must_retry, const char *call) {
    struct stream *other;
    const struct record *record = history_find_conflict(
        &operand->block->history, stream, &operand->footprint, operand->is_written, &other);
    if (!record)
        return ACL_SUCCESS;
    bool is_forgiven = other->is_default || (stream && stream->is_default);
    ACL_TRY((is_forgiven ? npu_warning : npu_error)(
        refused, is_forgiven ? "null-stream" : "race", call,
        "%s on %s, at %s, and earlier %s there on %s; nothing orders the two, so %s first",
        operand_phrase(task, operand).text, stream ? stream->name : "the host",
        location_of(operand).text, record_phrase(record).text, other->name,
        stream ? "wait for an event of that stream" : "synchronise that stream"));
    stream_await(other, record->tick);
    *must_retry = true;
    return ACL_SUCCESS;
}

aclError checker_compare(const struct task *task, const char *stream_name, const struct task *other,
                         const char *other_stream_name, const char *call) {
    for (const struct operand *a = task->operands; a < task->operands + task->n_operands; a++)
        for (const struct operand *b = other->operands; b < other->operands + other->n_operands;
             b++)
            if ((a->is_written || b->is_written) &&
                footprint_overlaps(&a->footprint, &b->footprint))
                return finding_error(refused, "race", call,
                                     "%s on %s, at %s, and %s there on %s; nothing in the capture "
                                     "orders the two, so wait for an event of that stream first",
                                     operand_phrase(task, a).text, stream_name, location_of(a).text,
                                     operand_phrase(other, b).text, other_stream_name);
    return ACL_SUCCESS;
}

aclError checker_settle(struct block *block, struct range range, bool *must_retry,
                        const char *call) {
    struct footprint footprint;
    footprint_of_bytes(&footprint, block->address + (range.start - (uintptr_t)block->address),
                       range.end - range.start);
    struct stream *other;
    const struct record *record =
        history_find_conflict(&block->history, NULL, &footprint, true, &other);
    const struct stream_history *busy = history_find_busy(&block->history);
    *must_retry = record || busy;
    if (record) {
        ACL_TRY(npu_warning(refused, "free-pending", call,
                            "%s in %s on %s, and the host has not waited for that; synchronise "
                            "the stream first",
                            record_phrase(record).text, block_name(block).text, other->name));
        stream_await(other, record->tick);
    } else if (busy) {
        stream_await_unseen(busy->stream, busy->last_tick);
    }
    return ACL_SUCCESS;
}

/* ---- The NZ format ---- */

/* Whether the view itself, and not just a gap in it, touches a tagged byte. */
static bool touches_nz(const struct operand *operand) {
    struct range rest = footprint_hull(&operand->footprint), part;
    for (; ranges_first_within(&operand->block->nz, rest, &part); rest.start = part.end) {
        struct footprint tagged = {(int64_t)part.start * 8, (int64_t)part.end * 8,
                                   (int64_t)(part.end - part.start) * 8};
        if (footprint_overlaps(&operand->footprint, &tagged))
            return true;
    }
    return false;
}

static bool is_all_nz(const struct operand *operand) {
    return ranges_cover(&operand->block->nz, footprint_hull(&operand->footprint));
}

/* Checks what the task reads against the tags, and then tags what it writes. A copy takes the tag
 * of its source along. */
static aclError follow_nz(const struct task *task, const char *call) {
    const struct operand *end = task->operands + task->n_operands;
    bool copies_nz = false;
    for (const struct operand *operand = task->operands; operand < end; operand++) {
        if (operand->is_written || (!operand->is_labelled_nz && operand->block->nz.n == 0))
            continue;
        if (operand->role == OPERAND_BYTES)
            copies_nz = is_all_nz(operand);
        else if (operand->is_labelled_nz ? !is_all_nz(operand) : touches_nz(operand))
            return finding_error(
                refused, "nz-label", call,
                "%s %s the label ACL_FORMAT_FRACTAL_NZ, but "
                "aclnnTransMatmulWeight has %s %s",
                operand_phrase(task, operand).text, operand->is_labelled_nz ? "with" : "without",
                operand->is_labelled_nz ? "not converted" : "converted", location_of(operand).text);
    }
    for (const struct operand *operand = task->operands; operand < end; operand++) {
        if (!operand->is_written || operand->role == OPERAND_WORKSPACE)
            continue;
        if (operand->is_labelled_nz || copies_nz)
            ranges_add(&operand->block->nz, footprint_hull(&operand->footprint));
        else if (operand->block->nz.n > 0 && touches_nz(operand))
            ranges_remove(&operand->block->nz, footprint_hull(&operand->footprint));
    }
    return ACL_SUCCESS;
}

static void accept(const struct task *task, struct stream *stream) {
    for (size_t i = 0; i < task->n_operands; i++) {
        const struct operand *operand = &task->operands[i];
        contents_prepare(operand->block, footprint_hull(&operand->footprint),
                         operand->is_written && operand->role == OPERAND_BYTES);
        if (stream)
            history_add(&operand->block->history, stream, task, operand);
    }
}

aclError checker_admit(struct task *const *tasks, size_t n_tasks, struct stream *stream,
                       bool *must_retry, const char *call) {
    *must_retry = false;
    for (size_t i = 0; i < n_tasks; i++) {
        ACL_TRY(checker_locate(tasks[i], call));
        for (size_t k = 0; k < tasks[i]->n_operands; k++) {
            ACL_TRY(check_order(tasks[i], &tasks[i]->operands[k], stream, must_retry, call));
            if (*must_retry)
                return ACL_SUCCESS;
        }
    }
    if (settings_is_checking())
        for (size_t i = 0; i < n_tasks; i++)
            ACL_TRY(follow_nz(tasks[i], call));
    for (size_t i = 0; i < n_tasks; i++)
        accept(tasks[i], stream);
    return ACL_SUCCESS;
}
