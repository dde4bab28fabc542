/* The collectives over a mesh, and who polls it: the caller while it waits, and otherwise a thread.
 *
 * That thread also starts and ends MPI. So the threads that MPI makes inherit its blocked signals,
 * and the caller can give up on those two calls, which wait for all ranks without limit. */
#include "backends/mpi/module.h"
#include "backends/mpi/module/mesh.h"
#include "base/system.h"
#include "base/timer.h"
#include "runtime/backoff.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const double LEAST_JOIN_SECONDS = 120;

enum stage {
    STAGE_JOINING,
    STAGE_RUNNING,
    STAGE_STOPPING,
    STAGE_ENDED
};

struct session {
    struct collectives base;
    double timeout_seconds;
    pthread_t thread;
    struct timer timer; /* wakes the thread; unlike a signal, it can be taken back for free */
    _Atomic enum stage stage;
    bool owns_mpi;
    isotile_error join_error;

    pthread_mutex_t lock; /* for the rest */
    struct mesh mesh;
    bool is_attended; /* a caller is polling */
    double moved_at;
};

static struct session *as_session(struct collectives *collectives) {
    return (struct session *)collectives;
}

/* ---- Waiting ---- */

/* Returns the time for which no parcel has moved. */
static double poll_mesh(struct session *session) {
    bool has_moved = mesh_poll(&session->mesh);
    double now = clock_seconds();
    if (has_moved)
        session->moved_at = now;
    return now - session->moved_at;
}

static bool is_settled(const struct mesh *mesh) {
    bool has_left = mesh->has_said_goodbye && mesh->has_heard_goodbye;
    return mesh->has_failed ||
           (mesh->is_leaving ? has_left && mesh->beat == MPI_REQUEST_NULL : mesh->n_flowing == 0);
}

/* With the lock. */
static void settle(struct session *session) {
    if (is_settled(&session->mesh))
        return;
    session->is_attended = true;
    session->moved_at = clock_seconds();
    timer_set(&session->timer, watch_period(&session->mesh));
    for (double idle_seconds; idle_seconds = poll_mesh(session), !is_settled(&session->mesh);) {
        pthread_mutex_unlock(&session->lock);
        backoff(idle_seconds);
        pthread_mutex_lock(&session->lock);
    }
    session->is_attended = false;
}

static bool wait_for_stage(const struct session *session, enum stage stage, double limit_seconds) {
    double start = clock_seconds(), waited = 0;
    while (session->stage < stage && (waited = clock_seconds() - start) < limit_seconds)
        backoff(waited);
    return session->stage >= stage;
}

/* ---- The calls ---- */

static sigset_t only_broken_pipes(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

/* Takes the lock. MPI may write to a dead rank's socket, whose signal would end the program. */
static sigset_t enter(struct session *session) {
    sigset_t blocked = only_broken_pipes(), callers;
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    pthread_mutex_lock(&session->lock);
    return callers;
}

static void leave(struct session *session, const sigset_t *callers) {
    pthread_mutex_unlock(&session->lock);
    if (sigismember(callers, SIGPIPE))
        return;
    sigset_t blocked = only_broken_pipes();
    system_take_signal(&blocked, 0);
    pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);
}

static isotile_status check(struct collectives *collectives, isotile_error *err) {
    return mesh_check(&as_session(collectives)->mesh, err);
}

static void abandon(struct collectives *collectives, const isotile_error *reason) {
    struct session *session = as_session(collectives);
    sigset_t callers = enter(session);
    watch_abandon(&session->mesh, reason);
    leave(session, &callers);
}

/* The other ranks count on this one's transfer, so a stream that fails ends the job. */
static void drain(struct collectives *collectives, struct stream *stream) {
    isotile_error reason;
    if (stream && stream_synchronize(stream, &reason) != ISOTILE_OK)
        abandon(collectives, &reason);
}

