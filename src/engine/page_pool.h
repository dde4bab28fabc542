/* page_pool: the bookkeeping of the KV cache's pages: reference counts, and an index of full pages
 * by the tokens that they and all pages before them hold.
 *
 * An indexed page is read-only. It keeps its content after its last reference is gone, until the
 * pool needs it again; then the one released longest ago goes first. Pages that were
 * used before are preferred to fresh ones, whose memory has never been touched. One thread at a
 * time. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

enum {
    NO_PAGE = -1
};

struct page_pool;

/* The pool takes fresh pages only while it has at most `n_kept` idle ones to forget. */
isotile_status page_pool_create(size_t n_pages, size_t n_kept, struct page_pool **pool,
                                isotile_error *err);
void page_pool_destroy(struct page_pool *pool);

size_t page_pool_size(const struct page_pool *pool);

/* How many pages have no reference. */
size_t page_pool_available(const struct page_pool *pool);

/* A page to write, with one reference, or NO_PAGE. */
int32_t page_pool_take(struct page_pool *pool);
void page_pool_release(struct page_pool *pool, int32_t page);

/* Whether a draft model, too, has its keys and values for the whole page.
 * A page is taken without. */
bool *page_pool_draft_mark(struct page_pool *pool, int32_t page);

/* Of a window page: the earliest position whose snapshot it may be part of. It is taken with 0. */
uint32_t *page_pool_least_end(struct page_pool *pool, int32_t page);

/* The key that a page was shared by or offered with. */
const struct digest *page_pool_key(const struct page_pool *pool, int32_t page);

/* The key of a page with these tokens, after the page with the key `before`. */
struct digest page_key(const struct digest *before, const int32_t *tokens, size_t n_tokens);

/* Indexes a full page, unless another has the key already. Unless some offer with that key says to
 * keep it, it leaves the index with its last reference. */
void page_pool_publish(struct page_pool *pool, int32_t page, const struct digest *key,
                       bool is_kept);

/* Takes a page out of the index, and returns whether it was to be kept. */
bool page_pool_withdraw(struct page_pool *pool, int32_t page);

/* The page with this key, or NO_PAGE. The second adds a reference. */
int32_t page_pool_find(struct page_pool *pool, const struct digest *key);
int32_t page_pool_share(struct page_pool *pool, const struct digest *key);
