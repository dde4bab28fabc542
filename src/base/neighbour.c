#include "base/neighbour.h"

#include "base/platform.h"

#include <poll.h>
#include <unistd.h>

#if defined(PLATFORM_LINUX)
#include <sys/syscall.h>

struct process_id neighbour_own_id(void) {
    struct stat space;
    return (struct process_id){stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0,
                               (uint64_t)getpid()};
}

int neighbour_open(struct process_id process) {
    if (process.space == 0 || process.space != neighbour_own_id().space)
        return -1;
    return (int)syscall(SYS_pidfd_open, (pid_t)process.number, 0);
}
#else
struct process_id neighbour_own_id(void) {
    return (struct process_id){0, (uint64_t)getpid()};
}

int neighbour_open(struct process_id process UNUSED) {
    return -1;
}
#endif

bool neighbour_has_ended(int file) {
    struct pollfd ending = {file, POLLIN};
    return file >= 0 && poll(&ending, 1, 0) > 0 && (ending.revents & POLLIN);
}
