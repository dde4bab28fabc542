/* flags: the table of every flag, which both the parser and the help text walk. */
#pragma once

#include "cli/command.h"

enum flag_kind {
    FLAG_SWITCH, /* bool */
    FLAG_TEXT,   /* const char * */
    FLAG_CHOICE, /* const char *, one of `choices` */
    FLAG_LIST,   /* struct text_list; the flag may be repeated */
    FLAG_COUNT,  /* uint64_t */
    FLAG_INT32,  /* int32_t, not negative */
    FLAG_BYTES,  /* uint64_t, with a suffix such as M or G */
    FLAG_REAL    /* float */
};

struct flag {
    const char *name;
    enum flag_group group;
    enum flag_kind kind;
    size_t offset;     /* in struct options */
    const char *value; /* its name in the help text */
    const char *help;
    char letter;
    bool excludes_least;
    double least, most;           /* of a number; `most` 0: whatever the type holds */
    const char *const *choices;   /* ends with NULL */
    const char *needs, *excludes; /* another flag, in the commands that take it */
};

extern const struct flag flags[];
extern const size_t n_flags;

/* Overrides the model's default settings with those that the command line gave. */
void flags_apply_sampling(const struct options *options, isotile_sampling *sampling);

static inline bool flag_is_given(const struct options *options, const struct flag *flag) {
    return options->given[flag - flags];
}
