/* splitter: the steps that cut text into the words that BPE takes; the "pre-tokenizer".
 * Each step works on the pieces that the one before it made. A zeroed struct makes one word. */
#pragma once

#include "base/buf.h"
#include "text/fragment.h"
#include "text/pattern.h"

#define SPLIT_GPT2_PATTERN                                                                         \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

enum {
    SPLITTER_MAX_STEPS = 32
};

enum splitter_kind {
    SPLIT_PATTERN,    /* cuts at the matches of a pattern */
    SPLIT_SPACE_MARK, /* writes each space as a mark, and may put one first */
    SPLIT_BYTE_LEVEL  /* spells each byte in the byte-level alphabet */
};

/* What becomes of a match. */
enum split_behaviour {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS
};

/* Which pieces get a mark put first, unless they begin with one. */
enum split_prefix {
    PREFIX_NEVER,
    PREFIX_FIRST,
    PREFIX_ALWAYS
};

struct splitter_step {
    enum splitter_kind kind;
    struct pattern *pattern;        /* PATTERN */
    enum split_behaviour behaviour; /* PATTERN */
    bool invert;                    /* PATTERN: what lies between the matches counts as matching */
    char mark[5];                   /* SPACE_MARK: one character */
    enum split_prefix prefix;       /* SPACE_MARK */
};

struct splitter {
    struct splitter_step steps[SPLITTER_MAX_STEPS];
    size_t n_steps;
};

/* Takes over the step's pattern, also when it fails. */
isotile_status splitter_add(struct splitter *splitter, struct splitter_step step,
                            isotile_error *err);

/* Adds a step that cuts at a regular expression. */
isotile_status splitter_add_pattern(struct splitter *splitter, const char *expression,
                                    enum split_behaviour behaviour, isotile_error *err);

/* One thread's use of a splitter. Set the first five fields in a zeroed struct, and end with
 * splitting_free. */
struct splitting {
    const struct splitter *splitter;
    struct matcher *matcher;
    bool (*take_word)(void *user, const char *word, size_t n_bytes); /* false: out of memory */
    void *user;
    isotile_error *err;
    struct buf rewritten[SPLITTER_MAX_STEPS];
    size_t room_bytes; /* that all steps together may still write */
};

/* Hands over the fragment's words in order. None is empty. */
isotile_status splitting_run(struct splitting *splitting, struct fragment fragment);
void splitting_free(struct splitting *splitting);

void splitter_hash(const struct splitter *splitter, struct hasher *hasher);
void splitter_free(struct splitter *splitter);
