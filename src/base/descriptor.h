/* descriptor: pipes and sockets, which no child program inherits. Failures leave errno set. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

/* The end for reading comes first. */
bool descriptor_open_pipe(int ends[2], bool is_blocking);

/* A stream socket that never blocks, or -1. */
int descriptor_open_socket(int family);

/* Waits until a file's bytes are on the disk. */
bool descriptor_sync(int fd);

/* As poll, but the first of the events is a socket, which counts only once its peer has stopped
 * sending. Bytes that wait in it stay there. */
int descriptor_poll_hangup(struct pollfd *events, size_t n_events, int milliseconds);
