/* doorman: accepts connections for libmicrohttpd while there is room for them. Further clients wait
 * in the listening socket's backlog, where libmicrohttpd would hang up on them. Any thread may call
 * the last two functions. */
#pragma once

#include "base/error.h"

#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>

struct doorman {
    int listener, alarm;
    struct MHD_Daemon *daemon;
    size_t n_places;
    _Atomic size_t n_taken;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    bool has_started, is_stopping;
};

/* Takes over the listening socket, which may be -1. `alarm` becomes readable when it is to stop. */
void doorman_init(struct doorman *doorman, int listener, int alarm, size_t n_places);
isotile_status doorman_start(struct doorman *doorman, struct MHD_Daemon *daemon,
                             isotile_error *err);

/* Stop it after the alarm and before the daemon, and free it after that. */
void doorman_stop(struct doorman *doorman);
void doorman_free(struct doorman *doorman);

/* The daemon's MHD_OPTION_NOTIFY_CONNECTION. */
void doorman_see(void *doorman, struct MHD_Connection *connection, void **state,
                 enum MHD_ConnectionNotificationCode news);

/* Whether a connection that stays open without a request would keep others out. */
static inline bool doorman_is_crowded(const struct doorman *doorman) {
    return doorman->n_taken >= doorman->n_places - doorman->n_places / 8;
}
