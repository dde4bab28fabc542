/* system: what the operating system grants this process: cores, memory and threads. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <signal.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

/* The physical cores in the affinity mask, or the cgroup's CPU quota if that is less. */
size_t system_core_count(void);

/* Those of them that fall to one of so many processes, which may be bound to parts of
 * the machine. */
size_t system_core_share(size_t n_processes);

/* What can still be allocated and used without swapping or passing a cgroup or process limit. */
uint64_t system_available_memory(void);

/* The tightest limits of the cgroups (v1 or v2) that `membership`, a file in the form of
 * /proc/self/cgroup, names under `root`. UINT64_MAX stands for no limit. */
struct cgroup_limits {
    uint64_t n_cores;
    uint64_t free_bytes;
};
struct cgroup_limits system_cgroup_limits(const char *membership, const char *root);

/* Zeroed memory that costs nothing until touched, on huge pages where possible. NULL on failure. */
void *system_map_pages(size_t n_bytes);
void system_unmap_pages(void *pages, size_t n_bytes);

/* Hands freed heap memory back to the system. */
void system_trim_heap(void);

/* Lets the process open as many files as it may. */
void system_raise_file_limit(void);

/* A positive number that no other running thread has. */
int system_thread_id(void);

/* Names the calling thread, in at most 15 bytes, for profilers and traces. */
void system_name_thread(const char *name);

/* Has the calling thread give way to the others where they compete for a core. */
void system_lower_thread_priority(void);

/* Waits on a condition made here, until a time of clock_seconds. Returns false once that is past.
 */
void system_init_condition(pthread_cond_t *condition);
bool system_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double time);

/* Waits for one of these signals, which are blocked, and takes it. Returns whether one came. */
bool system_take_signal(const sigset_t *signals, double seconds);

/* The stack to ask for, where a new thread would get less than on Linux. Otherwise zero. */
size_t system_stack_bytes(void);

/* Starts a thread with signals blocked, which leaves them to the host program's threads. */
isotile_status system_start_thread(pthread_t *thread, void *(*main)(void *), void *argument,
                                   isotile_error *err);
