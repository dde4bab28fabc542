/* What libFuzzer calls: fuzzer --target=NAME --work=FOLDER [its own flags].
 *
 * A mutation changes one part, so that a short config beside a long header gets its share. Besides
 * libFuzzer's changes of bytes, it swaps words, numbers and lines, and grafts JSON. */
#include "fuzz/fuzz.h"

#include "fuzz/graft.h"
#include "tile/mutate.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const char *data, size_t size);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size, const char *other,
                                 size_t other_size, char *out, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(char *data, size_t size, size_t most);

/* libFuzzer looks some of them up at run time. */
#define EXPORTED __attribute__((visibility("default")))

static fuzz_fn *target;

static const char *flag(char **argv, const char *name) {
    while (*argv && !str_starts_with(*argv, name))
        argv++;
    require(*argv);
    return *argv + strlen(name);
}

EXPORTED int LLVMFuzzerInitialize(const int *argc UNUSED, char ***argv) {
    target = fuzz_begin(flag(*argv, "--target="), flag(*argv, "--work="));
    return 0;
}

EXPORTED int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    fuzz_run(target, data, size);
    return 0;
}

/* Half of the time a byte's part, and else any. */
static size_t pick_part(const struct part *parts, size_t n_parts, size_t size, uint64_t *seed) {
    if (random_below(seed, 2))
        return random_below(seed, n_parts);
    const char *byte = parts[0].data + random_below(seed, size + 1);
    size_t index = 0;
    while (index + 1 < n_parts && parts[index + 1].data <= byte)
        index++;
    return index;
}

/* Writes the input with `fresh` in the place of `part`, if that fits. Frees `fresh`. */
static size_t replace(const char *data, size_t size, struct part part, struct buf fresh, char *out,
                      size_t most) {
    struct buf whole = {0};
    size_t before = (size_t)(part.data - data);
    buf_append(&whole, data, before);
    buf_append(&whole, fresh.data, fresh.size);
    buf_append(&whole, part.data + part.size, size - before - part.size);
    require(!whole.failed);
    size_t n_bytes = whole.size <= most ? whole.size : 0;
    memcpy(out, whole.data, n_bytes);
    buf_free(&whole);
    buf_free(&fresh);
    return n_bytes;
}

static struct buf mutated(struct part part, uint64_t *seed) {
    enum {
        MOST_GROWTH = 256
    };
    struct buf fresh = {0};
    if (random_below(seed, 2) && graft_json(part, part, &fresh, seed))
        return fresh;
    buf_append(&fresh, part.data, part.size);
    if (random_below(seed, 2) && !memchr(part.data, 0, part.size)) {
        mutate(&fresh, seed);
    } else {
        require(buf_extend(&fresh, MOST_GROWTH));
        buf_truncate(&fresh, LLVMFuzzerMutate(fresh.data, part.size, fresh.size));
    }
    return fresh;
}

EXPORTED size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned first_seed) {
    uint64_t seed = first_seed;
    struct part parts[MOST_PARTS];
    struct part part = parts[pick_part(parts, fuzz_split(data, size, parts), size, &seed)];
    size_t n_bytes = replace(data, size, part, mutated(part, &seed), data, most);
    return n_bytes ? n_bytes : LLVMFuzzerMutate(data, size, most);
}

/* Puts a stretch of the donor in the place of one of the host. Either may be empty, or all. */
static void splice(struct part host, struct part donor, struct buf *out, uint64_t *seed) {
    bool is_whole = random_below(seed, 4) == 0;
    size_t from = is_whole ? 0 : random_below(seed, donor.size + 1);
    size_t at = is_whole ? 0 : random_below(seed, host.size + 1);
    size_t rest = is_whole ? host.size : min_size(host.size, at + random_below(seed, 16));
    buf_append(out, host.data, at);
    buf_append(out, donor.data + from,
               is_whole ? donor.size : min_size(donor.size - from, random_below(seed, 128)));
    buf_append(out, host.data + rest, host.size - rest);
}

EXPORTED size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size, const char *other,
                                          size_t other_size, char *out, size_t most,
                                          unsigned first_seed) {
    uint64_t seed = first_seed;
    struct part hosts[MOST_PARTS], donors[MOST_PARTS];
    size_t index = pick_part(hosts, fuzz_split(data, size, hosts), size, &seed);
    if (index >= fuzz_split(other, other_size, donors))
        return 0;
    struct buf fresh = {0};
    if (!graft_json(hosts[index], donors[index], &fresh, &seed))
        splice(hosts[index], donors[index], &fresh, &seed);
    return replace(data, size, hosts[index], fresh, out, most);
}
