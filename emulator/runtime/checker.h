/* checker: the rules about the memory that work touches. `call` is the entry point that a finding
 * fails, which for a replay is not the task's own. */
#pragma once

#include "space.h"

/* Finds the block of each operand, which must be live, hold all of it and be within the reach of
 * the task's device. */
aclError checker_locate(struct task *task, const char *call);

/* Locates tasks that are about to run one after another on `stream`, or on the host for NULL, and
 * checks them against earlier work. If they pass, it notes their accesses and readies their memory,
 * and the caller must then run them, on a stream as a single task.
 *
 * Where the NULL stream is involved in a conflict, it waits for the earlier work and sets
 * `must_retry` instead. It has then dropped the lock, so the caller starts again. */
aclError checker_admit(struct task *const *tasks, size_t n_tasks, struct stream *stream,
                       bool *must_retry, const char *call);

/* Fails if two located tasks, which nothing orders, conflict. */
aclError checker_compare(const struct task *task, const char *stream_name, const struct task *other,
                         const char *other_stream_name, const char *call);

/* Before a part of a block goes away: warns of work on it that the client has not waited for, and
 * waits for any work on the block. If it had to, it sets `must_retry` as above. */
aclError checker_settle(struct block *block, struct range range, bool *must_retry,
                        const char *call);
