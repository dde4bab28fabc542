/* Streams, events and the caching allocator, on the CPU device. */
#include "backends/rig.h"
#include "runtime/task_queue.h"
#include "support/unit.h"

#include <semaphore.h>

static void wait_at_gate(const void *argument) {
    sem_wait(*(sem_t *const *)argument);
}

static void append_digit(const void *argument) {
    uint64_t *number = *(uint64_t *const *)argument;
    *number = *number * 3 + 1;
}

TEST(a_queue_runs_in_the_background_and_in_order) {
    isotile_error err;
    struct task_queue *queue;
    sem_t gate, *gate_pointer = &gate;
    uint64_t number = 0, *number_pointer = &number, expected = 0;
    sem_init(&gate, 0, 0);
    require_ok(task_queue_create(&queue, &err));
    task_queue_push(queue, wait_at_gate, &gate_pointer, sizeof gate_pointer);
    task_queue_flush(queue);
    assert_false(task_queue_is_done(queue, task_queue_ticket(queue)));
    sem_post(&gate);
    for (size_t i = 0; i < 5000; i++) { /* more than the queue holds */
        task_queue_push(queue, append_digit, &number_pointer, sizeof number_pointer);
        expected = expected * 3 + 1;
    }
    task_queue_wait(queue, task_queue_ticket(queue));
    assert_int_equal(number, expected);
    task_queue_release(queue);
    sem_destroy(&gate);
}

TEST(events_order_two_streams) {
    isotile_error err;
    struct rig rig = rig_open(NULL, 2, 1);
    const struct device_calls *calls = rig.device->calls;
    struct stream *streams[2] = {rig.stream};
    struct event *event;
    require_ok(calls->stream_create(rig.device, &streams[1], &err));
    require_ok(calls->event_create(rig.device, &event, &err));
    assert_true(calls->event_is_done(event));

    /* The streams take turns, each copying what the other has just written. */
    static int relay[401] = {42};
    for (size_t i = 0; i + 1 < COUNT_OF(relay); i++) {
        struct stream *stream = streams[i % 2];
        require_ok(calls->stream_wait(stream, event, &err));
        require_ok(
            stream_copy(stream, &relay[i + 1], &relay[i], sizeof *relay, COPY_TO_HOST, &err));
        require_ok(calls->event_record(event, stream, &err));
    }
    require_ok(calls->event_synchronize(event, &err));
    assert_int_equal(relay[COUNT_OF(relay) - 1], 42);
    calls->stream_destroy(streams[1]);
    assert_true(calls->event_is_done(event));
    calls->event_destroy(event);
    rig_close(&rig);
}

TEST(blocks_never_overlap_and_the_device_is_seldom_asked) {
    isotile_error err;
    struct rig rig = rig_open(NULL, 1, 2);
    struct block *blocks[20] = {0};
    size_t sizes[20] = {0};
    for (size_t round = 0; round < 2000; round++) {
        size_t i = random_below(&rig.seed, COUNT_OF(blocks));
        block_release(blocks[i]);
        sizes[i] = 1 + random_below(&rig.seed, 300000);
        require_ok(allocator_acquire(rig.allocator, rig.stream, sizes[i], &blocks[i], &err));
        uintptr_t start = (uintptr_t)block_data(blocks[i]);
        require(start % ALLOCATOR_ALIGNMENT == 0);
        for (size_t j = 0; j < COUNT_OF(blocks); j++)
            require(j == i || !blocks[j] || start + sizes[i] <= (uintptr_t)block_data(blocks[j]) ||
                    (uintptr_t)block_data(blocks[j]) + sizes[j] <= start);
    }
    assert_in_range(allocator_stats(rig.allocator).n_device_allocations, 1, 4);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_release(blocks[i]);
    assert_int_equal(allocator_stats(rig.allocator).used_bytes, 0);
    allocator_trim(rig.allocator);
    assert_int_equal(allocator_stats(rig.allocator).reserved_bytes, 0);
    rig_close(&rig);
}

static struct event *late_event;

static bool is_done_unless_late(struct event *event) {
    late_event = event;
    return false;
}

TEST(a_block_in_use_on_another_stream_is_not_handed_out) {
    isotile_error err;
    struct rig rig = rig_open(NULL, 1, 3);
    const struct device_calls *calls = rig.device->calls;
    struct device_calls lagging = *calls;
    lagging.event_is_done = is_done_unless_late;
    struct stream *other;
    struct block *block, *next;
    require_ok(calls->stream_create(rig.device, &other, &err));
    require_ok(allocator_acquire(rig.allocator, rig.stream, 1000, &block, &err));
    void *data = block_data(block);
    require_ok(block_record_use(block, other, &err));
    block_release(block);

    rig.device->calls = &lagging;
    require_ok(allocator_acquire(rig.allocator, rig.stream, 1000, &next, &err));
    assert_ptr_not_equal(block_data(next), data);
    block_release(next);

    rig.device->calls = calls;
    require_ok(calls->event_synchronize(late_event, &err));
    require_ok(allocator_acquire(rig.allocator, rig.stream, 1000, &next, &err));
    assert_ptr_equal(block_data(next), data);
    block_release(next);
    calls->stream_destroy(other);
    rig_close(&rig);
}

TEST(an_allocator_that_holds_gives_nothing_back) {
    isotile_error err;
    struct rig rig = rig_open(NULL, 1, 5);
    struct block *block;
    require_ok(allocator_acquire(rig.allocator, rig.stream, 1000, &block, &err));
    block_release(block);
    for (int is_holding = 1; is_holding >= 0; is_holding--) {
        allocator_hold(rig.allocator, is_holding);
        allocator_trim(rig.allocator);
        assert_int_equal(allocator_stats(rig.allocator).reserved_bytes > 0, is_holding);
    }
    rig_close(&rig);
}

TEST(an_impossible_allocation_is_an_error) {
    isotile_error err;
    struct rig rig = rig_open(NULL, 1, 4);
    struct block *block;
    require_error(allocator_acquire(rig.allocator, rig.stream, SIZE_MAX - 5, &block, &err),
                  ISOTILE_ERR_MEMORY, "out of memory");
    rig_close(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_runs_in_the_background_and_in_order),
        cmocka_unit_test(events_order_two_streams),
        cmocka_unit_test(blocks_never_overlap_and_the_device_is_seldom_asked),
        cmocka_unit_test(a_block_in_use_on_another_stream_is_not_handed_out),
        cmocka_unit_test(an_allocator_that_holds_gives_nothing_back),
        cmocka_unit_test(an_impossible_allocation_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