static isotile_status begin(struct collectives *collectives, struct stream *stream,
                            const struct transfer *transfer, isotile_error *err) {
    struct session *session = as_session(collectives);
    struct parcel sent = transfer->sent[collectives->rank];
    struct parcel received = transfer->received[collectives->rank];
    drain(collectives, stream);
    if (sent.n_bytes != received.n_bytes) {
        isotile_error reason;
        error_write(&reason, ISOTILE_ERR_INVALID, "it sends itself %zu bytes but expects %zu",
                    sent.n_bytes, received.n_bytes);
        abandon(collectives, &reason);
    }
    sigset_t callers = enter(session);
    flows_start(&session->mesh, transfer);
    session->moved_at = clock_seconds();
    if (session->mesh.n_flowing)
        timer_set(&session->timer, backoff_nap_seconds(0));
    isotile_status status = mesh_check(&session->mesh, err);
    leave(session, &callers);
    if (status == ISOTILE_OK && sent.n_bytes)
        memmove((char *)transfer->to + received.offset, (const char *)transfer->from + sent.offset,
                sent.n_bytes);
    return status;
}

static isotile_status end(struct collectives *collectives, struct stream *stream,
                          isotile_error *err) {
    struct session *session = as_session(collectives);
    drain(collectives, stream);
    sigset_t callers = enter(session);
    settle(session);
    isotile_status status = mesh_check(&session->mesh, err);
    leave(session, &callers);
    return status;
}

/* A thread that is stuck in MPI is left behind, with the memory that it may still use. */
static void stop_thread(struct session *session, double limit_seconds) {
    pthread_mutex_lock(&session->lock);
    if (session->stage < STAGE_STOPPING)
        session->stage = STAGE_STOPPING;
    timer_set(&session->timer, 0);
    pthread_mutex_unlock(&session->lock);
    if (!wait_for_stage(session, STAGE_ENDED, limit_seconds)) {
        pthread_detach(session->thread);
        return;
    }
    pthread_join(session->thread, NULL);
    timer_close(&session->timer);
    mesh_free(&session->mesh);
}

static void destroy(struct collectives *collectives) {
    struct session *session = as_session(collectives);
    sigset_t callers = enter(session);
    settle(session);
    flows_leave(&session->mesh);
    settle(session);
    leave(session, &callers);
    stop_thread(session, session->mesh.timeout_seconds);
}

static const struct collective_calls calls = {destroy, begin, end, check, abandon};

/* ---- The thread ---- */

/* MPI_Finalize calls this first. After it, a poll would abort the program. */
static int on_finalize(MPI_Comm comm UNUSED, int key UNUSED, void *value, void *extra UNUSED) {
    struct session *session = value;
    isotile_error reason;
    error_write(&reason, ISOTILE_ERR_INVALID, "its program ended MPI while isotile was using it");
    if (session->stage == STAGE_RUNNING)
        abandon(&session->base, &reason);
    return MPI_SUCCESS;
}

static isotile_status start_mpi(struct session *session, isotile_error *err) {
    int is_started = 0, is_ended = 0, level = MPI_THREAD_SINGLE, key;
    MPI_Initialized(&is_started);
    MPI_Finalized(&is_ended);
    if (is_ended)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "this program has ended MPI, which cannot be started again");
    session->owns_mpi = !is_started;
    /* Open MPI 4.1 deadlocks if a peer resets a connection during a "put" over TCP. Without those
     * it at worst ends this rank, which the others notice. */
    if (session->owns_mpi)
        setenv("OMPI_MCA_btl_tcp_flags", "send,inplace,need-ack,need-csum", false);
    if (is_started)
        MPI_Query_thread(&level);
    else if (MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level) == MPI_SUCCESS)
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    else
        return error_set(err, ISOTILE_ERR_NETWORK, "MPI could not be started");
    if (level < MPI_THREAD_MULTIPLE)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "isotile calls MPI from its own threads; start MPI with MPI_Init_thread "
                         "and MPI_THREAD_MULTIPLE");
    if (MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, NULL) == MPI_SUCCESS)
        MPI_Comm_set_attr(MPI_COMM_SELF, key, session);
    return ISOTILE_OK;
}

