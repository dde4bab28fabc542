#include "hub/quantisation.h"

#include "base/ascii.h"
#include "base/buf.h"
#include "base/path.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_OFFER_BYTES = 600 /* leaves room in the message for the way out */
};

/* Q4_K_M is the usual trade of size against quality. All of these hold only types that we run. */
static const char *const defaults[] = {"Q4_K_M", "Q8_0",   "Q5_K_M", "Q6_K", "Q4_0",
                                       "Q4_K_S", "Q5_K_S", "Q5_0",   "Q5_1", "Q4_1",
                                       "BF16",   "F16",    "FP16",   "F32"};

/* The first place of a word, in either case, or NULL. */
static const char *find(const char *text, const char *word) {
    for (; *text; text++)
        if (ascii_compare_n(text, word, strlen(word)) == 0)
            return text;
    return NULL;
}

/* Whether the file is a whole model or the first part of one. Image projectors and calibration
 * data come as GGUF too. */
static bool is_model(const char *file) {
    struct path_part part;
    return str_ends_with(file, ".gguf") && !find(file, "mmproj") &&
           !str_starts_with(path_name(file), "imatrix") && !str_ends_with(file, ".imatrix.gguf") &&
           (!path_parse_part(file, &part) || part.number == 1);
}

/* Steps through the models of a listing. `*it` starts as json_object_iter gives it. */
static const char *next_model(json_t *listing, void **it) {
    while (*it) {
        const char *file = json_object_iter_key(*it);
        *it = json_object_iter_next(listing, *it);
        if (is_model(file))
            return file;
    }
    return NULL;
}

bool quantisation_is_offered(json_t *listing) {
    void *it = json_object_iter(listing);
    return next_model(listing, &it) != NULL;
}

static bool begins_word(const char *file, const char *at) {
    return at == file || strchr("-._/", at[-1]);
}

/* An underscore does not end a word, so that Q4_K does not pick Q4_K_M. */
static bool has_word(const char *file, const char *word) {
    for (const char *at = file; (at = find(at, word)); at++) {
        if (begins_word(file, at) && strchr("-./", at[strlen(word)]))
            return true;
    }
    return false;
}

/* The length of the file's own name without the ending and the part's number. */
static size_t stem_length(const char *file) {
    struct path_part part;
    const char *name = path_name(file);
    return path_parse_part(name, &part) ? part.stem_bytes : strlen(name) - strlen(".gguf");
}

/* The plainest name wins: model-Q4_K_M over model-UD-Q4_K_M, and a whole file over its split.
 * Gives a rival if another model has as good a claim. */
static const char *find_tagged(json_t *listing, const char *tag, const char **rival) {
    const char *best = NULL, *file;
    *rival = NULL;
    for (void *it = json_object_iter(listing); (file = next_model(listing, &it));) {
        if (!has_word(file, tag))
            continue;
        size_t length = stem_length(file);
        if (!best || length < stem_length(best)) {
            best = file;
            *rival = NULL;
        } else if (length == stem_length(best)) {
            if (strncmp(path_name(file), path_name(best), length) != 0 ||
                strlen(file) == strlen(best))
                *rival = file;
            else if (strlen(file) < strlen(best))
                best = file;
        }
    }
    return best;
}

/* Appends the tag that picks a file: its last word of a form like Q4_K_M or BF16, else its name. */
static void append_tag(struct buf *out, const char *file) {
    static const char *const prefixes[] = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP"};
    const char *tag = NULL;
    for (const char *at = file; *at; at++) {
        for (size_t i = 0; begins_word(file, at) && i < COUNT_OF(prefixes); i++) {
            size_t length = strlen(prefixes[i]);
            if (ascii_compare_n(at, prefixes[i], length) == 0 && isdigit((uint8_t)at[length]))
                tag = at;
        }
    }
    buf_append(out, tag ? tag : file, tag ? strcspn(tag, "-./") : strlen(file));
}

static isotile_status explain_miss(const struct hub_name *name, json_t *listing,
                                   isotile_error *err) {
    struct buf offer = {0};
    const char *file;
    for (void *it = json_object_iter(listing); (file = next_model(listing, &it));) {
        if (offer.size > MAX_OFFER_BYTES) {
            buf_puts(&offer, ", ...");
            break;
        }
        buf_puts(&offer, offer.size ? ", " : "");
        append_tag(&offer, file);
    }
    if (offer.failed || !offer.data)
        error_write(err, ISOTILE_ERR_NOT_FOUND, "%s has no GGUF files; leave out \":%s\"",
                    name->repository, name->tag);
    else
        error_write(err, ISOTILE_ERR_NOT_FOUND, "%s has no %s file; put one of these after %s: %s",
                    name->repository, *name->tag ? name->tag : "default",
                    *name->tag ? "the colon" : "its name and a colon", offer.data);
    buf_free(&offer);
    return ISOTILE_ERR_NOT_FOUND;
}

isotile_status quantisation_pick(const struct hub_name *name, json_t *listing, const char **file,
                                 isotile_error *err) {
    const char *rival = NULL;
    *file = *name->tag ? find_tagged(listing, name->tag, &rival) : NULL;
    for (size_t i = 0; !*name->tag && !*file && i < COUNT_OF(defaults); i++)
        *file = find_tagged(listing, defaults[i], &rival);
    if (rival)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s has both %s and %s; give the whole file name after a colon",
                         name->repository, *file, rival);
    if (!*name->tag && !*file) {
        void *it = json_object_iter(listing);
        const char *first = next_model(listing, &it);
        *file = next_model(listing, &it) ? NULL : first;
    }
    return *file ? ISOTILE_OK : explain_miss(name, listing, err);
}
