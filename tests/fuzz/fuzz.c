#include "fuzz/fuzz.h"

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static const struct {
    const char *name;
    fuzz_fn *run;
} targets[] = {
    {"json", fuzz_json},       {"gguf", fuzz_gguf},           {"safetensors", fuzz_safetensors},
    {"model", fuzz_model},     {"tokenizer", fuzz_tokenizer}, {"text", fuzz_text},
    {"jinja", fuzz_jinja},     {"chat", fuzz_chat},           {"schema", fuzz_schema},
    {"regex", fuzz_regex},     {"gbnf", fuzz_gbnf},           {"reply", fuzz_reply},
    {"ttir", fuzz_ttir},       {"pipe", fuzz_pipe},           {"kv", fuzz_kv},
    {"request", fuzz_request},
};

size_t fuzz_n_accepted;
isotile_error fuzz_last_refusal;
static const char *work_folder;
static struct fuzz_path scratch_folder;

_Noreturn void unit_fail(const char *file, int line, const char *message) {
    fprintf(stderr, "%s:%d: %s\n", file, line, message);
    abort();
}

static struct fuzz_path join(const char *folder, const char *infix, const char *name) {
    struct fuzz_path path;
    int n_bytes = snprintf(path.text, sizeof path.text, "%s/%s%s", folder, infix, name);
    require((size_t)n_bytes < sizeof path.text);
    return path;
}

fuzz_fn *fuzz_begin(const char *target, const char *work) {
    work_folder = work;
    scratch_folder = join(work, "scratch-", "XXXXXX");
    require(mkdtemp(scratch_folder.text));
    setenv("ISOTILE_CACHE", fuzz_scratch("cache").text, 1);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (strcmp(target, targets[i].name) == 0)
            return targets[i].run;
    unit_fail(__FILE__, __LINE__, "there is no such target");
}

/* ---- Parts ---- */

size_t fuzz_split(const char *data, size_t size, struct part parts[MOST_PARTS]) {
    const size_t n_gap = strlen(PART_SEPARATOR);
    size_t n = 0;
    for (const char *gap; n + 1 < MOST_PARTS && (gap = memmem(data, size, PART_SEPARATOR, n_gap));
         data = gap + n_gap) {
        parts[n] = (struct part){data, (size_t)(gap - data)};
        size -= parts[n++].size + n_gap;
    }
    parts[n] = (struct part){data, size};
    return n + 1;
}

void fuzz_run(fuzz_fn *target, const char *data, size_t size) {
    struct part parts[MOST_PARTS] = {0};
    fuzz_split(size ? data : "", size, parts);
    for (struct part *part = parts; part < parts + MOST_PARTS; part++) {
        char *copy = calloc(max_size(1, part->size), 1);
        require(copy);
        if (part->size)
            part->string = strndup(memcpy(copy, part->data, part->size), part->size);
        part->data = copy;
    }
    target(parts);
    for (struct part *part = parts; part < parts + MOST_PARTS; part++) {
        free((char *)part->data);
        free((char *)part->string);
    }
}

void part_repeat(struct part part, void *out, size_t n_bytes) {
    size_t n_done = min_size(part.size, n_bytes);
    memset(out, 0, n_bytes);
    memcpy(out, part.data, n_done);
    for (; n_done && n_done < n_bytes; n_done *= 2)
        memcpy((char *)out + n_done, out, min_size(n_done, n_bytes - n_done));
}

/* ---- Checks ---- */

void require_utf8(const char *text, size_t n_bytes) {
    require(utf8_valid_length(text, n_bytes) == n_bytes);
}

/* Jansson is stricter than JSON about large numbers and about NUL in keys. */
void require_json(const char *text, size_t n_bytes) {
    json_error_t problem;
    json_t *value =
        json_loadb(n_bytes ? text : "", n_bytes, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!value && json_error_code(&problem) != json_error_numeric_overflow &&
        json_error_code(&problem) != json_error_null_byte_in_key) {
        fprintf(stderr, "%.*s\n", (int)n_bytes, n_bytes ? text : "");
        unit_fail(__FILE__, __LINE__, problem.text);
    }
    json_decref(value);
}

bool fuzz_ok(isotile_status status, const isotile_error *err) {
    if (status == ISOTILE_OK)
        return true;
    require(err->status == status && err->message[0] && !strchr(err->message, '\n'));
    require_utf8(err->message, strlen(err->message));
    fuzz_last_refusal = *err;
    return false;
}

/* ---- Files ---- */

struct fuzz_path fuzz_fixture(const char *name) {
    return join(work_folder, "models/", name);
}

struct fuzz_path fuzz_scratch(const char *name) {
    return join(scratch_folder.text, "", name);
}

void fuzz_write(const char *name, const void *data, size_t size) {
    int fd = open(fuzz_scratch(name).text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    require(fd >= 0 && write_all(fd, data, size) == 0 && close(fd) == 0);
}

void fuzz_write_parts(const char *const *names, const struct part *parts) {
    for (; *names; names++, parts++) {
        if (parts->size)
            fuzz_write(*names, parts->data, parts->size);
        else
            unlink(fuzz_scratch(*names).text);
    }
}

const isotile_tokenizer *fuzz_fixed_tokenizer(const char *name, isotile_tokenizer **kept) {
    isotile_error err;
    if (!*kept)
        require_ok(isotile_tokenizer_open(fuzz_fixture(name).text, NULL, kept, &err));
    return *kept;
}
