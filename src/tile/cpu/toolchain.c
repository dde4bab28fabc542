#include "tile/cpu/toolchain.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/platform.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_NAMED_WORDS = 32,
    MAX_WORDS = 64
};

struct build {
    char *command_text, *program; /* the compiler as it was named, and its file */
    const char *words[MAX_WORDS];
    size_t n_words;
    char *folder, *source_path, *temporary_path;
    struct buf output;
};

static void add_words(struct build *build, const char *const *words) {
    while (*words)
        build->words[build->n_words++] = *words++;
}
#define ADD_WORDS(build, ...) add_words(build, (const char *const[]){__VA_ARGS__, NULL})

/* Takes over `path`, which is NULL if making it failed, and keeps it if a program is there. */
static isotile_status try_program(struct build *build, char *path, isotile_error *err) {
    if (!path)
        return error_no_memory(err);
    if (path_is_file(path) && access(path, X_OK) == 0)
        build->program = path;
    else
        free(path);
    return ISOTILE_OK;
}

static isotile_status find_program(struct build *build, const char *name, isotile_error *err) {
    if (strchr(name, '/'))
        return try_program(build, strdup(name), err);
    const char *folders = getenv("PATH");
    folders = folders ? folders : "/usr/bin:/bin";
    for (; *folders && !build->program; folders += *folders == ':') {
        int n = (int)strcspn(folders, ":");
        if (n)
            TRY(try_program(build, str_format("%.*s/%s", n, folders, name), err));
        folders += n;
    }
    return ISOTILE_OK;
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && value[strspn(value, " ")] ? value : NULL;
}

/* A compiler may be named with arguments, as in "ccache gcc". No shell ever sees it. */
static isotile_status split_command(struct build *build, const char *named, isotile_error *err) {
    if (!(build->command_text = strdup(named)))
        return error_no_memory(err);
    char *rest, *program = strtok_r(build->command_text, " ", &rest);
    for (char *word; program && (word = strtok_r(NULL, " ", &rest));) {
        if (build->n_words == MAX_NAMED_WORDS)
            return error_set(err, ISOTILE_ERR_COMPILER,
                             "the C compiler is named with more than %d words; put them in a "
                             "script, and name that in ISOTILE_CC",
                             MAX_NAMED_WORDS);
        build->words[build->n_words++] = word;
    }
    return program ? find_program(build, program, err) : ISOTILE_OK;
}

static isotile_status find_compiler(struct build *build, const char *named, isotile_error *err) {
    static const char *const usual[] = {"cc", "gcc", "clang"};
    named = named ? named : variable("ISOTILE_CC");
    named = named ? named : variable("CC");
    for (size_t i = 0; !build->program && i < (named ? 1 : COUNT_OF(usual)); i++)
        TRY(find_program(build, named ? named : usual[i], err));
    build->n_words = 1;
    if (named && !build->program)
        TRY(split_command(build, named, err));
    build->words[0] = build->program;
    if (build->program)
        return ISOTILE_OK;
    return error_set(
        err, ISOTILE_ERR_COMPILER,
        "kernels need a C compiler, and %s was not found; install gcc or clang, or name "
        "one in ISOTILE_CC",
        named ? named : "cc, gcc or clang");
}

static void add_flags(struct build *build, size_t n_lanes) {
    ADD_WORDS(build, "-std=gnu11", "-O2", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno",
              "-fwrapv", "-fno-strict-aliasing", "-w", "-Wno-psabi", "-fPIC", "-shared", "-pipe");
    if (n_lanes >= 8)
        ADD_WORDS(build, "-mavx2", "-mfma", "-mf16c", "-mpopcnt");
    if (n_lanes == 16)
        ADD_WORDS(build, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl",
                  "-mprefer-vector-width=512");
}

static struct digest digest_of(const void *bytes, size_t n_bytes, const struct build *build) {
    struct hasher hasher;
    struct stat status;
    hasher_init(&hasher);
    hasher_add_field(&hasher, bytes, n_bytes);
    for (size_t i = 0; build && i < build->n_words; i++)
        hasher_add_field(&hasher, build->words[i], strlen(build->words[i]));
    if (build && stat(build->program, &status) == 0) {
        hasher_add_u64(&hasher, (uint64_t)status.st_size);
        hasher_add_u64(&hasher, (uint64_t)status.st_mtime);
    }
    return hasher_finish(&hasher);
}

static bool is_whole(const char *path) {
    struct buf content = {0};
    bool is_good = file_read_all(path, &content, NULL) == ISOTILE_OK && content.size > DIGEST_BYTES;
    if (is_good) {
        struct digest digest = digest_of(content.data, content.size - DIGEST_BYTES, NULL);
        is_good = !memcmp(digest.bytes, content.data + content.size - DIGEST_BYTES, DIGEST_BYTES);
    }
    buf_free(&content);
    return is_good;
}

