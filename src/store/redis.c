/* The store on a Redis or Valkey server. Each call is one pipeline of commands. */
#include "store/backends.h"

#ifndef ISOTILE_HAVE_HIREDIS

isotile_status redis_store_open(const struct store_options *options UNUSED,
                                struct store **store UNUSED, isotile_error *err) {
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "this isotile was built without hiredis; install libhiredis-dev and build it "
                     "again, or give --kv-store a folder");
}

#else

#include "base/buf.h"
#include "base/clock.h"
#include "store/redis_address.h"

#include <errno.h>
#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <stdlib.h>
#include <string.h>

#define KEY "isotile:%s"
#define LIFE_SECONDS "604800" /* since the last use */

struct redis_store {
    struct store base;
    struct arena arena;
    struct redis_address address;
    struct timeval timeout;
    redisContext *lanes[STORE_LANES]; /* NULL if not connected */
};

/* What a call sends for an item, and what it makes of each reply: false for a refusal. */
struct command {
    int (*append)(redisContext *context, const char *name, const struct store_item *item);
    bool (*take)(const redisReply *reply, size_t index, struct store_item *item);
    size_t n_replies;
    bool is_backwards;
};

/* ---- Connections ---- */

static isotile_status report(const struct redis_store *store, isotile_status status,
                             const char *what, const char *cause, isotile_error *err) {
    return error_set(err, status, "the KV store at %.200s:%d %s: %.200s", store->address.host,
                     store->address.port, what, cause);
}

static void hang_up(struct redis_store *store, size_t lane) {
    redisFree(store->lanes[lane]);
    store->lanes[lane] = NULL;
}

/* A context is dead after an error. */
static isotile_status lose(struct redis_store *store, size_t lane, isotile_error *err) {
    const redisContext *context = store->lanes[lane];
    bool is_late = context && context->err == REDIS_ERR_IO && errno == EAGAIN;
    report(store, ISOTILE_ERR_NETWORK, "cannot be reached",
           !context  ? "out of memory"
           : is_late ? "it does not answer in time"
                     : context->errstr,
           err);
    hang_up(store, lane);
    return ISOTILE_ERR_NETWORK;
}

static isotile_status greet(struct redis_store *store, size_t lane, const char **words, int n_words,
                            isotile_error *err) {
    redisReply *reply = redisCommandArgv(store->lanes[lane], n_words, words, NULL);
    if (!reply)
        return lose(store, lane, err);
    isotile_status status = ISOTILE_OK;
    if (reply->type == REDIS_REPLY_ERROR) {
        bool is_denied =
            str_starts_with(reply->str, "WRONGPASS") || str_starts_with(reply->str, "NOAUTH") ||
            str_starts_with(reply->str, "ERR AUTH") || strstr(reply->str, "invalid password");
        bool is_ours = is_denied || strstr(reply->str, "DB index");
        /* A server that does not know AUTH would quote its arguments. */
        status = report(store, is_ours ? ISOTILE_ERR_INVALID : ISOTILE_ERR_NETWORK,
                        is_denied ? "has refused the password, or wants one" : "has refused us",
                        strstr(reply->str, "args") ? words[0] : reply->str, err);
        hang_up(store, lane);
    }
    freeReplyObject(reply);
    return status;
}

static isotile_status connect_lane(struct redis_store *store, size_t lane, isotile_error *err) {
    const struct redis_address *at = &store->address;
    redisContext *context = store->lanes[lane] =
        redisConnectWithTimeout(at->host, at->port, store->timeout);
    if (!context || context->err || redisSetTimeout(context, store->timeout) != REDIS_OK)
        return lose(store, lane, err);
    fcntl(context->fd, F_SETFD, FD_CLOEXEC);
    context->reader->maxbuf = 0; /* or it would free its buffer after every object */
    if (at->user)
        TRY(greet(store, lane, (const char *[]){"AUTH", at->user, at->password}, 3, err));
    else if (at->password)
        TRY(greet(store, lane, (const char *[]){"AUTH", at->password}, 2, err));
    if (at->database)
        TRY(greet(store, lane, (const char *[]){"SELECT", at->database}, 2, err));
    return greet(store, lane, (const char *[]){"PING"}, 1, err);
}

static isotile_status probe(struct store *base, size_t lane, isotile_error *err) {
    hang_up((struct redis_store *)base, lane);
    return connect_lane((struct redis_store *)base, lane, err);
}

/* ---- Pipelines ---- */

static isotile_status exchange(struct redis_store *store, size_t lane, struct command command,
                               struct store_item *items, size_t n_items, isotile_error *err) {
    if (!store->lanes[lane])
        TRY(connect_lane(store, lane, err));
    redisContext *context = store->lanes[lane];
    for (size_t i = 0; i < n_items; i++) {
        const struct store_item *item = &items[command.is_backwards ? n_items - 1 - i : i];
        char name[STORE_NAME_BYTES];
        store_name(item, name);
        if (command.append(context, name, item) != REDIS_OK)
            return lose(store, lane, err);
    }
    isotile_status status = ISOTILE_OK;
    for (size_t r = 0; r < n_items * command.n_replies; r++) {
        size_t i = r / command.n_replies;
        redisReply *reply = NULL;
        if (redisGetReply(context, (void **)&reply) != REDIS_OK || !reply)
            return lose(store, lane, err);
        if (!command.take(reply, r % command.n_replies,
                          &items[command.is_backwards ? n_items - 1 - i : i]))
            status = report(store, ISOTILE_ERR_IO, "has refused a command",
                            reply->type == REDIS_REPLY_ERROR ? reply->str : "a strange reply", err);
        freeReplyObject(reply);
    }
    return status;
}

