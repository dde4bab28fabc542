#include "cli/progress.h"

#include "base/clock.h"
#include "cli/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BAR_COLUMNS = 20,
    PLAIN_STEPS = 4 /* lines for one job, at most, when standard error is no terminal */
};

static const double redraw_seconds = 0.1, plain_seconds = 1;

static struct {
    char label[256];
    double started, last_shown;
    uint64_t first_done; /* a resumed download does not start at 0 */
    unsigned step;
    bool is_finished, is_on_screen;
} display;

void progress_clear(void) {
    if (display.is_on_screen)
        fputs("\r\x1b[K", stderr);
    display.is_on_screen = false;
}

static void draw_bar(double fraction, const char *amount) {
    static const char filled[BAR_COLUMNS + 1] = "####################";
    struct winsize window;
    bool has_size = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    isotile_error line; /* cleans the label, which a server chose */
    error_write(&line, ISOTILE_OK, "%.32s [%-*.*s] %s", display.label, BAR_COLUMNS,
                (int)(fraction * BAR_COLUMNS), filled, amount);
    /* A line that wraps could not be redrawn. */
    fprintf(stderr, "\r%.*s\x1b[K", (has_size ? window.ws_col : 80) - 1, line.message);
    display.is_on_screen = true;
}

/* Whether there is something to show now. A total of 0 is unknown. */
static bool is_due(const char *label, uint64_t done, uint64_t total) {
    double now = clock_seconds();
    if (strncmp(label, display.label, sizeof display.label - 1) != 0) {
        snprintf(display.label, sizeof display.label, "%s", label);
        display.started = display.last_shown = now;
        display.first_done = done;
        display.step = 0;
        display.is_finished = false;
    }
    if (display.is_finished)
        return false;
    display.is_finished = total && done >= total;
    unsigned step = 1 + (total ? (unsigned)(PLAIN_STEPS * (double)done / (double)total) : 0);
    double waited = now - display.last_shown;
    bool is_time = isatty(STDERR_FILENO) ? waited >= redraw_seconds
                                         : waited >= plain_seconds && step > display.step;
    if (!is_time && !display.is_finished)
        return false;
    display.last_shown = now;
    display.step = step;
    return true;
}

static void show(uint64_t done, uint64_t total, const char *amount) {
    if (isatty(STDERR_FILENO) && !display.is_finished) {
        draw_bar(total ? (double)done / (double)total : 0, amount);
        return;
    }
    progress_clear();
    print_note("%s: %s", display.label, amount);
}

static bool show_download(void *user, const char *file, uint64_t done, uint64_t total) {
    (void)user;
    if (!is_due(file, done, total))
        return true;
    char amount[96];
    if (display.is_finished || !total) {
        snprintf(amount, sizeof amount, "%s", human_size(done).text);
    } else {
        double gained = done > display.first_done ? (double)(done - display.first_done) : 0;
        snprintf(amount, sizeof amount, "%s of %s, %s/s", human_size(done).text,
                 human_size(total).text,
                 human_size((uint64_t)(gained / (display.last_shown - display.started))).text);
    }
    show(done, total, amount);
    return true;
}

const isotile_hub_options progress_hub_options = {sizeof progress_hub_options, show_download};

void progress_show_count(const char *label, uint64_t done, uint64_t total, const char *unit) {
    if (!is_due(label, done, total))
        return;
    char amount[64];
    snprintf(amount, sizeof amount, "%" PRIu64 " of %" PRIu64 " %s", done, total, unit);
    show(done, total, amount);
}
