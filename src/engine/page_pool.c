#include "engine/page_pool.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct page {
    struct digest key;
    struct page *same_bucket;
    struct page *older, *newer; /* in the ring of idle pages */
    uint32_t n_references, least_end;
    bool is_indexed, is_kept, is_drafted;
};

struct page_pool {
    size_t n_pages, n_kept, n_touched, n_referenced;
    struct page **buckets;
    /* The head of the ring of idle pages: first the blank ones, then the indexed ones by age. */
    struct page idle;
    struct page pages[];
};

isotile_status page_pool_create(size_t n_pages, size_t n_kept, struct page_pool **out,
                                isotile_error *err) {
    struct page_pool *pool = calloc(1, sizeof *pool + n_pages * sizeof *pool->pages);
    struct page **buckets = calloc(n_pages, sizeof *buckets);
    if (!pool || !buckets) {
        free(pool);
        free(buckets);
        return error_no_memory(err);
    }
    pool->n_pages = n_pages;
    pool->n_kept = n_kept;
    pool->buckets = buckets;
    pool->idle.older = pool->idle.newer = &pool->idle;
    *out = pool;
    return ISOTILE_OK;
}

void page_pool_destroy(struct page_pool *pool) {
    if (pool)
        free(pool->buckets);
    free(pool);
}

size_t page_pool_size(const struct page_pool *pool) {
    return pool->n_pages;
}

size_t page_pool_available(const struct page_pool *pool) {
    return pool->n_pages - pool->n_referenced;
}

/* The link that points to the page with this key, or else the NULL at the end of its bucket. */
static struct page **find_link(struct page_pool *pool, const struct digest *key) {
    uint64_t hash;
    memcpy(&hash, key->bytes, sizeof hash);
    struct page **link = &pool->buckets[hash % pool->n_pages];
    while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0)
        link = &(*link)->same_bucket;
    return link;
}

static int32_t reference(struct page_pool *pool, struct page *page) {
    if (page->n_references++ == 0) {
        pool->n_referenced++;
        if (page->newer) {
            page->newer->older = page->older;
            page->older->newer = page->newer;
        }
    }
    return (int32_t)(page - pool->pages);
}

static void forget(struct page_pool *pool, struct page *page) {
    if (page->is_indexed)
        *find_link(pool, &page->key) = page->same_bucket;
    page->is_indexed = false;
}

int32_t page_pool_take(struct page_pool *pool) {
    struct page *page = pool->idle.newer;
    bool has_blank = page != &pool->idle && !page->is_indexed;
    bool may_grow =
        pool->n_touched < min_size(pool->n_pages, pool->n_referenced + pool->n_kept + 1);
    if (!has_blank && may_grow)
        page = &pool->pages[pool->n_touched++];
    if (page == &pool->idle)
        return NO_PAGE;
    forget(pool, page);
    page->is_drafted = false;
    page->least_end = 0;
    return reference(pool, page);
}

bool *page_pool_draft_mark(struct page_pool *pool, int32_t page) {
    return &pool->pages[page].is_drafted;
}

uint32_t *page_pool_least_end(struct page_pool *pool, int32_t page) {
    return &pool->pages[page].least_end;
}

const struct digest *page_pool_key(const struct page_pool *pool, int32_t page) {
    return &pool->pages[page].key;
}

void page_pool_release(struct page_pool *pool, int32_t index) {
    struct page *page = &pool->pages[index];
    assert(page->n_references > 0);
    if (--page->n_references > 0)
        return;
    pool->n_referenced--;
    if (!page->is_kept)
        forget(pool, page);
    page->older = page->is_indexed ? pool->idle.older : &pool->idle;
    page->newer = page->older->newer;
    page->older->newer = page->newer->older = page;
}

struct digest page_key(const struct digest *before, const int32_t *tokens, size_t n_tokens) {
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, before->bytes, DIGEST_BYTES);
    crypto_hash_sha256_update(&state, (const uint8_t *)tokens, n_tokens * sizeof *tokens);
    struct digest key;
    crypto_hash_sha256_final(&state, key.bytes);
    return key;
}

void page_pool_publish(struct page_pool *pool, int32_t index, const struct digest *key,
                       bool is_kept) {
    struct page **link = find_link(pool, key), *page = &pool->pages[index];
    assert(!page->is_indexed || *link == page);
    page->key = *key;
    if (*link) {
        (*link)->is_kept |= is_kept;
        return;
    }
    page->is_indexed = true;
    page->is_kept = is_kept;
    page->same_bucket = NULL;
    *link = page;
}

bool page_pool_withdraw(struct page_pool *pool, int32_t page) {
    forget(pool, &pool->pages[page]);
    return pool->pages[page].is_kept;
}

int32_t page_pool_find(struct page_pool *pool, const struct digest *key) {
    struct page *page = *find_link(pool, key);
    return page ? (int32_t)(page - pool->pages) : NO_PAGE;
}

int32_t page_pool_share(struct page_pool *pool, const struct digest *key) {
    struct page *page = *find_link(pool, key);
    return page ? reference(pool, page) : NO_PAGE;
}
