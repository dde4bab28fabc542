/* doorbell: wakes a thread that waits in poll. Any thread may ring, and never waits for it. Copies
 * of the struct are the same bell. */
#pragma once

#include "base/platform.h"

#include <stdbool.h>

struct doorbell {
    int fd; /* readable from a ring until it is answered */
    int ring_fd;
};

/* How many descriptors a bell takes. */
#if defined(PLATFORM_LINUX)
#define DOORBELL_FILES 1
#else
#define DOORBELL_FILES 2
#endif

/* On failure errno is set, and the bell may still be closed. */
bool doorbell_open(struct doorbell *bell);
void doorbell_close(struct doorbell bell);

void doorbell_ring(struct doorbell bell);

/* Answers all rings so far, and says whether there were any. */
bool doorbell_answer(struct doorbell bell);

/* Waits for a ring or a signal, and answers. */
void doorbell_await(struct doorbell bell);
