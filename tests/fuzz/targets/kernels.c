/* The targets for TTIR, the tile IR's text and pipe programs. No C compiler is run, and only the
 * simulator runs a kernel, since it alone bounds the steps and the addresses. */
#include "fuzz/fuzz.h"

enum {
    MOST_PARAMETERS = 32,
    TENSOR_BYTES = 1 << 16,
    FIRST_ADDRESS = 1 << 20,
    STEP_LIMIT = 20000
};

/* The caller frees it. NULL after a refusal. */
static char *translate(struct part source, isotile_kernel_options options) {
    isotile_error err;
    char *text = NULL;
    options.size = sizeof options;
    return fuzz_ok(isotile_kernel_translate(source.data, source.size, &options, &text, &err), &err)
               ? text
               : NULL;
}

/* What we print must read back. */
static void require_readable(char *text, isotile_kernel_options options) {
    isotile_error err;
    char *again = NULL;
    options.size = sizeof options;
    if (text)
        require_ok(isotile_kernel_translate(text, strlen(text), &options, &again, &err));
    isotile_free(again);
    isotile_free(text);
}

/* A kernel, and two bytes that choose the target and its options. */
void fuzz_ttir(const struct part *parts) {
    static const char *const targets[] = {"cpu", "ascend-a2", "interpreter", "ascend-950"};
    static const char *const pipelines[] = {"unroll", "skew", "dynamic", "auto"};
    uint8_t choice = part_byte(parts[1], 0), switches = part_byte(parts[1], 1);
    const isotile_kernel_options as_parsed = {.last_pass = "parse"};
    char *parsed = translate(parts[0], as_parsed);
    if (!parsed)
        return;
    require_readable(parsed, as_parsed);
    isotile_kernel_options options = {.target = targets[choice % 4],
                                      .flags = switches % 8,
                                      .pipeline = pipelines[switches / 8 % 4],
                                      .emit = choice % 2 && choice & 4 ? "ascend-c" : NULL};
    char *text = translate(parts[0], options);
    fuzz_n_accepted += text != NULL;
    if (choice % 2 && !options.emit)
        require_readable(text, (isotile_kernel_options){0});
    else
        isotile_free(text);
}

/* ---- Pipe programs ---- */

static char memory[3 * TENSOR_BYTES];

static void *reach(void *context UNUSED, uint64_t address, size_t n_bytes) {
    uint64_t offset = address - FIRST_ADDRESS;
    return offset < sizeof memory && n_bytes <= sizeof memory - offset ? memory + offset : NULL;
}

static void simulate(const isotile_kernel *kernel, uint8_t switches, uint8_t number) {
    static const char *const formats[] = {"json", "text", "trace", "html"};
    isotile_kernel_info info = {sizeof info};
    isotile_kernel_get_info(kernel, &info);
    uint64_t arguments[MOST_PARAMETERS];
    size_t n_arguments = min_size(info.n_parameters, MOST_PARAMETERS), format = switches % 4;
    for (size_t i = 0, n_pointers = 0; i < n_arguments; i++)
        arguments[i] = strcmp(info.parameter_types[i], "ptr") == 0
                           ? FIRST_ADDRESS + n_pointers++ % 3 * TENSOR_BYTES
                           : number;
    isotile_launch_args args = {sizeof args, {1 + switches / 4 % 2, 1, 1}, arguments, n_arguments};
    uint64_t flags =
        (format > 1 ? ISOTILE_KEEP_TIMELINE : 0) | (switches & 8 ? ISOTILE_TIMING_ONLY : 0);
    isotile_simulate_options options = {sizeof options, flags, STEP_LIMIT, 1, reach};
    isotile_error err;
    isotile_simulation *simulation;
    char *report;
    fuzz_ok(isotile_kernel_simulate(kernel, &args, &options, &simulation, &err), &err);
    if (simulation &&
        fuzz_ok(isotile_simulation_render(simulation, formats[format], &report, &err), &err)) {
        if (format % 2 == 0)
            require_json(report, strlen(report));
        isotile_free(report);
        fuzz_n_accepted++;
    }
    isotile_simulation_close(simulation);
}

/* A program, two bytes for the launch, and the tensors' pattern. A program needs no checksum, so
 * only one seed has its own. */
void fuzz_pipe(const struct part *parts) {
    isotile_kernel_options options = {sizeof options};
    isotile_error err;
    isotile_kernel *kernel;
    if (!parts[0].string || !str_starts_with(parts[0].string, "pipe ") ||
        !fuzz_ok(isotile_kernel_compile(parts[0].data, parts[0].size, &options, &kernel, &err),
                 &err))
        return;
    uint8_t switches = part_byte(parts[1], 0);
    part_repeat(parts[2], memory, sizeof memory);
    simulate(kernel, switches, part_byte(parts[1], 1));
    isotile_kernel_close(kernel);
    if (switches & 16)
        isotile_free(translate(parts[0], (isotile_kernel_options){.emit = "ascend-c"}));
    else
        require_readable(translate(parts[0], (isotile_kernel_options){0}), options);
}
