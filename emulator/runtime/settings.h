/* settings: what the environment asks of the runtime, read once. Any thread may call it. */
#pragma once

#include "services.h"

#include <sys/types.h>

enum {
    MAX_DEVICES = 64
};

struct settings {
    struct npu_settings shared;
    size_t memory_bytes;    /* ISOTILE_NPU_MEMORY, for each device */
    size_t n_threads;       /* ISOTILE_NPU_THREADS */
    const char *trace_path; /* ISOTILE_NPU_TRACE, or NULL */
    pid_t process;          /* that read them; a forked child has none of its threads */
    char problem[256];      /* empty if every variable made sense */
};

const struct settings *settings_get(void);

static inline bool settings_is_checking(void) {
    return settings_get()->shared.check != NPU_CHECK_OFF;
}

static inline bool settings_is_strict(void) {
    return settings_get()->shared.check == NPU_CHECK_STRICT;
}
