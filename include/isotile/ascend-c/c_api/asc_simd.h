/* isotile's stand-in for the calls of the 950. See model/core.h. This file has the flags, the
 * copies between GM and UB, and the scalar unit's accesses. */
#pragma once

#include "../model/cube.h"
#include "../model/registers.h"

#define block_idx (isotile::model::self->block)
#define ASCEND_IS_AIC (isotile::model::self->kind == 0)

inline void asc_init() {
}

inline uint32_t asc_get_sub_block_id() {
    return isotile::model::self->kind == 2;
}

enum event_t : uint32_t {
    EVENT_ID0,
    EVENT_ID1,
    EVENT_ID2,
    EVENT_ID3,
    EVENT_ID4,
    EVENT_ID5,
    EVENT_ID6,
    EVENT_ID7
};

inline void asc_sync_notify(pipe_t from, pipe_t to, event_t id, ISOTILE_SITE) {
    isotile::model::order("asc_sync_notify", site, ISOTILE_CALL_SET, from, to, id);
}

inline void asc_sync_wait(pipe_t from, pipe_t to, event_t id, ISOTILE_SITE) {
    isotile::model::order("asc_sync_wait", site, ISOTILE_CALL_WAIT, to, from, id);
}

inline void asc_sync_pipe(pipe_t pipe, ISOTILE_SITE) {
    isotile::model::order("asc_sync_pipe", site, ISOTILE_CALL_BARRIER, pipe);
}

inline void asc_sync(ISOTILE_SITE) {
    isotile::model::order("asc_sync", site, ISOTILE_CALL_BARRIER, PIPE_ALL);
}

namespace isotile::model {

/* The cube core knows the flags of its second vector core as 16 to 31. */
inline void cross(const char *name, Site site, isotile_call_kind kind, pipe_t pipe, uint32_t id) {
    bool is_second = self->kind == 0 && id >= 16;
    order(name, site, kind, pipe,
          self->kind ? ISOTILE_PIPE_OF_CUBE : ISOTILE_PIPE_OF_VECTOR0 + is_second,
          is_second ? id - 16 : id, ISOTILE_CALL_NEEDS_950);
}

inline thread_local uint32_t padding_bits;

/* What a pointer points to, for an emitted kernel's UB_AT and GM_AT. */
template <class T> struct Element {
    Address at;
    Site site;
    operator T() const {
        return get<T>("read", site, at);
    }
    void operator=(T value) const {
        put("write", site, at, value);
    }
};

template <class T> Element<T> element(isotile_memory memory, T *pointer, ISOTILE_SITE) {
    return {in(memory, pointer), site};
}

} // namespace isotile::model

#define UB_AT(pointer) isotile::model::element(ISOTILE_MEMORY_UB, pointer)
#define GM_AT(pointer) isotile::model::element(ISOTILE_MEMORY_GM, pointer)

inline void asc_sync_intra_arrive(pipe_t pipe, uint32_t id, ISOTILE_SITE) {
    isotile::model::cross("asc_sync_intra_arrive", site, ISOTILE_CALL_SET, pipe, id);
}

inline void asc_sync_intra_wait(pipe_t pipe, uint32_t id, ISOTILE_SITE) {
    isotile::model::cross("asc_sync_intra_wait", site, ISOTILE_CALL_WAIT, pipe, id);
}

template <class T> T asc_load_dev(T *pointer, ISOTILE_SITE) {
    using namespace isotile::model;
    return get<T>("asc_load_dev", site, in(ISOTILE_MEMORY_GM, pointer));
}

template <class T> void asc_store_dev(T *pointer, T value, ISOTILE_SITE) {
    using namespace isotile::model;
    put("asc_store_dev", site, in(ISOTILE_MEMORY_GM, pointer), value);
}

inline void asc_set_copy_pad_val(uint32_t bits) {
    isotile::model::padding_bits = bits;
}

/* Lengths and strides are in bytes, and the padding in elements. */
template <class T>
void asc_copy_gm2ub_align(T *to, T *from, uint16_t n_rows, uint32_t row_bytes, uint8_t n_left,
                          uint8_t n_right, bool pads, asc_load_l2_cache_mode, uint64_t from_stride,
                          uint32_t to_stride, ISOTILE_SITE) {
    using namespace isotile::model;
    const T padding = T(padding_bits);
    issue("asc_copy_gm2ub_align", site, PIPE_MTE2, ISOTILE_CALL_NEEDS_950, [=] {
        demand(n_left == 0, "padding on the left is not modelled");
        load_rows(in(ISOTILE_MEMORY_UB, to), in(ISOTILE_MEMORY_GM, from),
                  {n_rows, row_bytes, from_stride, to_stride}, pads ? n_right : 0, padding);
    });
}

template <class T>
void asc_copy_ub2gm_align(T *to, T *from, uint16_t n_rows, uint32_t row_bytes,
                          asc_store_l2_cache_mode, uint64_t to_stride, uint32_t from_stride,
                          ISOTILE_SITE) {
    using namespace isotile::model;
    issue("asc_copy_ub2gm_align", site, PIPE_MTE3, ISOTILE_CALL_NEEDS_950, [=] {
        copy_rows(in(ISOTILE_MEMORY_GM, to), in(ISOTILE_MEMORY_UB, from),
                  {n_rows, row_bytes, from_stride, to_stride});
    });
}

/* The length and the gaps are in 32-byte blocks. */
inline void asc_copy_ub2l1(void *to, void *from, uint16_t n_rows, uint16_t length,
                           uint16_t from_gap, uint16_t to_gap, ISOTILE_SITE) {
    using namespace isotile::model;
    issue("asc_copy_ub2l1", site, PIPE_MTE3, ISOTILE_CALL_NEEDS_950, [=] {
        copy_rows(in(ISOTILE_MEMORY_L1, to), in(ISOTILE_MEMORY_UB, from),
                  {n_rows, length * BLOCK, (length + from_gap) * BLOCK, (length + to_gap) * BLOCK});
    });
}
