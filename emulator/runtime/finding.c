#include "finding.h"

#include "acl/acl.h"
#include "base/buf.h"
#include "settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char recent[FINDING_BYTES];
static _Thread_local struct fault *diverted;

/* The warnings that were printed, as "\nrule call\n". */
static struct buf printed;
static pthread_mutex_t printed_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_first_warning(const char *rule, const char *call) {
    char key[160];
    snprintf(key, sizeof key, "\n%s %s\n", rule, call);
    pthread_mutex_lock(&printed_lock);
    bool is_first = !printed.data || !strstr(printed.data, key);
    if (is_first)
        buf_puts(&printed, key);
    pthread_mutex_unlock(&printed_lock);
    return is_first;
}

static void compose(const char *level, const char *rule, const char *call, const char *format,
                    va_list arguments) {
    char text[FINDING_BYTES - 256];
    vsnprintf(text, sizeof text, format, arguments);
    snprintf(recent, sizeof recent, "%.8s [%.40s] %.100s%s%.60s: %s", level, rule, call,
             diverted ? " on " : "", diverted ? diverted->stream_name : "", text);
}

static void print_recent(void) {
    fprintf(stderr, "isotile-npu: %s\n", recent);
}

static void raise_recent(aclError code) {
    print_recent();
    if (diverted && diverted->code == ACL_SUCCESS) {
        diverted->code = code;
        memcpy(diverted->message, recent, sizeof recent);
    }
}

aclError npu_error(aclError code, const char *rule, const char *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose("error", rule, call, format, arguments);
    va_end(arguments);
    raise_recent(code);
    return code;
}

aclError npu_warning(aclError code, const char *rule, const char *call, const char *format, ...) {
    if (!settings_is_checking())
        return ACL_SUCCESS;
    va_list arguments;
    va_start(arguments, format);
    compose(settings_is_strict() ? "error" : "warning", rule, call, format, arguments);
    va_end(arguments);
    if (settings_is_strict()) {
        raise_recent(code);
        return code;
    }
    if (is_first_warning(rule, call))
        print_recent();
    return ACL_SUCCESS;
}

void finding_set_recent(const char *message) {
    snprintf(recent, sizeof recent, "%s", message);
}

void finding_divert(struct fault *fault) {
    diverted = fault;
}

void finding_note_failure(aclError code, const char *call) {
    if (diverted && diverted->code == ACL_SUCCESS)
        npu_error(code, "device-fault", call, "the work failed with code %d", code);
}

const char *aclGetRecentErrMsg(void) {
    return recent;
}
