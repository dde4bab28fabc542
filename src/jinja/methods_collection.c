/* The methods of lists, tuples and dicts. */
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"

/* What cannot change needs no copy. */
BUILTIN(collection_copy) {
    return call->self;
}

BUILTIN(sequence_count) {
    int64_t count = 0;
    for (size_t i = 0; i < call->self.size; i++)
        count += jv_equal(run, *jv_at(call->self, i), call->arg[0]);
    return jv_int(count);
}

BUILTIN(sequence_index) {
    struct value part = jinja_slice(run, call->self, call->arg[1], call->arg[2], jv_int(1));
    size_t at = jlist_find(run, part, call->arg[0]);
    if (at == part.size)
        jinja_fail(run, "index() did not find its argument in the %s", jv_type(call->self));
    return jv_int((int64_t)(part.offset - call->self.offset + at));
}

BUILTIN(dict_get) {
    jv_require_hashable(run, call->arg[0]);
    const struct value *found = jdict_find(run, call->self, call->arg[0]);
    return found ? *found : jv_or(call->arg[1], jv_empty(KIND_NONE));
}

BUILTIN(dict_view) {
    return jdict_view(run, call->self, call->variant);
}

BUILTIN(dict_fromkeys) {
    struct value keys = jv_iterate(run, call->arg[0]), dict = jv_empty(KIND_DICT);
    for (size_t i = 0; i < keys.size; i++)
        jdict_set(run, &dict, *jv_at(keys, i), jv_or(call->arg[1], jv_empty(KIND_NONE)));
    return dict;
}

const struct builtin jinja_tuple_methods[] = {
    {"count", sequence_count, "value"},
    {"index", sequence_index, "value start? stop?"},
    {0},
};

const struct builtin jinja_list_methods[] = {
    {"copy", collection_copy, ""},
    {"count", sequence_count, "value"},
    {"index", sequence_index, "value start? stop?"},
    {"append"},
    {"clear"},
    {"extend"},
    {"insert"},
    {"pop"},
    {"remove"},
    {"reverse"},
    {"sort"},
    {0},
};

const struct builtin jinja_dict_methods[] = {
    {"copy", collection_copy, ""},
    {"fromkeys", dict_fromkeys, "iterable value?"},
    {"get", dict_get, "key default?"},
    {"items", dict_view, "", FLAVOUR_ITEMS},
    {"keys", dict_view, "", FLAVOUR_KEYS},
    {"values", dict_view, "", FLAVOUR_VALUES},
    {"clear"},
    {"pop"},
    {"popitem"},
    {"setdefault"},
    {"update"},
    {0},
};
