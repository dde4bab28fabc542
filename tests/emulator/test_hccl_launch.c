/* Ranks that are processes or threads of their own. All are started from forked children, so that
 * the parent has no threads when it forks. */
#include "emulator/ranks.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

typedef void rank_main(uint32_t id);

static struct {
    pthread_barrier_t all_here;
    HcclRootInfo info;
} * shared;

static void wait_for_all(void) {
    pthread_barrier_wait(&shared->all_here);
}

static HcclResult try_to_join(uint32_t id, uint32_t claimed_id, uint32_t n_ranks, HcclComm *comm) {
    expect_ok(aclrtSetDevice((int32_t)id));
    if (id == 0)
        expect_ok(HcclGetRootInfo(&shared->info));
    wait_for_all();
    return HcclCommInitRootInfo(n_ranks, &shared->info, claimed_id, comm);
}

static void join(struct rank *rank, uint32_t id) {
    HcclComm comm;
    expect_ok(try_to_join(id, id, N_RANKS, &comm));
    open_rank(rank, id, comm);
}

struct thread {
    rank_main *body;
    uint32_t id;
    pthread_t handle;
};

static void *run_thread(void *argument) {
    struct thread *thread = argument;
    thread->body(thread->id);
    return NULL;
}

/* The timeout is long unless a test is about it. */
static void launch(rank_main *body, uint32_t n_processes, const char *timeout_seconds) {
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    require(pthread_barrier_init(&shared->all_here, &attributes, N_RANKS) == 0);
    fflush(NULL);
    for (uint32_t process = 0; process < n_processes; process++) {
        pid_t child = fork();
        require(child >= 0);
        if (child > 0)
            continue;
        alarm(60);
        setenv("ISOTILE_NPU_TIMEOUT", timeout_seconds ? timeout_seconds : "600", 1);
        aclInit(NULL);
        struct thread threads[N_RANKS];
        for (uint32_t id = process; id < N_RANKS; id += n_processes) {
            threads[id] = (struct thread){body, id};
            expect_ok(pthread_create(&threads[id].handle, NULL, run_thread, &threads[id]));
        }
        for (uint32_t id = process; id < N_RANKS; id += n_processes)
            pthread_join(threads[id].handle, NULL);
        _exit(0);
    }
    bool has_passed = true;
    for (int status; wait(&status) > 0;)
        has_passed &= status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    require(has_passed);
}

static void exchange(uint32_t id) {
    struct rank rank;
    uint32_t own_id, n_ranks;
    join(&rank, id);
    expect_ok(HcclGetRankId(rank.comm, &own_id) || HcclGetRankSize(rank.comm, &n_ranks));
    expect(own_id == id && n_ranks == N_RANKS);

    float *sums = upload_samples(&rank, LONG_COUNT);
    expect_ok(sum_in_place(&rank, sums, LONG_COUNT));
    if (id == 0) /* the others finish even though this rank does not wait for its stream */
        wait_for_all();
    expect(holds(&rank, sums, LONG_COUNT, N_RANKS, 0));
    if (id != 0)
        wait_for_all();

    /* A ring, in which each rank sends and receives at once. */
    float *sent = upload_samples(&rank, LONG_COUNT);
    uint32_t next = (id + 1) % N_RANKS, previous = (id + 2) % N_RANKS;
    aclrtStream second;
    expect_ok(aclrtCreateStream(&second));
    expect_ok(HcclSend(sent, LONG_COUNT, HCCL_DATA_TYPE_FP32, next, rank.comm, second));
    expect_ok(HcclRecv(sums, LONG_COUNT, HCCL_DATA_TYPE_FP32, previous, rank.comm, rank.stream));
    expect(holds(&rank, sums, LONG_COUNT, previous, 0));
    expect_ok(aclrtSynchronizeStream(second) || aclrtDestroyStream(second));
    close_rank(&rank);
    wait_for_all();
    expect(!has_shared_memory());
}

TEST(threads_and_processes_exchange_data_and_leave_no_memory) {
    for (uint32_t n_processes = 1; n_processes <= N_RANKS; n_processes++)
        launch(exchange, n_processes, NULL);
}

static void disagree(uint32_t id) {
    struct rank rank;
    join(&rank, id);
    expect_ok(sum_in_place(&rank, upload_samples(&rank, 8), id == 1 ? 7 : 8));
    expect(fails_with(&rank, HCCL_E_PARA, "rank 0 calls HcclAllReduce(count 8",
                      "rank 1 calls HcclAllReduce(count 7"));
    close_rank(&rank);
}

TEST(a_disagreement_reaches_every_process) {
    launch(disagree, N_RANKS, NULL);
}

static void die(uint32_t id) {
    struct rank rank;
    join(&rank, id);
    wait_for_all();
    if (id == 0)
        raise(SIGKILL);
    expect_ok(HcclBarrier(rank.comm, rank.stream));
    expect(
        fails_with(&rank, HCCL_E_TIMEOUT, "in HcclBarrier for rank 0", "process that has ended"));
    close_rank(&rank);
}

TEST(a_killed_process_is_noticed_without_the_timeout) {
    launch(die, N_RANKS, NULL);
}

static void claim_one_rank_twice(uint32_t id) {
    HcclComm comm;
    expect(try_to_join(id, id / 2, N_RANKS, &comm) == HCCL_E_PARA);
    expect(error_says("both claim rank 0"));
    wait_for_all();
}

static void count_ranks_differently(uint32_t id) {
    HcclComm comm;
    expect(try_to_join(id, id, id == 1 ? 4 : N_RANKS, &comm) == HCCL_E_PARA);
    expect(error_says("ranks, but another for"));
    wait_for_all();
}

static void expect_a_fourth(uint32_t id) {
    HcclComm comm;
    expect(try_to_join(id, id, 4, &comm) == HCCL_E_TIMEOUT &&
           error_says("its latest call is none"));
    wait_for_all();
}

TEST(mistakes_in_joining_reach_every_process) {
    launch(claim_one_rank_twice, N_RANKS, NULL);
    launch(count_ranks_differently, N_RANKS, NULL);
    launch(expect_a_fourth, N_RANKS, "0.3");
}

int main(void) {
    setenv("ISOTILE_NPU_COUNT", "3", 1);
    setenv("ISOTILE_NPU_CHECK", "strict", 1);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(shared != MAP_FAILED);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_processes_exchange_data_and_leave_no_memory),
        cmocka_unit_test(a_disagreement_reaches_every_process),
        cmocka_unit_test(a_killed_process_is_noticed_without_the_timeout),
        cmocka_unit_test(mistakes_in_joining_reach_every_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
