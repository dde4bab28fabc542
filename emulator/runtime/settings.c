#include "settings.h"

#include "base/ascii.h"
#include "base/c_locale.h"
#include "base/environment.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct settings settings;
static struct pool *pool;

static void refuse(const char *name, const char *wanted) {
    snprintf(settings.problem, sizeof settings.problem, "%s is '%.40s', but must be %s", name,
             environment_text(name), wanted);
}

/* The index of the variable's word among `words`, which end with NULL. */
static int read_word(const char *name, const char *const *words, int usual, const char *wanted) {
    const char *text = environment_text(name);
    if (!text)
        return usual;
    for (int i = 0; words[i]; i++)
        if (strcmp(text, words[i]) == 0)
            return i;
    refuse(name, wanted);
    return usual;
}

/* A number may end in K, M, G or T, which are powers of 1,024. */
static double read_number(const char *name, double least, double most, double usual,
                          const char *wanted) {
    static const char units[] = "kmgt";
    const char *text = environment_text(name);
    if (!text)
        return usual;
    char *end;
    locale_t callers = c_locale_enter();
    double value = strtod(text, &end);
    c_locale_leave(callers);
    const char *unit = *end ? strchr(units, ascii_lower(*end)) : NULL;
    if (unit) {
        value *= (double)(UINT64_C(1024) << 10 * (unit - units));
        end++;
    }
    if (!*end && value >= least && value <= most)
        return value;
    refuse(name, wanted);
    return usual;
}

static void read_settings(void) {
    static const char *const checks[] = {"off", "on", "strict", NULL};
    static const char *const orders[] = {"ascending", "shape", NULL};
    struct npu_settings *shared = &settings.shared;
    shared->n_devices = (size_t)read_number("ISOTILE_NPU_COUNT", 0, MAX_DEVICES, 1, "from 0 to 64");
    shared->check = read_word("ISOTILE_NPU_CHECK", checks, NPU_CHECK_ON, "off, on or strict");
    shared->sums_by_shape = read_word("ISOTILE_NPU_SUM_ORDER", orders, 0, "ascending or shape");
    shared->timeout_seconds =
        read_number("ISOTILE_NPU_TIMEOUT", 1e-3, 1e9, 60, "a positive number of seconds");

    double share =
        0.75 * (double)system_available_memory() / (double)max_size(shared->n_devices, 1);
    settings.memory_bytes =
        (size_t)read_number("ISOTILE_NPU_MEMORY", 1, 0x1p40, share < 0x1p40 ? share : 0x1p40,
                            "a size of at most 1T, such as 512M or 8G");
    size_t n_cores = min_size(system_core_count(), POOL_MAX_THREADS);
    settings.n_threads = (size_t)read_number("ISOTILE_NPU_THREADS", 1, POOL_MAX_THREADS,
                                             (double)n_cores, "from 1 to 1024");
    const char *trace_path = environment_text("ISOTILE_NPU_TRACE");
    settings.trace_path = trace_path ? strdup(trace_path) : NULL;
    settings.process = getpid();
}

const struct settings *settings_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}

const struct npu_settings *npu_settings(void) {
    return &settings_get()->shared;
}

static void create_pool(void) {
    if (pool_create(settings_get()->n_threads, &pool, NULL) != ISOTILE_OK)
        pool_create(1, &pool, NULL);
}

struct pool *npu_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_pool);
    return pool;
}
