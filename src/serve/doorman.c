#include "serve/doorman.h"

#include "base/clock.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum {
    RETRY_MILLISECONDS = 50 /* when the process has no descriptor or memory left */
};

static const double recount_seconds = 1;

static void free_place(struct doorman *doorman) {
    pthread_mutex_lock(&doorman->lock);
    doorman->n_taken -= doorman->n_taken > 0;
    pthread_cond_signal(&doorman->has_room);
    pthread_mutex_unlock(&doorman->lock);
}

/* Returns false at the end. The daemon may drop a connection for want of memory without a word, so
 * its own count holds when nothing has moved for a while. */
static bool await_room(struct doorman *doorman) {
    pthread_mutex_lock(&doorman->lock);
    while (!doorman->is_stopping && doorman->n_taken >= doorman->n_places) {
        if (!system_wait_until(&doorman->has_room, &doorman->lock,
                               clock_seconds() + recount_seconds))
            doorman->n_taken =
                MHD_get_daemon_info(doorman->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
                    ->num_connections;
    }
    bool goes_on = !doorman->is_stopping;
    pthread_mutex_unlock(&doorman->lock);
    return goes_on;
}

static void let_one_in(struct doorman *doorman) {
    struct sockaddr_storage address;
    socklen_t n_bytes = sizeof address;
    int client = accept(doorman->listener, (struct sockaddr *)&address, &n_bytes);
    if (client < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED)
            poll(&(struct pollfd){doorman->alarm, POLLIN}, 1, RETRY_MILLISECONDS);
        return;
    }
    fcntl(client, F_SETFD, FD_CLOEXEC);
    doorman->n_taken++;
    if (MHD_add_connection(doorman->daemon, client, (struct sockaddr *)&address, n_bytes) !=
        MHD_YES)
        free_place(doorman);
}

static void *doorman_main(void *argument) {
    struct doorman *doorman = argument;
    system_name_thread("doorman");
    struct pollfd events[] = {{doorman->listener, POLLIN}, {doorman->alarm, POLLIN}};
    while (await_room(doorman) && !events[1].revents)
        if (poll(events, COUNT_OF(events), -1) > 0 && events[0].revents)
            let_one_in(doorman);
    return NULL;
}

void doorman_init(struct doorman *doorman, int listener, int alarm, size_t n_places) {
    *doorman = (struct doorman){listener, alarm, .n_places = n_places};
    pthread_mutex_init(&doorman->lock, NULL);
    system_init_condition(&doorman->has_room);
}

isotile_status doorman_start(struct doorman *doorman, struct MHD_Daemon *daemon,
                             isotile_error *err) {
    doorman->daemon = daemon;
    TRY(system_start_thread(&doorman->thread, doorman_main, doorman, err));
    doorman->has_started = true;
    return ISOTILE_OK;
}

void doorman_stop(struct doorman *doorman) {
    pthread_mutex_lock(&doorman->lock);
    doorman->is_stopping = true;
    pthread_cond_signal(&doorman->has_room);
    pthread_mutex_unlock(&doorman->lock);
    if (doorman->has_started)
        pthread_join(doorman->thread, NULL);
}

void doorman_free(struct doorman *doorman) {
    if (doorman->listener >= 0)
        close(doorman->listener);
    pthread_cond_destroy(&doorman->has_room);
    pthread_mutex_destroy(&doorman->lock);
}

void doorman_see(void *doorman, struct MHD_Connection *connection UNUSED, void **state UNUSED,
                 enum MHD_ConnectionNotificationCode news) {
    if (news == MHD_CONNECTION_NOTIFY_CLOSED)
        free_place(doorman);
}
