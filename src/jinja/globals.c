/* The functions that every template can call: Jinja's, and the two that transformers adds. */
#include "base/ascii.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/repr.h"
#include "jinja/str.h"

#include <string.h>

enum {
    MAX_RANGE = 100000 /* as in Jinja2's sandbox */
};

BUILTIN(global_range) {
    bool has_start = call->arg[1].kind != KIND_ABSENT;
    int64_t start = has_start ? jv_integer(run, call->arg[0]) : 0;
    int64_t stop = jv_integer(run, call->arg[has_start]);
    int64_t step = jv_integer(run, jv_or(call->arg[2], jv_int(1)));
    if (step == 0)
        jinja_fail(run, "a range's step cannot be zero");
    struct value range = jv_empty(KIND_RANGE);
    jlist_add(run, &range, jv_int(start));
    jlist_add(run, &range, jv_int(stop));
    jlist_add(run, &range, jv_int(step));
    for (int64_t at = start; step > 0 ? at < stop : at > stop;) {
        if (range.size == RANGE_HEAD + MAX_RANGE)
            jinja_fail(run, "a range cannot have more than %d items", MAX_RANGE);
        jlist_add(run, &range, jv_int(at));
        if (__builtin_add_overflow(at, step, &at))
            break;
    }
    return jv_part(range, RANGE_HEAD, range.size);
}

static void set_all(struct run *run, struct value *dict, struct value source) {
    jv_require_defined(run, source);
    struct value pairs =
        source.kind == KIND_DICT ? jdict_view(run, source, FLAVOUR_ITEMS) : jv_iterate(run, source);
    for (size_t i = 0; i < pairs.size; i++) {
        struct value pair = jlist_as_pair(run, *jv_at(pairs, i));
        jdict_set(run, dict, *jv_at(pair, 0), *jv_at(pair, 1));
    }
}

BUILTIN(global_dict) {
    struct value dict = jv_empty(KIND_DICT), positional = call->rest.positional;
    if (positional.size > 1)
        jinja_fail(run, "dict() and namespace() take at most one positional argument");
    if (positional.size > 0)
        set_all(run, &dict, *jv_at(positional, 0));
    set_all(run, &dict, call->rest.named);
    return dict;
}

BUILTIN(global_namespace) {
    return jv_namespace(run, global_dict(run, call));
}

BUILTIN(global_joiner) {
    struct value joiner = jv_record(run, KIND_JOINER, 2);
    *jv_at(joiner, JOINER_SEPARATOR) = jv_or(call->arg[0], jstr_own(run, ", "));
    return joiner;
}

BUILTIN(global_cycler) {
    if (call->rest.positional.size == 0)
        jinja_fail(run, "cycler() needs something to cycle through");
    struct value cycler = jv_record(run, KIND_CYCLER, 2);
    *jv_at(cycler, CYCLER_ITEMS) = call->rest.positional;
    *jv_at(cycler, CYCLER_POSITION) = jv_int(0);
    return cycler;
}

BUILTIN(cycler_next) {
    struct value items = *jv_at(call->self, CYCLER_ITEMS);
    int64_t at = jv_at(call->self, CYCLER_POSITION)->integer;
    *jv_at(call->self, CYCLER_POSITION) = jv_int((at + 1) % items.size);
    return *jv_at(items, (size_t)at);
}

BUILTIN(cycler_reset) {
    *jv_at(call->self, CYCLER_POSITION) = jv_int(0);
    return jv_empty(KIND_NONE);
}

BUILTIN(global_raise_exception) {
    struct value message = jv_to_string(run, call->arg[0]);
    jinja_fail(run, "%.*s", JSTR_ARGS(message));
}

/* Formats the directive at the start of `format`, such as "%d" or "%-d", and returns its length. */
static size_t add_directive(struct run *run, struct value *text, struct value format) {
    size_t last = 1 + ascii_is_one_of(jstr_code(format, 1), "-_0^#EO");
    int32_t letter = jstr_code(format, last);
    bool is_data = jstr_has_data(run, jv_part(format, 0, min_size(last + 1, format.size)));
    if (letter <= 0 || letter >= 0x80) {
        jstr_append(run, text, jv_part(format, 0, last));
        return last;
    }
    /* Python's "now" has microseconds, which we pin to zero, and no time zone. */
    char directive[4] = {0}, output[64];
    memcpy(directive, jstr_text(format), last + 1);
    jinja_spend(run, 10);
    if (letter == 'f')
        jstr_puts(run, text, "000000", is_data);
    else if (letter != 'z' && letter != 'Z')
        jstr_add(run, text, output, strftime(output, sizeof output, directive, run->now), is_data);
    return last + 1;
}

BUILTIN(global_strftime_now) {
    struct value format = jv_string(run, call->arg[0]), text = jv_empty(KIND_STRING);
    while (format.size > 0) {
        size_t n_used = jstr_next(format, 0);
        if (jstr_has_at(format, 0, "%"))
            n_used = add_directive(run, &text, format);
        else
            jstr_append(run, &text, jv_part(format, 0, n_used));
        format = jstr_from(format, n_used);
    }
    return text;
}

const struct builtin jinja_cycler_methods[] = {
    {"next", cycler_next, ""},
    {"reset", cycler_reset, ""},
    {0},
};

const struct builtin jinja_globals[] = {
    {"cycler", global_cycler, "*"},
    {"dict", global_dict, "*"},
    {"joiner", global_joiner, "sep?"},
    {"namespace", global_namespace, "*"},
    {"raise_exception", global_raise_exception, "message"},
    {"range", global_range, "start stop? step?"},
    {"strftime_now", global_strftime_now, "format"},
    {0},
};
