/* A name is resolved by the first of these that works:
 *   1. The cache alone, if a saved listing shows that the snapshot has all that the model needs.
 *   2. The hub at the cached commit, so that fetching a missing file never changes the model.
 *   3. The hub at the newest commit. A refresh begins here.
 *   4. If the hub cannot be asked and nobody saved a listing, the files that the snapshot has. */
#include "hub/hub.h"

#include "base/file.h"
#include "hub/choose.h"
#include "hub/download.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct resolver {
    const struct hub_request *request;
    struct hub_name name;
    struct hub_settings settings;
    struct cache cache;
    struct remote remote;
    bool hub_has_answered;
    const char *commit; /* of the attempt under way; it and `choice` describe the result */
    struct hub_choice choice;
};

static struct cache_path snapshot_file(const struct resolver *resolver, const char *file) {
    return cache_path(&resolver->cache, "snapshots/%s/%s", resolver->commit, file);
}

static isotile_status choose(struct resolver *resolver, const char *commit, json_t *listing,
                             isotile_error *err) {
    resolver->commit = commit;
    hub_choice_free(&resolver->choice);
    if (resolver->request->is_adapter)
        return choose_adapter(&resolver->name, listing, &resolver->choice, err);
    return choose_files(&resolver->name, listing, resolver->request->skip_weights,
                        &resolver->choice, err);
}

/* ---- From the cache ---- */

static isotile_status require_chosen(const struct resolver *resolver, isotile_error *err) {
    for (size_t i = 0; i < resolver->choice.n_files; i++) {
        const char *file = resolver->choice.files[i];
        if (!path_is_file(snapshot_file(resolver, file).text))
            return error_set(err, ISOTILE_ERR_NOT_FOUND, "its file %s is missing", file);
    }
    return ISOTILE_OK;
}

/* The error says in a few words what the cache lacks. */
static isotile_status use_listing(struct resolver *resolver, const char *commit, json_t *listing,
                                  isotile_error *err) {
    if (choose(resolver, commit, listing, NULL) != ISOTILE_OK)
        return error_set(err, ISOTILE_ERR_NOT_FOUND, "only other files of its repository are");
    TRY(require_chosen(resolver, err));
    if (!resolver->choice.is_sharded)
        return ISOTILE_OK;
    TRY(choose_shards(snapshot_file(resolver, SHARD_INDEX).text, &resolver->choice, err));
    return require_chosen(resolver, err);
}

static isotile_status use_cache(struct resolver *resolver, const char *commit, bool may_guess,
                                isotile_error *err) {
    json_t *listing = cache_read_listing(&resolver->cache, commit);
    isotile_status status = ISOTILE_OK;
    if (!listing) {
        /* A GGUF file that was asked for by its tag needs nothing beside it. */
        listing = json_object();
        if (!listing)
            return error_no_memory(err);
        if (may_guess || *resolver->name.tag)
            status = cache_list_snapshot(&resolver->cache, commit, listing, err);
    }
    if (status == ISOTILE_OK)
        status = use_listing(resolver, commit, listing, err);
    json_decref(listing);
    return status;
}

/* ---- From the hub ---- */

static isotile_status check_room(const struct resolver *resolver, const struct remote_file *files,
                                 size_t n_files, isotile_error *err) {
    uint64_t needed = 0, available = cache_free_bytes(&resolver->cache);
    for (size_t i = 0; i < n_files; i++) {
        if (__builtin_add_overflow(needed, download_missing_bytes(&resolver->cache, &files[i]),
                                   &needed))
            needed = UINT64_MAX;
    }
    if (needed <= available)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_IO,
                     "the disk is too full for %s: it needs %s but %s has %s free; free some "
                     "space, or set HF_HOME to a folder on another disk",
                     resolver->name.repository, human_size(needed).text, resolver->cache.root,
                     human_size(available).text);
}

static isotile_status fetch_files(const struct resolver *resolver, const struct remote_file *files,
                                  size_t n_files, json_t *listing, isotile_error *err) {
    const struct cache *cache = &resolver->cache;
    TRY(check_room(resolver, files, n_files, err));
    for (size_t i = 0; i < n_files; i++) {
        TRY(download_blob(resolver->request, &resolver->remote, cache, &files[i], err));
        if (i == 0) /* no sooner, so that a failure leaves nothing behind */
            TRY(cache_write_listing(cache, resolver->commit, listing, err));
        TRY(cache_link(cache, resolver->commit, files[i].name, files[i].etag, err));
    }
    return ISOTILE_OK;
}

/* Fetches the chosen files from `first` on. All are looked up before any is downloaded, so that a
 * missing shard or a small disk shows at once. */