static struct collectives describe(const struct mesh *mesh) {
    size_t rank = (size_t)mesh->rank, n_ranks = (size_t)mesh->n_ranks, local_rank = 0, run = 1;
    size_t n_local = 0;
    for (size_t other = 0; other < n_ranks; other++) {
        local_rank = other == rank ? n_local : local_rank;
        n_local += strcmp(mesh->hosts[other], mesh->hosts[rank]) == 0;
    }
    while (run < n_ranks && strcmp(mesh->hosts[run], mesh->hosts[0]) == 0)
        run++;
    bool is_even = n_ranks % run == 0;
    for (size_t a = 0; a < n_ranks && is_even; a++)
        for (size_t b = 0; b < a && is_even; b += run)
            is_even = (strcmp(mesh->hosts[a], mesh->hosts[b]) == 0) == (a / run == b / run);
    return (struct collectives){
        &calls, "mpi", rank, n_ranks, local_rank, is_even ? n_ranks / run : 1, n_local};
}

static void keep_polling(struct session *session) {
    struct mesh *mesh = &session->mesh;
    pthread_mutex_lock(&session->lock);
    if (session->stage == STAGE_JOINING)
        session->stage = STAGE_RUNNING;
    while (session->stage == STAGE_RUNNING && !mesh->has_failed) {
        double idle_seconds = session->is_attended ? 0 : poll_mesh(session);
        bool is_needed = mesh->n_flowing && !session->is_attended;
        timer_set(&session->timer,
                  is_needed ? backoff_nap_seconds(idle_seconds) : watch_period(mesh));
        pthread_mutex_unlock(&session->lock);
        timer_await(&session->timer);
        pthread_mutex_lock(&session->lock);
    }
    pthread_mutex_unlock(&session->lock);
}

static void *run(void *argument) {
    struct session *session = argument;
    struct mesh *mesh = &session->mesh;
    system_name_thread("ranks");
    if (start_mpi(session, &session->join_error) == ISOTILE_OK &&
        mesh_open(mesh, session->timeout_seconds, &session->join_error) == ISOTILE_OK) {
        session->base = describe(mesh);
        keep_polling(session);
        if (!mesh->has_failed && mesh->is_leaving) {
            mesh_close(mesh);
            if (session->owns_mpi)
                MPI_Finalize();
        }
    }
    session->stage = STAGE_ENDED;
    return NULL;
}

static isotile_status join(double timeout_seconds, struct collectives **job, isotile_error *err) {
    /* Like MPI, this exists once in a process. It outlives the messages of a failed job. */
    static struct session session = {.lock = PTHREAD_MUTEX_INITIALIZER};
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_taken))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "this process has joined its MPI job before, and can do so only once");
    session.timeout_seconds = timeout_seconds;
    if (!timer_open(&session.timer))
        return error_set(err, ISOTILE_ERR_IO, "cannot create a timer: %s", strerror(errno));
    isotile_status status = system_start_thread(&session.thread, run, &session, err);
    if (status != ISOTILE_OK) {
        timer_close(&session.timer);
        return status;
    }
    double limit_seconds = fmax(timeout_seconds, LEAST_JOIN_SECONDS);
    if (!wait_for_stage(&session, STAGE_RUNNING, limit_seconds)) {
        stop_thread(&session, 0);
        return error_set(err, ISOTILE_ERR_NETWORK,
                         "not all ranks have joined the job within %g s; see that each runs "
                         "isotile and can reach the others",
                         limit_seconds);
    }
    if (session.join_error.status != ISOTILE_OK) {
        stop_thread(&session, limit_seconds);
        return error_set(err, session.join_error.status, "%s", session.join_error.message);
    }
    *job = &session.base;
    return ISOTILE_OK;
}

const struct mpi_module isotile_mpi_module = {MODULE_BUILD, join};
