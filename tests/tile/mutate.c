#include "tile/mutate.h"

#include "support/unit.h"
#include "tile/ir/scanner.h"

#include <ctype.h>

static int kind_of(char c) {
    return isdigit((uint8_t)c) ? 1 : isalpha((uint8_t)c) || c == '_' ? 2 : 0;
}

enum unit {
    NUMBER,
    NAME,
    VALUE,
    TOKEN,
    LINE,
    UNIT_COUNT
};

/* The first such piece from a random place on. At the text's end it is empty. */
static struct slice pick(const struct buf *text, enum unit unit, uint64_t *seed) {
    const char *first = text->data + random_below(seed, text->size + 1), *end;
    while (*first && (unit == NUMBER  ? kind_of(*first) != 1
                      : unit == NAME  ? kind_of(*first) != 2
                      : unit == VALUE ? *first != '%'
                                      : unit == LINE && *first != '\n'))
        first++;
    while (first > text->data && kind_of(*first) && kind_of(first[-1]) == kind_of(*first))
        first--;
    for (end = first + (*first != 0); *end; end++)
        if (unit == LINE    ? *end == '\n'
            : unit == VALUE ? !kind_of(*end)
                            : !kind_of(*first) || kind_of(*end) != kind_of(*first))
            break;
    return (struct slice){first, (size_t)(end - first)};
}

void mutate(struct buf *text, uint64_t *seed) {
    static const char *const numbers[] = {
        "0", "1", "2", "8", "16", "64", "-1", "16777216", "2147483648", "9223372036854775808"};
    enum unit unit = (enum unit)random_below(seed, UNIT_COUNT);
    struct slice old = pick(text, unit, seed), new = pick(text, unit, seed);
    size_t way = random_below(seed, 8);
    char byte = (char)random_u64(seed);
    const char *number = numbers[random_below(seed, COUNT_OF(numbers))];
    if (way == 0)
        new.size = 0;
    else if (way == 1)
        old.size = 0;
    else if (unit == TOKEN && way < 4)
        new = (struct slice){&byte, 1};
    else if (unit == NUMBER && way < 6)
        new = (struct slice){number, strlen(number)};
    struct buf made = {0};
    size_t before = (size_t)(old.data - text->data);
    buf_append(&made, text->data, before);
    buf_append(&made, new.data, new.size);
    buf_append(&made, old.data + old.size, text->size - before - old.size);
    buf_free(text);
    *text = made;
}
