/* What each system does in its own way. A build with ISOTILE_PORTABLE tests the POSIX branches. */
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/doorbell.h"
#include "base/loaded.h"
#include "base/permits.h"
#include "base/system.h"
#include "base/timer.h"
#include "support/unit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static bool is_readable(int fd) {
    return poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 1;
}

static void doorbell_stays_readable_until_all_rings_are_answered(void **state UNUSED) {
    struct doorbell bell;
    assert_true(doorbell_open(&bell));
    assert_true(fcntl(bell.fd, F_GETFD) & fcntl(bell.ring_fd, F_GETFD) & FD_CLOEXEC);
    assert_false(doorbell_answer(bell));
    for (int i = 0; i < 10000; i++) /* more than a pipe holds */
        doorbell_ring(bell);
    assert_true(is_readable(bell.fd) && is_readable(bell.fd));
    assert_true(doorbell_answer(bell));
    assert_false(is_readable(bell.fd));
    doorbell_ring(bell);
    doorbell_await(bell);
    assert_false(is_readable(bell.fd));
    doorbell_close(bell);
    assert_true(fcntl(bell.fd, F_GETFD) < 0 && fcntl(bell.ring_fd, F_GETFD) < 0);
}

static void waiting_bytes_are_no_hangup_and_stay(void **state UNUSED) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct pollfd event = {ends[0]};
    assert_int_equal(descriptor_poll_hangup(&event, 1, 0), 0);
    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_int_equal(descriptor_poll_hangup(&event, 1, 1), 0);
    assert_int_equal(read(ends[0], &(char){0}, 1), 1);
    shutdown(ends[1], SHUT_WR);
    assert_int_equal(descriptor_poll_hangup(&event, 1, -1), 1);
    assert_true(event.revents);
    close(ends[0]);
    close(ends[1]);
}

struct sleeper {
    struct timer timer;
    struct permits has_woken;
    int id;
};

static void *sleep_twice(void *argument) {
    struct sleeper *sleeper = argument;
    sleeper->id = system_thread_id();
    for (int i = 0; i < 2; i++) {
        timer_await(&sleeper->timer);
        permits_give(&sleeper->has_woken);
    }
    return NULL;
}

static void timer_that_is_moved_up_wakes_another_thread(void **state UNUSED) {
    struct sleeper sleeper;
    pthread_t thread;
    assert_true(timer_open(&sleeper.timer));
    permits_init(&sleeper.has_woken, 0);
    assert_int_equal(system_start_thread(&thread, sleep_twice, &sleeper, NULL), ISOTILE_OK);
    for (int i = 0; i < 2; i++) {
        timer_set(&sleeper.timer, 1e6);
        timer_set(&sleeper.timer, i * 1e-3);
        permits_take(&sleeper.has_woken);
    }
    assert_true(sleeper.id > 0 && sleeper.id != system_thread_id());
    pthread_join(thread, NULL);
    permits_destroy(&sleeper.has_woken);
    timer_close(&sleeper.timer);
}

static void timed_wait_ends_no_earlier_than_its_time(void **state UNUSED) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition;
    system_init_condition(&condition);
    pthread_mutex_lock(&lock);
    double time = clock_seconds() + 2e-3;
    while (system_wait_until(&condition, &lock, time))
        continue;
    assert_true(clock_seconds() >= time - 1e-6);
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&condition);
}

static void blocked_signal_is_taken_once(void **state UNUSED) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    assert_false(system_take_signal(&signals, 1e-3));
    raise(SIGUSR1);
    assert_true(system_take_signal(&signals, 0));
    assert_false(system_take_signal(&signals, 0));
}

static void program_finds_its_own_file(void **state UNUSED) {
    static const int own = 1;
    char *path = loaded_file_of(&own);
    assert_non_null(path);
    assert_string_equal(strrchr(path, '/'), "/base_test_waits");
    free(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(doorbell_stays_readable_until_all_rings_are_answered),
        cmocka_unit_test(waiting_bytes_are_no_hangup_and_stay),
        cmocka_unit_test(timer_that_is_moved_up_wakes_another_thread),
        cmocka_unit_test(timed_wait_ends_no_earlier_than_its_time),
        cmocka_unit_test(blocked_signal_is_taken_once),
        cmocka_unit_test(program_finds_its_own_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
