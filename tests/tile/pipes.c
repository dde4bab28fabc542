#include "tile/pipes.h"

#include "base/file.h"

#include <stdio.h>

#define BLAMED " // blamed"

enum {
    MOST_PARAMETERS = 64
};

union tensor tensors[3];
struct outcome outcome;

struct buf stored_program(const char *name) {
    isotile_error err;
    struct buf text = {0};
    require_ok(file_read_text(format_sketch(PIPES_FOLDER "/%s", name), &text, &err));
    return text;
}

const char *format_sketch(const char *format, ...) {
    static char text[4096];
    va_list arguments;
    va_start(arguments, format);
    int n_bytes = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    require((size_t)n_bytes < sizeof text);
    return text;
}

static void expand_line(struct buf *out, const char *at, const char *end, bool is_faulty) {
    at += strspn(at, " ");
    if (at == end || (*at == '+' && is_faulty))
        return;
    bool is_blamed = *at == '!';
    at += strspn(at, "+! ");
    if (str_starts_with(at, "sync ")) {
        at += strlen("sync");
        buf_printf(out, "set_flag%.*s\nwait_flag", (int)(end - at), at);
    }
    for (; at < end; at++) {
        if (str_starts_with(at, "ROW")) {
            buf_puts(out, "i64 4, i64 0, i64 65536");
            at += strlen("ROW") - 1;
        } else {
            buf_putc(out, *at);
        }
    }
    buf_puts(out, is_blamed ? BLAMED "\n" : "\n");
}

struct buf expand_sketch(const char *chip, const char *sketch, bool is_faulty) {
    struct buf out = {0};
    buf_printf(&out, "pipe 1\nchip %s\n", chip ? chip : "ascend-a2");
    buf_puts(&out, "kernel \"k\" (%x: ptr \"x\", %y: ptr \"y\", %z: ptr \"z\", %n: i64 \"n\") {\n"
                   "%a: f32[64] = buffer <ub, 0, 1>\n"
                   "%b: f32[64] = buffer <ub, 256, 1>\n"
                   "%c: f32[64] = buffer <ub, 512, 1>\n"
                   "%big: f32[16384] = buffer <ub, 65536, 1>\n"
                   "%w: f32[64] = buffer <gm, 0, 1>\n"
                   "%l1: f32[16, 16] = buffer <l1, 0, 1>\n"
                   "%l0a: f32[16, 16] = buffer <l0a, 0, 1>\n"
                   "%l0b: f32[16, 16] = buffer <l0b, 0, 1>\n"
                   "%l0c: f32[16, 16] = buffer <l0c, 0, 1>\n");
    for (const char *end; *sketch; sketch = end + (*end != 0))
        expand_line(&out, sketch, end = sketch + strcspn(sketch, ";"), is_faulty);
    buf_puts(&out, "}\n");
    require(!out.failed);
    return out;
}

static void *reach(void *context UNUSED, uint64_t address, size_t n_bytes) {
    uint64_t offset = address - FIRST_ADDRESS;
    return offset < sizeof tensors && n_bytes <= sizeof tensors - offset ? (char *)tensors + offset
                                                                         : NULL;
}

static void keep_report(const isotile_simulation *simulation) {
    isotile_error err;
    char *text;
    require_ok(isotile_simulation_render(simulation, "json", &text, &err));
    outcome.report = json_loads(text, JSON_ALLOW_NUL, NULL);
    isotile_free(text);
    require(outcome.report);
    const json_t *first = json_array_get(json_object_get(outcome.report, "findings"), 0);
    outcome.fault = first ? json_string_value(json_object_get(first, "fault")) : outcome.fault;
}

static isotile_status launch(struct trial trial, const isotile_kernel *kernel) {
    isotile_kernel_info info = {sizeof info};
    isotile_kernel_get_info(kernel, &info);
    uint64_t arguments[MOST_PARAMETERS];
    size_t n_arguments = min_size(info.n_parameters, MOST_PARAMETERS);
    for (size_t i = 0, n_pointers = 0; i < n_arguments; i++)
        arguments[i] = strcmp(info.parameter_types[i], "ptr") == 0
                           ? FIRST_ADDRESS + n_pointers++ % COUNT_OF(tensors) * TENSOR_BYTES
                           : (uint64_t)trial.n;
    isotile_launch_args args = {
        sizeof args, {trial.n_programs ? trial.n_programs : 1, 1, 1}, arguments, n_arguments};
    isotile_simulate_options options = {sizeof options, trial.flags, trial.step_limit,
                                        trial.n_groups, reach};
    isotile_simulation *simulation;
    isotile_status status =
        isotile_kernel_simulate(kernel, &args, &options, &simulation, &outcome.err);
    outcome.fault = status == ISOTILE_OK ? "none" : "error";
    if (simulation)
        keep_report(simulation);
    isotile_simulation_close(simulation);
    return status;
}

isotile_status run_text(struct trial trial, struct slice text) {
    json_decref(outcome.report);
    outcome = (struct outcome){.fault = "error"};
    /* The text ends with its memory, so that a sanitizer sees any step past it. */
    char *copy = malloc(max_size(1, text.size));
    require(copy);
    memcpy(copy, text.data, text.size);
    isotile_kernel *kernel = NULL;
    isotile_kernel_options options = {sizeof options, "in.pipe"};
    isotile_status status =
        isotile_kernel_compile(copy, text.size, &options, &kernel, &outcome.err);
    free(copy);
    status = status == ISOTILE_OK ? launch(trial, kernel) : status;
    isotile_kernel_close(kernel);
    return status;
}

isotile_status run_sketch(struct trial trial, const char *sketch) {
    struct buf text = expand_sketch(trial.chip, sketch, false);
    isotile_status status = run_text(trial, (struct slice){text.data, text.size});
    buf_free(&text);
    return status;
}

static bool names_line(const char *message, size_t line) {
    char place[32];
    int n_bytes = snprintf(place, sizeof place, "in.pipe:%zu", line);
    for (const char *at = message; (at = strstr(at, place)); at++)
        if (at[n_bytes] < '0' || at[n_bytes] > '9')
            return true;
    return false;
}

static bool names_blamed_lines(const char *message, const char *text) {
    bool does = strstr(message, "in.pipe:");
    for (size_t line = 1; *text; line += *text++ == '\n')
        does &= !str_starts_with(text, BLAMED) || names_line(message, line);
    return does;
}

void judge_sketch(const char *file, int line, struct trial trial, const char *fault,
                  const char *words, const char *sketch, bool is_faulty) {
    struct buf text = expand_sketch(trial.chip, sketch, is_faulty);
    isotile_status status = run_text(trial, (struct slice){text.data, text.size});
    const char *message = outcome.err.message;
    bool is_right = strcmp(outcome.fault, fault) == 0 &&
                    (status == ISOTILE_OK ||
                     (strstr(message, words) && names_blamed_lines(message, text.data)));
    if (!is_right)
        fprintf(stderr, "%sExpected: %s, with \"%s\"\n", text.data, fault, words);
    buf_free(&text);
    if (!is_right)
        unit_fail(file, line, status == ISOTILE_OK ? "there is no finding" : message);
}
