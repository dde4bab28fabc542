/* isotile: finds the command, runs it, and turns its status into a message and an exit status. */
#include "base/file.h"
#include "base/suggestion.h"
#include "cli/cli_ranks.h"
#include "cli/help.h"
#include "cli/parse.h"
#include "cli/print.h"
#include "cli/progress.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

static const struct command *const commands[] = {
    &run_command,   &chat_command,     &serve_command,    &route_command,  &batch_command,
    &score_command, &tokenize_command, &bench_command,    &verify_command, &pull_command,
    &info_command,  &compile_command,  &simulate_command,
};

static int finish(isotile_status status, const isotile_error *err) {
    progress_clear();
    /* A reader that has had enough, as `head` has, needs no complaint. */
    if (status != ISOTILE_OK && status != ISOTILE_ERR_CANCELLED)
        fprintf(stderr, "isotile: %s\n", err->message);
    return status == ISOTILE_OK ? EXIT_DONE : EXIT_FAILED;
}

static int print_and_finish(struct buf *text) {
    isotile_error err;
    return finish(print_buf(text, &err), &err);
}

static int refuse_usage(const struct command *command, const isotile_error *err) {
    fprintf(stderr, "isotile: %s (see `isotile %s --help`)\n", err->message, command->name);
    return EXIT_USAGE;
}

static int run_command_line(const struct command *command, char **arguments) {
    isotile_error err;
    struct options options;
    int exit_status;
    if (options_parse(command, arguments, &options, &err) != ISOTILE_OK) {
        exit_status = err.status == ISOTILE_ERR_MEMORY ? finish(err.status, &err)
                                                       : refuse_usage(command, &err);
    } else if (options.help) {
        struct buf text = {0};
        help_command(&text, command);
        exit_status = print_and_finish(&text);
    } else {
        isotile_status status = cli_ranks_run(command, &options, &err);
        bool is_usage = status == ISOTILE_ERR_INVALID && command->finds_wrong_usage;
        exit_status = is_usage ? refuse_usage(command, &err) : finish(status, &err);
    }
    options_free(&options);
    return exit_status;
}

static int dispatch(const char *name, char **arguments) {
    struct suggestion suggestion = {name, strlen(name)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return run_command_line(commands[i], arguments);
        suggestion_offer(&suggestion, commands[i]->name);
    }
    if (suggestion.best)
        print_note("isotile: there is no command \"%s\"; did you mean %s?", name, suggestion.best);
    else
        print_note("isotile: %s\"%s\" (see `isotile --help`)",
                   name[0] == '-' ? "a command must come before " : "there is no command ", name);
    return EXIT_USAGE;
}

static void prepare_process(void) {
    /* With these ignored, the write fails instead, and unfinished files get removed. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A file that we open must not take the number of a standard stream that was closed. */
    int fd;
    do
        fd = open("/dev/null", O_RDONLY);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv) {
    prepare_process();
    const char *first = argc > 1 ? argv[1] : "";
    bool asks_help = !strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help");
    if (asks_help && argc > 2)
        return dispatch(argv[2], (char *[]){"--help", NULL});

    struct buf text = {0};
    if (strcmp(first, "--version") == 0)
        buf_printf(&text, "isotile %s\n", isotile_version());
    else if (asks_help || argc < 2)
        help_overview(&text, commands, COUNT_OF(commands));
    else
        return dispatch(first, argv + 2);
    if (argc > 1)
        return print_and_finish(&text);
    write_all(STDERR_FILENO, text.data, text.size);
    buf_free(&text);
    return EXIT_USAGE;
}
