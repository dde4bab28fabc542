#include "tile/pipe/file.h"

#include "base/ascii.h"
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

static void add_words(struct hasher *hasher, const char *text, const char *end) {
    for (const char *word = text; text <= end; text++) {
        if (text < end && !ascii_is_space(*text))
            continue;
        if (text > word)
            hasher_add_field(hasher, word, (size_t)(text - word));
        word = text + 1;
    }
}

/* Of the words around its own line, so that an editor or a checkout may change the
 * ends of lines. */
static struct checksum checksum_of(const char *start, struct slice line, const char *end) {
    struct hasher hasher;
    struct checksum checksum;
    hasher_init(&hasher);
    add_words(&hasher, start, line.data);
    add_words(&hasher, line.data + line.size, end);
    hex_encode(hasher_finish(&hasher).bytes, CHECKSUM_BYTES, checksum.digits);
    return checksum;
}

static bool is_checksum(struct slice line) {
    return line.size >= strlen(CHECKSUM) && memcmp(line.data, CHECKSUM, strlen(CHECKSUM)) == 0;
}

static void test_checksum(const struct scanner *s, const char *start, struct slice line) {
    struct slice given = {line.data + strlen(CHECKSUM), line.size - strlen(CHECKSUM)};
    if (!slice_is(given, checksum_of(start, line, s->end).digits))
        tile_malformed(s->program, "the pipe program does not match its checksum, so it is "
                                   "damaged or cut short; if you edited it, delete the line "
                                   "that begins with `checksum`");
}

/* The compiler puts it before the kernel, where a file that is cut short cannot lose it. */
static void take_leading_checksum(struct scanner *s, const char *start) {
    if (!scanner_sees(s, CHECKSUM))
        return;
    const char *line = s->at;
    scanner_expect(s, CHECKSUM);
    scanner_word(s);
    test_checksum(s, start, (struct slice){line, (size_t)(s->at - line)});
}

/* Tests the last line if it is a checksum, and then hides it from the scanner. */
static void take_trailing_checksum(struct scanner *s, const char *start) {
    const char *end = s->end, *first;
    while (end > s->at && ascii_is_space(end[-1]))
        end--;
    for (first = end; first > s->at && first[-1] != '\n' && first[-1] != '\r';)
        first--;
    struct slice line = {first, (size_t)(end - first)};
    if (!is_checksum(line))
        return;
    test_checksum(s, start, line);
    s->end = first;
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
    scanner_expect(s, "chip");
    struct slice name = scanner_word(s);
    program->chip = chip_find(name.data, name.size);
    if (!program->chip)
        tile_fail(program, program->reading, ISOTILE_ERR_UNSUPPORTED,
                  "there is no chip `%.*s`; choose from: " CHIP_NAMES, SLICE(name));
    take_leading_checksum(s, start);
    take_trailing_checksum(s, start);
    program->has_buffers = true;
    tile_read_kernel(s, pipe_verify);
}

void pipe_write(struct tile_program *program, const char *remark, struct buf *out) {
    size_t start = out->size;
    buf_printf(out, "pipe %d\nchip %s\n", PIPE_FILE_VERSION, program->chip->name);
    size_t line = out->size;
    buf_printf(out, CHECKSUM "%*s\n", CHECKSUM_DIGITS, "");
    size_t line_bytes = out->size - line;
    if (remark)
        buf_printf(out, "// %s\n", remark);
    tile_print_kernel(program, out);
    if (out->failed)
        return;
    struct checksum checksum = checksum_of(
        out->data + start, (struct slice){out->data + line, line_bytes}, out->data + out->size);
    memcpy(out->data + line + strlen(CHECKSUM), checksum.digits, CHECKSUM_DIGITS);
}
