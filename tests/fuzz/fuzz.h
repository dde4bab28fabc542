/* fuzz: what the fuzz targets share. A target hands one input to a parser and to what lies behind
 * it, and ends the process if it sees a promise broken. A refusal is no fault. One thread. */
#pragma once

#include "base/buf.h"
#include "support/require.h"

/* An input is cut into parts at this line. Those that it lacks are empty. */
#define PART_SEPARATOR "\n====\n"

enum {
    MOST_PARTS = 12
};

struct part {
    const char *data; /* ends with its memory, so that a sanitizer sees any step past it */
    size_t size;
    const char *string; /* the same up to the first NUL, or NULL if it is empty */
};

/* Finds the parts without copying them, so they get no strings. Returns their number. */
size_t fuzz_split(const char *data, size_t size, struct part parts[MOST_PARTS]);

typedef void fuzz_fn(const struct part *parts);

/* The file of each says what its parts are. */
fuzz_fn fuzz_json, fuzz_gguf, fuzz_safetensors, fuzz_model, fuzz_tokenizer, fuzz_text, fuzz_jinja,
    fuzz_chat, fuzz_schema, fuzz_regex, fuzz_gbnf, fuzz_reply, fuzz_ttir, fuzz_pipe, fuzz_kv,
    fuzz_request;

/* `work` is the folder that seeds.py has filled. */
fuzz_fn *fuzz_begin(const char *target, const char *work);
void fuzz_run(fuzz_fn *target, const char *data, size_t size);

/* ---- For targets ---- */

/* Counts the inputs that a target has followed to its end. */
extern size_t fuzz_n_accepted;
extern isotile_error fuzz_last_refusal;

/* Whether the call succeeded. If it did not, requires a message of one line of UTF-8. */
bool fuzz_ok(isotile_status status, const isotile_error *err);

void require_utf8(const char *text, size_t n_bytes);
void require_json(const char *text, size_t n_bytes);

/* The byte at `index`, or 0 past the end. */
static inline uint8_t part_byte(struct part part, size_t index) {
    return index < part.size ? (uint8_t)part.data[index] : 0;
}

/* Fills memory with the part over and over, or with zeros if it is empty. */
void part_repeat(struct part part, void *out, size_t n_bytes);

struct fuzz_path {
    char text[1024];
};

/* A model that seeds.py has written, and a name in the process's own scratch folder. */
struct fuzz_path fuzz_fixture(const char *name);
struct fuzz_path fuzz_scratch(const char *name);

/* Write scratch files. The second removes the file of an empty part, and takes names up to NULL. */
void fuzz_write(const char *name, const void *data, size_t size);
void fuzz_write_parts(const char *const *names, const struct part *parts);

/* A fixture's tokenizer, opened once. `*kept` is a static of the caller. */
const isotile_tokenizer *fuzz_fixed_tokenizer(const char *name, isotile_tokenizer **kept);

/* Encodes, decodes and streams the text, renders a chat and builds a mask. */
void fuzz_use_tokenizer(const isotile_tokenizer *tokenizer, struct part text);

/* Follows a grammar by the tokens that `path` picks from its masks. Returns whether the reply may
 * end there, and appends its bytes to `text`. */
bool fuzz_walk(const isotile_tokenizer *tokenizer, const isotile_grammar *grammar, struct part path,
               struct buf *text);

/* Runs a request of `n_prompt` tokens to its end. Returns how many were cached, or 0
 * if it fails. */
size_t fuzz_generate(isotile_engine *engine, size_t n_prompt, isotile_sampling sampling);
