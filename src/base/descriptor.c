#include "base/descriptor.h"

#include "base/clock.h"
#include "base/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/socket.h>
#include <unistd.h>

#if defined(PLATFORM_LINUX)
bool descriptor_open_pipe(int ends[2], bool is_blocking) {
    return pipe2(ends, O_CLOEXEC | (is_blocking ? 0 : O_NONBLOCK)) == 0;
}

int descriptor_open_socket(int family) {
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

bool descriptor_sync(int fd) {
    return fdatasync(fd) == 0;
}

int descriptor_poll_hangup(struct pollfd *events, size_t n_events, int milliseconds) {
    events[0].events = POLLRDHUP;
    return poll(events, n_events, milliseconds);
}
#else
static int set_flags(int fd, bool is_blocking) {
    if (fd >= 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        fcntl(fd, F_SETFL, is_blocking ? 0 : O_NONBLOCK);
    }
    return fd;
}

bool descriptor_open_pipe(int ends[2], bool is_blocking) {
    if (pipe(ends) != 0)
        return false;
    set_flags(ends[0], is_blocking);
    set_flags(ends[1], is_blocking);
    return true;
}

int descriptor_open_socket(int family) {
    return set_flags(socket(family, SOCK_STREAM, 0), false);
}

bool descriptor_sync(int fd) {
    return fsync(fd) == 0;
}

/* Behind bytes that wait, the end of the stream is hidden from all but POLLHUP. */
static bool has_hung_up(const struct pollfd *event) {
    if (event->revents != POLLIN)
        return true;
    ssize_t n = recv(event->fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    return n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR);
}

int descriptor_poll_hangup(struct pollfd *events, size_t n_events, int milliseconds) {
    double end = clock_seconds() + milliseconds * 1e-3;
    events[0].events = POLLIN;
    int n_ready = poll(events, (nfds_t)n_events, milliseconds);
    if (n_ready <= 0 || !events[0].revents || has_hung_up(events))
        return n_ready;
    events[0].events = 0;
    return poll(events, (nfds_t)n_events,
                milliseconds < 0 ? -1 : (int)ceil(fmax(0, end - clock_seconds()) * 1e3));
}
#endif