/* Returns an errno value, or 0. */
static int spawn(const struct build *build, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGCHLD); /* which the host program may ignore, and a compiler must not */
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawn(child, build->program, &actions, &attributes, (char **)build->words,
                              PROCESS_ENVIRONMENT);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static isotile_status run_compiler(struct build *build, isotile_error *err) {
    int ends[2], status = 0;
    pid_t child;
    if (!descriptor_open_pipe(ends, true))
        return file_error(err, "run", build->program, errno);
    int failure = spawn(build, ends[1], &child);
    close(ends[1]);
    char piece[4096];
    for (ssize_t n; (n = read(ends[0], piece, sizeof piece)) > 0 || (n < 0 && errno == EINTR);)
        buf_append(&build->output, piece, n > 0 ? (size_t)n : 0);
    close(ends[0]);
    while (!failure && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!failure && status == 0)
        return ISOTILE_OK;
    const char *said =
        build->output.size && !build->output.failed ? build->output.data : "no message";
    const char *first_error = strstr(said, "error");
    said = failure ? strerror(failure) : first_error ? first_error : said;
    return error_set(err, ISOTILE_ERR_COMPILER, "the C compiler %s failed on %s: %.*s",
                     build->program, build->source_path, (int)strcspn(said, "\n"), said);
}

static isotile_status prepare_files(struct build *build, const struct buf *source, const char *path,
                                    isotile_error *err) {
    TRY(folder_create(build->folder, err));
    TRY(file_write_atomic(build->source_path, source->data, source->size, err));
    char *temporary = str_format("%s.XXXXXX", path);
    int fd = temporary ? mkostemp(temporary, O_CLOEXEC) : -1;
    if (fd < 0) {
        isotile_status status = file_error(err, "write", path, errno);
        free(temporary);
        return status;
    }
    close(fd);
    build->temporary_path = temporary;
    return ISOTILE_OK;
}

static isotile_status compile(struct build *build, const struct buf *source, const char *path,
                              isotile_error *err) {
    isotile_status status = prepare_files(build, source, path, err);
    if (status == ISOTILE_ERR_MEMORY)
        return status;
    if (status != ISOTILE_OK) {
        error_prefix(err,
                     "the kernel cache is not writable, so set ISOTILE_CACHE to a folder that is");
        return err ? (err->status = ISOTILE_ERR_IO) : ISOTILE_ERR_IO;
    }
    ADD_WORDS(build, "-o", build->temporary_path, build->source_path, "-lm");
    TRY(run_compiler(build, err));
    buf_truncate(&build->output, 0);
    TRY(file_read_all(build->temporary_path, &build->output, err));
    if (build->output.size == 0)
        return error_set(err, ISOTILE_ERR_COMPILER, "the C compiler %s wrote nothing",
                         build->program);
    struct digest digest = digest_of(build->output.data, build->output.size, NULL);
    buf_append(&build->output, digest.bytes, DIGEST_BYTES);
    return build->output.failed
               ? error_no_memory(err)
               : file_write_atomic(path, build->output.data, build->output.size, err);
}

static isotile_status load(struct build *build, const struct toolchain_job *job,
                           struct toolchain_object *object, isotile_error *err) {
    TRY(find_compiler(build, job->compiler, err));
    add_flags(build, job->n_lanes);
    errno = 0;
    build->folder = job->cache_folder ? strdup(job->cache_folder) : cache_folder("kernels");
    if (!build->folder && errno == ENOMEM)
        return error_no_memory(err);
    if (!build->folder)
        return error_set(err, ISOTILE_ERR_IO,
                         "there is no folder for the kernel cache; set ISOTILE_CACHE");
    char name[DIGEST_BYTES + 1];
    hex_encode(digest_of(job->source->data, job->source->size, build).bytes, DIGEST_BYTES / 2,
               name);
    /* No path may look like a flag. */
    const char *lead = build->folder[0] == '/' ? "" : "./";
    build->source_path = str_format("%s%s/%s.c", lead, build->folder, name);
    object->path = str_format("%s%s/%s.so", lead, build->folder, name);
    if (!build->source_path || !object->path)
        return error_no_memory(err);
    if (!is_whole(object->path))
        TRY(compile(build, job->source, object->path, err));
    object->library = dlopen(object->path, RTLD_NOW | RTLD_LOCAL);
    object->entry = object->library ? dlsym(object->library, "tile_kernel") : NULL;
    if (!object->entry)
        return error_set(
            err, ISOTILE_ERR_IO,
            "cannot load a compiled kernel: %s; ISOTILE_CACHE must allow programs to run",
            dlerror());
    return ISOTILE_OK;
}

isotile_status toolchain_load(const struct toolchain_job *job, struct toolchain_object *object,
                              isotile_error *err) {
    struct build build = {0};
    isotile_status status = load(&build, job, object, err);
    if (build.temporary_path)
        unlink(build.temporary_path);
    free(build.temporary_path);
    free(build.source_path);
    free(build.folder);
    free(build.program);
    free(build.command_text);
    buf_free(&build.output);
    return status;
}

void toolchain_unload(struct toolchain_object *object) {
    if (object->library)
        dlclose(object->library);
    free(object->path);
    *object = (struct toolchain_object){0};
}
