#include "base/doorbell.h"

#include "base/descriptor.h"

#include <stdint.h>
#include <unistd.h>

#if defined(PLATFORM_LINUX)
#include <sys/eventfd.h>

bool doorbell_open(struct doorbell *bell) {
    bell->fd = bell->ring_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bell->fd >= 0;
}
#else
bool doorbell_open(struct doorbell *bell) {
    int ends[2];
    bool is_open = descriptor_open_pipe(ends, false);
    *bell = is_open ? (struct doorbell){ends[0], ends[1]} : (struct doorbell){-1, -1};
    return is_open;
}
#endif

void doorbell_close(struct doorbell bell) {
    if (bell.ring_fd != bell.fd)
        close(bell.ring_fd);
    if (bell.fd >= 0)
        close(bell.fd);
}

/* A write fails only if the bell is full of rings, and then it has been rung. */
void doorbell_ring(struct doorbell bell) {
    if (write(bell.ring_fd, &(uint64_t){1}, sizeof(uint64_t)) < 0)
        return;
}

bool doorbell_answer(struct doorbell bell) {
    uint64_t rings[64];
    ssize_t n_bytes = read(bell.fd, rings, sizeof rings);
    bool has_rung = n_bytes > 0;
    while (n_bytes == sizeof rings)
        n_bytes = read(bell.fd, rings, sizeof rings);
    return has_rung;
}

void doorbell_await(struct doorbell bell) {
    poll(&(struct pollfd){bell.fd, POLLIN}, 1, -1);
    doorbell_answer(bell);
}
