/* One rank of a job: drive_ranks DEVICE TIMEOUT STEP...
 *
 * DEVICE is "host" for transfers without a stream, or a back end. A step is a name from the table
 * below and a number, such as mixed=20, and with @RANK after it only that rank takes it. A failure
 * is printed as "error: ..." and ends the steps. */
#include "backends/mpi/job.h"
#include "backends/registry.h"
#include "base/clock.h"
#include "support/unit.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MAX_RANKS = 16,
    ROOM = 5 << 20, /* for a parcel: more than two pieces */
    UNTOUCHED = 0xee
};

static isotile_error error, *const err = &error;
static struct collectives *job, *ranks;
static struct device *device;
static struct stream *stream;
static struct parcel sent[MAX_RANKS], received[MAX_RANKS];

static isotile_status expect(bool condition, const char *what) {
    return condition ? ISOTILE_OK : error_set(err, ISOTILE_ERR_ASSERTION, "%s", what);
}

static void *create(size_t n_bytes) {
    return device ? device->calls->memory_create(device, n_bytes) : calloc(n_bytes, 1);
}

static void release(void *memory, size_t n_bytes) {
    if (device)
        device->calls->memory_destroy(device, memory, n_bytes);
    else
        free(memory);
}

/* Only queued, so a transfer must order itself around it. */
static isotile_status copy(void *to, const void *from, size_t n_bytes, enum copy_direction way) {
    if (stream)
        return stream_copy(stream, to, from, n_bytes, way, err);
    memcpy(to, from, n_bytes);
    return ISOTILE_OK;
}

static unsigned char byte_at(size_t round, size_t rank, size_t offset) {
    return (unsigned char)(((offset + 977 * rank + 131 * round) * 0x9e3779b97f4a7c15) >> 56);
}

/* Sent parcels overlap, many are empty, and in some rounds all are. */
static struct parcel parcel_between(size_t round, size_t from, size_t to) {
    static const size_t sizes[] = {0, 0, 1, 7, 256, 4096, 70001};
    uint64_t seed = (round * MAX_RANKS + from) * MAX_RANKS + to;
    size_t n_bytes = round % 7 == 3 ? 0 : sizes[random_below(&seed, COUNT_OF(sizes))];
    if (round == 1 && to == (from + 1) % ranks->n_ranks)
        n_bytes = from % 2 ? 4 << 20 : ROOM - 300;
    return (struct parcel){random_below(&seed, 200), n_bytes};
}

/* Received parcels lie in reverse order, with gaps. */
static isotile_status mixed_round(size_t round, void *from, void *to, void *beside,
                                  unsigned char *host) {
    size_t me = ranks->rank, n_sent = 1, n_received = 1;
    for (size_t peer = ranks->n_ranks; peer-- > 0;) {
        sent[peer] = parcel_between(round, me, peer);
        n_sent = max_size(n_sent, sent[peer].offset + sent[peer].n_bytes);
        received[peer] = (struct parcel){n_received, parcel_between(round, peer, me).n_bytes};
        n_received += received[peer].n_bytes + 3;
    }
    unsigned char *got = host + ROOM;
    for (size_t i = 0; i < n_sent; i++)
        host[i] = byte_at(round, me, i);
    memset(got, UNTOUCHED, n_received);
    TRY(copy(from, host, n_sent, COPY_TO_DEVICE));
    TRY(copy(to, got, n_received, COPY_TO_DEVICE));
    struct transfer transfer = {from, to, sent, received};
    TRY(ranks->calls->begin(ranks, stream, &transfer, err));
    TRY(copy(beside, from, n_sent, COPY_ON_DEVICE));
    TRY(ranks->calls->end(ranks, stream, err));
    TRY(copy(from, to, 1, COPY_ON_DEVICE));
    TRY(copy(got, to, n_received, COPY_TO_HOST));
    if (stream)
        TRY(stream_synchronize(stream, err));
    for (size_t peer = 0; peer < ranks->n_ranks; peer++) {
        size_t offset = parcel_between(round, peer, me).offset, n_bytes = received[peer].n_bytes;
        const unsigned char *parcel = got + received[peer].offset;
        for (size_t i = 0; i < n_bytes; i++)
            TRY(expect(parcel[i] == byte_at(round, peer, offset + i), "a wrong byte"));
        TRY(expect(parcel[-1] == UNTOUCHED && parcel[n_bytes] == UNTOUCHED, "a gap was written"));
    }
    return ISOTILE_OK;
}

