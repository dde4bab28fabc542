#include "serve/listener.h"

#include "base/descriptor.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void listener_name_address(const struct sockaddr *address, char *text, size_t text_bytes) {
    char host[INET6_ADDRSTRLEN] = "?", port[8] = "?";
    bool is_v6 = address->sa_family == AF_INET6;
    getnameinfo(address, is_v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
                sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(text, text_bytes, is_v6 ? "[%s]:%s" : "%s:%s", host, port);
}

/* Returns the socket, or -1 with errno set. */
static int listen_at(const struct addrinfo *address) {
    int fd = descriptor_open_socket(address->ai_family);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

isotile_status listener_open(const char *host, uint16_t port, int *socket_fd, char *url,
                             size_t url_bytes, isotile_error *err) {
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo *addresses, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int problem = getaddrinfo(host, service, &hints, &addresses);
    if (problem)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "cannot listen on \"%.200s\": %s; give --host an address of this machine, "
                         "or 0.0.0.0 for all",
                         host, gai_strerror(problem));
    /* Of a name's addresses, clients are most likely to try the IPv4 one. */
    const struct addrinfo *chosen = addresses;
    for (const struct addrinfo *other = chosen->ai_next; other; other = other->ai_next)
        chosen = chosen->ai_family != AF_INET && other->ai_family == AF_INET ? other : chosen;
    *socket_fd = listen_at(chosen);
    int failure = errno;
    freeaddrinfo(addresses);
    if (*socket_fd < 0)
        return error_set(err, ISOTILE_ERR_IO,
                         "cannot listen on port %u of %.200s: %s; choose another %s", port, host,
                         strerror(failure),
                         failure == EADDRINUSE || failure == EACCES ? "--port" : "--host");
    struct sockaddr_storage bound = {0};
    getsockname(*socket_fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    size_t n_scheme = (size_t)snprintf(url, url_bytes, "http://");
    listener_name_address((struct sockaddr *)&bound, url + n_scheme, url_bytes - n_scheme);
    return ISOTILE_OK;
}