static isotile_status fetch_chosen(const struct resolver *resolver, size_t first, json_t *listing,
                                   isotile_error *err) {
    const struct hub_choice *choice = &resolver->choice;
    struct remote_file *files = calloc(choice->n_files, sizeof *files);
    size_t n_files = 0;
    isotile_status status = files ? ISOTILE_OK : error_no_memory(err);
    for (size_t i = first; status == ISOTILE_OK && i < choice->n_files; i++) {
        const char *file = choice->files[i];
        if (!resolver->request->refresh && path_is_file(snapshot_file(resolver, file).text))
            continue;
        files[n_files].name = file;
        status = remote_describe(&resolver->remote, &files[n_files++], err);
    }
    if (status == ISOTILE_OK)
        status = fetch_files(resolver, files, n_files, listing, err);
    free(files);
    return status;
}

static isotile_status fetch_model(struct resolver *resolver, const char *revision, json_t *listing,
                                  isotile_error *err) {
    TRY(remote_list(&resolver->remote, revision, listing, err));
    resolver->hub_has_answered = true;
    TRY(choose(resolver, resolver->remote.commit, listing, err));
    TRY(fetch_chosen(resolver, 0, listing, err));
    if (resolver->choice.is_sharded) {
        size_t first_shard = resolver->choice.n_files;
        TRY(choose_shards(snapshot_file(resolver, SHARD_INDEX).text, &resolver->choice, err));
        TRY(fetch_chosen(resolver, first_shard, listing, err));
    }
    /* If nothing had to be fetched, this only spares the next run a request, and may fail. */
    cache_write_listing(&resolver->cache, resolver->commit, listing, NULL);
    /* Last, so that the model that the revision meant until now stays usable meanwhile. */
    return cache_write_ref(&resolver->cache, resolver->name.revision, resolver->commit, err);
}

static isotile_status use_hub(struct resolver *resolver, const char *revision, isotile_error *err) {
    if (resolver->settings.is_offline)
        return error_set(err, ISOTILE_ERR_NETWORK,
                         "HF_HUB_OFFLINE forbids asking the hub; unset it");
    if (!resolver->remote.http)
        TRY(http_create(&resolver->settings, &resolver->remote.http, err));
    json_t *listing = json_object();
    isotile_status status =
        listing ? fetch_model(resolver, revision, listing, err) : error_no_memory(err);
    json_decref(listing);
    if (status != ISOTILE_OK)
        cache_remove_if_empty(&resolver->cache);
    return status;
}

/* ---- Either ---- */

/* `commit` is room for the cached commit, which the result may refer to. */
static isotile_status resolve_name(struct resolver *resolver, char *commit, isotile_error *err) {
    const char *model = resolver->request->model, *revision = resolver->name.revision;
    if (resolver->request->refresh) {
        isotile_status status = use_hub(resolver, revision, err);
        if (status == ISOTILE_ERR_NETWORK && !resolver->hub_has_answered)
            error_prefix(err, "cannot pull %s", model);
        return status;
    }

    bool is_known = cache_read_ref(&resolver->cache, revision, commit);
    if (is_known && use_cache(resolver, commit, false, NULL) == ISOTILE_OK)
        return ISOTILE_OK;
    isotile_status status = use_hub(resolver, is_known ? commit : revision, err);
    if (status == ISOTILE_ERR_NOT_FOUND && is_known && strcmp(commit, revision) != 0)
        status = use_hub(resolver, revision, err);
    if (status == ISOTILE_OK || resolver->hub_has_answered)
        return status;

    isotile_error lack;
    if (is_known && use_cache(resolver, commit, true, &lack) == ISOTILE_OK)
        return ISOTILE_OK;
    if (status == ISOTILE_ERR_NETWORK && is_known)
        error_prefix(err, "%s is not in the cache (%s)", model, lack.message);
    else if (status == ISOTILE_ERR_NETWORK)
        error_prefix(err, "%s is neither a local path nor in the cache at %s", model,
                     resolver->cache.root);
    return status;
}

static isotile_status copy_path(const char *text, char **path, isotile_error *err) {
    *path = strdup(text);
    return *path ? ISOTILE_OK : error_no_memory(err);
}

isotile_status hub_resolve(const struct hub_request *request, char **path, isotile_error *err) {
    *path = NULL;
    struct stat info;
    if (stat(request->model, &info) == 0)
        return copy_path(request->model, path, err);
    int failure = errno;
    struct resolver resolver = {.request = request};
    isotile_status status = name_parse(request->model, &resolver.name, err);
    if (status != ISOTILE_OK)
        return failure == ENOENT ? status : file_error(err, "open", request->model, failure);

    char cached_commit[COMMIT_DIGITS + 1];
    resolver.remote = (struct remote){.settings = &resolver.settings, .name = &resolver.name};
    status = settings_read(&resolver.settings, err);
    if (status == ISOTILE_OK) {
        cache_init(&resolver.cache, resolver.settings.cache_root, resolver.name.repository);
        status = resolve_name(&resolver, cached_commit, err);
    }
    if (status == ISOTILE_OK) {
        struct cache_path found =
            resolver.choice.is_gguf ? snapshot_file(&resolver, resolver.choice.files[0])
                                    : cache_path(&resolver.cache, "snapshots/%s", resolver.commit);
        status = copy_path(found.text, path, err);
    }
    hub_choice_free(&resolver.choice);
    http_destroy(resolver.remote.http);
    settings_free(&resolver.settings);
    return status;
}