static isotile_status mixed(size_t n_rounds) {
    void *from = create(ROOM), *to = create(2 * ROOM), *beside = create(ROOM);
    unsigned char *host = malloc(3 * ROOM);
    isotile_status status = expect(from && to && beside && host, "no memory");
    for (size_t round = 0; round < n_rounds && status == ISOTILE_OK; round++)
        status = mixed_round(round, from, to, beside, host);
    if (stream)
        stream_synchronize(stream, NULL);
    release(from, ROOM);
    release(to, 2 * ROOM);
    release(beside, ROOM);
    free(host);
    return status;
}

static struct transfer from_first_to_second(void *buffer, size_t n_bytes) {
    for (size_t peer = 0; peer < ranks->n_ranks; peer++) {
        sent[peer] = (struct parcel){0, ranks->rank == 0 && peer == 1 ? n_bytes : 0};
        received[peer] = (struct parcel){0, ranks->rank == 1 && peer == 0 ? n_bytes : 0};
    }
    return (struct transfer){buffer, buffer, sent, received};
}

/* The sender marks only some pages, so the others cost it nothing. */
static isotile_status one_way(size_t n_bytes) {
    unsigned char *buffer = calloc(n_bytes, 1);
    TRY(expect(buffer, "no memory"));
    for (size_t left = n_bytes; ranks->rank == 0 && left; left -= min_size(left, 9999991))
        buffer[left - 1] = byte_at(0, 0, left) | 1;
    struct transfer transfer = from_first_to_second(buffer, n_bytes);
    isotile_status status = collectives_transfer(ranks, NULL, &transfer, err);
    for (size_t left = n_bytes; ranks->rank == 1 && left && !status;
         left -= min_size(left, 9999991))
        status = expect(buffer[left - 1] == (byte_at(0, 0, left) | 1), "a wrong byte");
    free(buffer);
    return status;
}

/* Neither rank calls `end` before the last byte has arrived: the sender waits for a file. */
static isotile_status unattended(size_t n_bytes) {
    const char *path = getenv("ARRIVED");
    TRY(expect(path, "ARRIVED names no file"));
    unsigned char *buffer = calloc(n_bytes, 1);
    TRY(expect(buffer, "no memory"));
    volatile unsigned char *last = &buffer[n_bytes - 1];
    *last = ranks->rank == 0;
    struct transfer transfer = from_first_to_second(buffer, n_bytes);
    isotile_status status = ranks->calls->begin(ranks, NULL, &transfer, err);
    while (status == ISOTILE_OK && (ranks->rank == 1 ? !*last : access(path, F_OK) != 0))
        usleep(1000);
    FILE *file = fopen(path, "w");
    if (file)
        fclose(file);
    status = status ? status : ranks->calls->end(ranks, NULL, err);
    free(buffer);
    return status;
}

/* Bytes from the first rank to the second in the device's memory; the others have no buffer. */
static isotile_status on_device(size_t n_bytes) {
    void *buffer = ranks->rank < 2 ? create(n_bytes) : NULL;
    struct transfer transfer = from_first_to_second(buffer, n_bytes);
    isotile_status status = ranks->calls->begin(ranks, stream, &transfer, err);
    if (getenv("FREEZE") && ranks->rank == 1)
        raise(SIGSTOP);
    status = status ? status : ranks->calls->end(ranks, stream, err);
    if (status != ISOTILE_OK)
        printf("ended: %s\n", err->message);
    if (buffer)
        release(buffer, n_bytes);
    return status;
}

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* Transfers of 1 KiB between all ranks, with what they cost. */
static isotile_status small(size_t n_transfers) {
    size_t n_bytes = 1024, room = MAX_RANKS * n_bytes;
    char *buffer = create(2 * room);
    for (size_t peer = 0; peer < ranks->n_ranks; peer++)
        sent[peer] = received[peer] = (struct parcel){peer * n_bytes, n_bytes};
    struct transfer transfer = {buffer, buffer + room, sent, received};
    double start = clock_seconds(), cpu_start = cpu_seconds();
    isotile_status status = ISOTILE_OK;
    for (size_t i = 0; i < n_transfers && status == ISOTILE_OK; i++)
        status = collectives_transfer(ranks, stream, &transfer, err);
    isotile_status drained = stream ? stream_synchronize(stream, status ? NULL : err) : ISOTILE_OK;
    double seconds = clock_seconds() - start;
    printf("%.1f us each, on %.2f%% of a core, until %.4f\n", seconds / (double)n_transfers * 1e6,
           (cpu_seconds() - cpu_start) / seconds * 100, start + seconds);
    release(buffer, 2 * room);
    return status ? status : drained;
}

