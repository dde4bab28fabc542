#include "fuzz/graft.h"

#include "base/json.h"

static const char extremes[] =
    "[null, true, false, 0, 1, 2, 3, -1, 7, 33, 255, 4096, 65536, 2147483647, 2147483648,"
    " 4294967296, 9223372036854775807, -9223372036854775808, 0.5, -0.0, 1e-320, 1e39, -1e308,"
    " \"\", \" \", \"\\u0000\", \"\\\"\\\\\\n\", \"\\ud83e\\udd89\", [], {}, [[]], [{}], [null]]";

/* A member or an item. In an empty container it has no value. */
struct place {
    json_t *container, *value;
    const char *key;
    size_t index;
};

static struct place pick_place(json_t *container, uint64_t *seed) {
    struct place place = {container, .key = ""};
    size_t n = json_array_size(container) + json_object_size(container);
    if (n == 0)
        return place;
    place.index = random_below(seed, n);
    place.value = json_array_get(container, place.index);
    void *member = json_object_iter(container);
    for (size_t i = 0; member && i < place.index; i++)
        member = json_object_iter_next(container, member);
    if (member)
        place =
            (struct place){container, json_object_iter_value(member), json_object_iter_key(member)};
    bool descends =
        (json_is_array(place.value) || json_is_object(place.value)) && random_below(seed, 4) != 0;
    return descends ? pick_place(place.value, seed) : place;
}

/* Takes over the value. NULL drops the old one. */
static void put(struct place place, json_t *value) {
    if (json_is_object(place.container) && value)
        json_object_set_new(place.container, place.key, value);
    else if (json_is_object(place.container))
        json_object_del(place.container, place.key);
    else if (value)
        json_array_set_new(place.container, place.index, value);
    else
        json_array_remove(place.container, place.index);
}

static json_t *extreme(const json_t *old, uint64_t *seed) {
    if (json_is_integer(old) && random_below(seed, 2)) {
        uint64_t n = (uint64_t)json_integer_value(old);
        const uint64_t near[] = {n + 1, n - 1, 2 * n, n / 2};
        return json_integer((json_int_t)near[random_below(seed, COUNT_OF(near))]);
    }
    static json_t *list;
    list = list ? list : json_loads(extremes, JSON_ALLOW_NUL, NULL);
    return json_deep_copy(json_array_get(list, random_below(seed, json_array_size(list))));
}

static void change(json_t *host, json_t *donor, uint64_t *seed) {
    struct place place = pick_place(host, seed), gift = pick_place(donor, seed);
    size_t way = random_below(seed, 8);
    if (way == 0)
        put(place, NULL);
    else if (way < 3)
        put(place, extreme(place.value, seed));
    else if (way < 5)
        put(place, json_deep_copy(way == 3 ? gift.value : gift.container));
    else if (json_is_array(place.container))
        json_array_insert_new(place.container, place.index, json_deep_copy(gift.value));
    else
        json_object_set_new(place.container, gift.key, json_deep_copy(gift.value));
}

static int append(const char *text, size_t n_bytes, void *out) {
    buf_append(out, text, n_bytes);
    return 0;
}

bool graft_json(struct part host_text, struct part donor_text, struct buf *out, uint64_t *seed) {
    json_t *host = json_loadb(host_text.data, host_text.size, JSON_ALLOW_NUL, NULL);
    json_t *donor =
        host ? json_loadb(donor_text.data, donor_text.size, JSON_ALLOW_NUL, NULL) : NULL;
    bool is_json = donor;
    if (is_json) {
        change(host, donor, seed);
        json_dump_callback(host, append, out, JSON_COMPACT);
    }
    json_decref(host);
    json_decref(donor);
    return is_json;
}
