/* call_format: how families of models write tool calls. One row drives both the grammar that holds
 * a model to the format and the reader that takes the calls out of its reply.
 *
 *     opening NAME after_name ARGUMENTS after_arguments { between NAME ... } end
 *
 * These parts are patterns. A space or line break stands for up to two of either, `~` for one
 * space, and `#` for a call's id. (This) is optional, and a marker may be a control token. At `!`
 * the reply is committed to the call, whatever else it might have been. All else stands for
 * itself. */
#pragma once

#include "grammar/trie.h"

enum {
    MOST_PATTERN_SPACES = 2,
    CALL_ID_CHARACTERS = 9 /* as Mistral's templates insist */
};

/* No tool's name has one of these. */
#define NAME_ENDS "\"<>[]{}\\! "

enum argument_notation {
    NOTATION_JSON,
    NOTATION_TAGGED, /* message/tagged.h */
    NOTATION_BARE    /* message/bare.h */
};

struct call_format {
    const char *name;
    const char *signs[3];       /* a chat template of this format has one of these */
    const char *other_sign;     /* one that has this is of another format */
    const char *sign_of_single; /* a template with this refuses a turn of several calls */
    const char *markers[6];
    const char *openings[3]; /* one without `!` needs it in `after_name` */
    const char *after_name, *after_arguments, *between, *end;
    const char *name_follows[2]; /* the reader finds these in turn, and then the name */
    const char *id_prefix;
    enum argument_notation notation;
    bool is_only_at_start; /* an opening elsewhere is text */
    bool has_channels;     /* the whole reply is as message/channels.h has it */
    bool may_cut_thought;  /* the control token of the first marker, which opens a call, ends one */
};

#define PARAMETER_OPENER "<parameter="
#define PARAMETER_CLOSER "</parameter>"

/* Fails, listing the names, if there is none such. */
const struct call_format *call_format_named(struct draft *draft, const char *name);

/* NULL if the template shows none. */
const struct call_format *call_format_of_template(const char *source);

struct expr *call_pattern_expr(struct draft *draft, const struct call_format *format,
                               const struct trie *trie, const char *pattern);

/* The control token that is spelled so, or NULL if the trie has none. */
struct expr *control_expr(struct draft *draft, const struct trie *trie, const char *marker);

/* A marker's text, or its control token if the trie has one. */
struct expr *marker_expr(struct draft *draft, const struct trie *trie, const char *marker);
