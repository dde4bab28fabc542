/* listener: the server's listening socket. */
#pragma once

#include "base/error.h"

#include <sys/socket.h>

/* Gives the socket, and its address as "http://HOST:PORT". */
isotile_status listener_open(const char *host, uint16_t port, int *socket_fd, char *url,
                             size_t url_bytes, isotile_error *err);

/* Writes an address as HOST:PORT, with brackets around one of IPv6. */
void listener_name_address(const struct sockaddr *address, char *text, size_t text_bytes);