static isotile_status stay_busy(size_t milliseconds) {
    usleep((useconds_t)milliseconds * 1000);
    return ISOTILE_OK;
}

static isotile_status check_until_failed(size_t unused UNUSED) {
    for (;; usleep(1000))
        TRY(ranks->calls->check(ranks, err));
}

static isotile_status abandon(size_t number) {
    error_write(err, ISOTILE_ERR_IO, "reason %zu", number);
    ranks->calls->abandon(ranks, err);
    return ranks->calls->check(ranks, err);
}

static isotile_status join_again(size_t unused UNUSED) {
    return job_join(1, &(struct collectives *){0}, err);
}

static isotile_status say(size_t number) {
    printf("reached %zu\n", number);
    return ISOTILE_OK;
}

static isotile_status take_step(const char *step) {
    static const struct {
        const char *name;
        isotile_status (*take)(size_t number);
    } steps[] = {{"mixed=", mixed},        {"one-way=", one_way}, {"unattended=", unattended},
                 {"small=", small},        {"busy=", stay_busy},  {"check", check_until_failed},
                 {"abandon=", abandon},    {"join", join_again},  {"say=", say},
                 {"on-device=", on_device}};
    const char *only = strchr(step, '@');
    if (only && strtoul(only + 1, NULL, 10) != ranks->rank)
        return ISOTILE_OK;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (strncmp(step, steps[i].name, strlen(steps[i].name)) == 0)
            return steps[i].take(strtoull(step + strlen(steps[i].name), NULL, 10));
    return error_set(err, ISOTILE_ERR_INVALID, "no step %s", step);
}

static isotile_status start(const char *backend, double timeout_seconds) {
    size_t rank, n_ranks;
    job_place(&rank, &n_ranks);
    printf("placed as %zu of %zu\n", rank, n_ranks);
    TRY(job_join(timeout_seconds, &job, err));
    ranks = job;
    TRY(expect(job->n_ranks <= MAX_RANKS, "too many ranks"));
    if (strcmp(backend, "host") != 0) {
        char name[32];
        snprintf(name, sizeof name, strcmp(backend, "cpu") ? "%s:%zu" : "%s", backend,
                 job->local_rank);
        TRY(device_open(&(struct device_options){.name = name, .n_threads = 1}, &device, err));
        TRY(device->calls->stream_create(device, &stream, err));
        if (device->calls->collectives_open)
            TRY(device->calls->collectives_open(device, job, &ranks, err));
    }
    printf("%s rank %zu of %zu, local %zu, %zu nodes\n", ranks->name, ranks->rank, ranks->n_ranks,
           ranks->local_rank, ranks->n_nodes);
    return ISOTILE_OK;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    isotile_status status = start(argv[1], strtod(argv[2], NULL));
    for (int i = 3; i < argc && status == ISOTILE_OK; i++)
        status = take_step(argv[i]);
    if (status != ISOTILE_OK)
        printf("error: %s (status %d)\n", err->message, err->status);
    if (status != ISOTILE_OK && ranks && ranks->calls->check(ranks, err) != ISOTILE_OK &&
        small(1) != ISOTILE_OK)
        printf("again: %s (status %d)\n", err->message, err->status);
    if (ranks != job)
        collectives_close(ranks);
    if (stream)
        device->calls->stream_destroy(stream);
    device_close(device);
    collectives_close(job);
    printf("closed\n");
    return status != ISOTILE_OK;
}
