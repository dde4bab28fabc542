#include "tile/pipe/file.h"

#include "base/hash.h"
#include "tile/pipe/program.h"

#define CHECKSUM "checksum "

enum {
    CHECKSUM_BYTES = 16,
    CHECKSUM_DIGITS = 2 * CHECKSUM_BYTES
};

struct checksum {
    char digits[CHECKSUM_DIGITS + 1];
};

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* Of the words, so that an editor or a checkout may change the ends of lines. */
static struct checksum checksum_of(const char *text, const char *end) {
    struct hasher hasher;
    struct checksum checksum;
    hasher_init(&hasher);
    for (const char *word = text; text <= end; text++) {
        if (text < end && !is_space(*text))
            continue;
        if (text > word)
            hasher_add_field(&hasher, word, (size_t)(text - word));
        word = text + 1;
    }
    hex_encode(hasher_finish(&hasher).bytes, CHECKSUM_BYTES, checksum.digits);
    return checksum;
}

/* Tests the last line if it is a checksum, and then hides it from the scanner. */
static void take_checksum(struct scanner *s, const char *start) {
    const char *end = s->end, *line;
    while (end > s->at && is_space(end[-1]))
        end--;
    for (line = end; line > s->at && line[-1] != '\n' && line[-1] != '\r';)
        line--;
    size_t n_label = strlen(CHECKSUM);
    if ((size_t)(end - line) < n_label || memcmp(line, CHECKSUM, n_label) != 0)
        return;
    struct slice given = {line + n_label, (size_t)(end - line) - n_label};
    if (!slice_is(given, checksum_of(start, line).digits))
        tile_malformed(s->program, "the pipe program does not match its checksum, so it is "
                                   "damaged; if you edited it, delete its last line");
    s->end = line;
}

bool pipe_is_file(struct scanner *s) {
    return scanner_sees(s, "pipe ");
}

void pipe_read(struct scanner *s) {
    struct tile_program *program = s->program;
    const char *start = s->at;
    scanner_expect(s, "pipe");
    int64_t version = scanner_integer(s);
    if (version != PIPE_FILE_VERSION)
        tile_fail(program, program->reading, ISOTILE_ERR_UNSUPPORTED,
                  "this pipe program has version %lld, and this isotile reads version %d",
                  (long long)version, PIPE_FILE_VERSION);
    take_checksum(s, start);
    scanner_expect(s, "chip");
    struct slice name = scanner_word(s);
    program->chip = chip_find(name.data, name.size);
    if (!program->chip)
        tile_fail(program, program->reading, ISOTILE_ERR_UNSUPPORTED,
                  "there is no chip `%.*s`; choose from: " CHIP_NAMES, SLICE(name));
    program->has_buffers = true;
    tile_read_kernel(s, pipe_verify);
}

void pipe_write(struct tile_program *program, const char *remark, struct buf *out) {
    size_t start = out->size;
    buf_printf(out, "pipe %d\nchip %s\n", PIPE_FILE_VERSION, program->chip->name);
    if (remark)
        buf_printf(out, "// %s\n", remark);
    tile_print_kernel(program, out);
    if (!out->failed)
        buf_printf(out, CHECKSUM "%s\n",
                   checksum_of(out->data + start, out->data + out->size).digits);
}