/* An old connection that fails at once may only have been closed while it was idle. */
static isotile_status run(struct store *base, size_t lane, struct command command,
                          struct store_item *items, size_t n_items, isotile_error *err) {
    struct redis_store *store = (struct redis_store *)base;
    double soon =
        clock_seconds() + (double)store->timeout.tv_sec / 2 + (double)store->timeout.tv_usec / 2e6;
    bool is_old = store->lanes[lane];
    isotile_status status = exchange(store, lane, command, items, n_items, err);
    if (status == ISOTILE_ERR_NETWORK && is_old && clock_seconds() < soon)
        return exchange(store, lane, command, items, n_items, err);
    return status;
}

static int append_touch(redisContext *context, const char *name,
                        const struct store_item *item UNUSED) {
    return redisAppendCommand(context, "EXPIRE " KEY " " LIFE_SECONDS, name);
}

static bool take_presence(const redisReply *reply, size_t index UNUSED, struct store_item *item) {
    bool is_count = reply->type == REDIS_REPLY_INTEGER;
    item->presence = is_count && reply->integer ? STORE_PRESENT : STORE_ABSENT;
    return is_count;
}

/* The range bounds what a wrong value can make us allocate, and has room to show one too long. */
static int append_read(redisContext *context, const char *name, const struct store_item *item) {
    if (redisAppendCommand(context, "EXISTS " KEY, name) != REDIS_OK)
        return REDIS_ERR;
    return redisAppendCommand(context, "GETRANGE " KEY " 0 %llu", name,
                              (unsigned long long)item->n_bytes);
}

static bool take_read(const redisReply *reply, size_t index, struct store_item *item) {
    if (index == 0)
        return take_presence(reply, index, item);
    bool is_string = reply->type == REDIS_REPLY_STRING;
    bool is_value =
        is_string || (reply->type == REDIS_REPLY_ERROR && str_starts_with(reply->str, "WRONGTYPE"));
    if (is_string && (size_t)reply->len == item->n_bytes) {
        memcpy(item->bytes, reply->str, item->n_bytes);
        item->presence = STORE_PRESENT;
    } else if (item->presence == STORE_PRESENT) {
        item->presence = is_value ? STORE_MISSHAPEN : STORE_ABSENT;
    }
    return is_value;
}

static int append_write(redisContext *context, const char *name, const struct store_item *item) {
    return redisAppendCommand(context, "SET " KEY " %b NX EX " LIFE_SECONDS, name, item->bytes,
                              item->n_bytes);
}

static bool take_write(const redisReply *reply, size_t index UNUSED, struct store_item *item) {
    item->presence = reply->type == REDIS_REPLY_ERROR ? STORE_ABSENT : STORE_PRESENT;
    return item->presence == STORE_PRESENT;
}

static int append_remove(redisContext *context, const char *name,
                         const struct store_item *item UNUSED) {
    return redisAppendCommand(context, "DEL " KEY, name);
}

static isotile_status touch(struct store *store, size_t lane, struct store_item *items,
                            size_t n_items, isotile_error *err) {
    return run(store, lane, (struct command){append_touch, take_presence, 1, true}, items, n_items,
               err);
}

static isotile_status read_all(struct store *store, size_t lane, struct store_item *items,
                               size_t n_items, isotile_error *err) {
    return run(store, lane, (struct command){append_read, take_read, 2}, items, n_items, err);
}

static isotile_status write_each(struct store *store, size_t lane, struct store_item *items,
                                 size_t n_items, isotile_error *err) {
    return run(store, lane, (struct command){append_write, take_write, 1}, items, n_items, err);
}

static isotile_status remove_each(struct store *store, size_t lane, struct store_item *items,
                                  size_t n_items, isotile_error *err) {
    return run(store, lane, (struct command){append_remove, take_presence, 1}, items, n_items, err);
}

static void destroy(struct store *base) {
    struct redis_store *store = (struct redis_store *)base;
    for (size_t lane = 0; lane < STORE_LANES; lane++)
        hang_up(store, lane);
    arena_free(&store->arena);
    free(store);
}

isotile_status redis_store_open(const struct store_options *options, struct store **out,
                                isotile_error *err) {
    static const struct store_calls calls = {destroy,  probe,      touch,
                                             read_all, write_each, remove_each};
    struct redis_store *store = calloc(1, sizeof *store);
    if (!store)
        return error_no_memory(err);
    struct timespec timeout = clock_timespec(options->timeout_seconds);
    store->base = (struct store){&calls, UINT64_MAX};
    store->timeout = (struct timeval){timeout.tv_sec, timeout.tv_nsec / 1000};
    isotile_status status =
        redis_address_parse(options->address, &store->arena, &store->address, err);
    if (status == ISOTILE_OK)
        *out = &store->base;
    else
        destroy(&store->base);
    return status;
}

#endif
