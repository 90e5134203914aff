#include "part_cache.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/spec/package.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

struct part_cache {
    const struct state_dir *state_dir;
    struct transfer_pool *pool;
    char *folder;
    GHashTable *parts;   /* of struct cached_part, by digest */
    GHashTable *fetches; /* of struct part_fetch, by digest */
};

struct cached_part {
    msec needed_at;
    bool is_checked;
    struct stat checked_file;
};

struct part_fetch {
    struct part_cache *cache;
    const struct version_part *part;
    struct transfer_run *run; /* or NULL */
    char *scratch;            /* the folder that it fetches into, or NULL while it only checks */
    GError *error;
};

static struct cached_part *add_part(struct part_cache *cache, const char *sha256)
{
    struct cached_part *part = g_new0(struct cached_part, 1);
    part->needed_at = clock_steady();
    g_hash_table_insert(cache->parts, g_strdup(sha256), part);
    return part;
}

struct part_cache *part_cache_new(const struct state_dir *state_dir, struct transfer_pool *pool)
{
    struct part_cache *cache = g_new(struct part_cache, 1);
    *cache = (struct part_cache){
        .state_dir = state_dir,
        .pool = pool,
        .folder = state_dir_private_path(state_dir, "parts"),
        .parts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .fetches = g_hash_table_new(g_str_hash, g_str_equal),
    };
    g_autoptr(GDir) folder = g_dir_open(cache->folder, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        if (sha256_is_valid(name))
            add_part(cache, name);
    }
    return cache;
}

void part_cache_free(struct part_cache *cache)
{
    g_assert(g_hash_table_size(cache->fetches) == 0);
    g_hash_table_unref(cache->fetches);
    g_hash_table_unref(cache->parts);
    g_free(cache->folder);
    g_free(cache);
}

char *part_cache_path(const struct part_cache *cache, const char *sha256)
{
    return g_build_filename(cache->folder, sha256, NULL);
}

bool part_cache_has(const struct part_cache *cache, const char *sha256)
{
    return g_hash_table_contains(cache->parts, sha256);
}

bool part_cache_is_checked(const struct part_cache *cache, const char *sha256)
{
    const struct cached_part *part = g_hash_table_lookup(cache->parts, sha256);
    g_autofree char *path = part_cache_path(cache, sha256);
    struct stat file;
    if (!part || !part->is_checked || stat(path, &file) != 0)
        return false;
    const struct stat *was = &part->checked_file;
    return file.st_ino == was->st_ino && file.st_size == was->st_size &&
           file.st_mtim.tv_sec == was->st_mtim.tv_sec &&
           file.st_mtim.tv_nsec == was->st_mtim.tv_nsec;
}

void part_cache_distrust(struct part_cache *cache, const char *sha256)
{
    struct cached_part *part = g_hash_table_lookup(cache->parts, sha256);
    if (part)
        part->is_checked = false;
}

void part_cache_mark_needed(struct part_cache *cache, const char *sha256)
{
    struct cached_part *part = g_hash_table_lookup(cache->parts, sha256);
    if (part)
        part->needed_at = clock_steady();
}

void part_cache_remove_unneeded(struct part_cache *cache, msec since)
{
    GHashTableIter parts;
    g_hash_table_iter_init(&parts, cache->parts);
    for (void *sha256, *value; g_hash_table_iter_next(&parts, &sha256, &value);) {
        const struct cached_part *part = value;
        if (part->needed_at >= since)
            continue;
        g_autofree char *path = part_cache_path(cache, sha256);
        folder_remover_discard(cache->state_dir->remover, path);
        g_hash_table_iter_remove(&parts);
    }
}

/* Fetching. */

static char *draft_path(const struct part_fetch *fetch)
{
    return g_build_filename(fetch->scratch, "part", NULL);
}

/* The folder of parts serves as a store, and a GET with no path only checks the digest. */
static void start_check(struct part_fetch *fetch)
{
    struct settings local = *fetch->cache->state_dir->settings;
    local.store = fetch->cache->folder;
    local.netrc_file = NULL;
    const struct transfer_job job = {
        .kind = TRANSFER_GET,
        .settings = &local,
        .object = fetch->part->sha256,
        .sha256 = fetch->part->sha256,
    };
    fetch->run = transfer_run_start(fetch->cache->pool, job, &fetch->error);
}

static bool write_inline(const struct version_part *part, const char *path, GError **error)
{
    g_autofree char *sha256 = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, part->bytes);
    if (strcmp(sha256, part->sha256) != 0)
        return fail(error, FAULT_INVALID,
                    "its stored files are damaged, so apply it again: their SHA-256 is wrong");
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 ||
        !files_write_all(fd, g_bytes_get_data(part->bytes, NULL), g_bytes_get_size(part->bytes)))
        return fail_errno(error, "cannot write %s", path);
    return true;
}

static void start_get(struct part_fetch *fetch)
{
    const struct version_part *part = fetch->part;
    fetch->scratch = state_dir_new_scratch_path(fetch->cache->state_dir);
    g_autofree char *draft = draft_path(fetch);
    if (!files_make_folder(fetch->scratch, 0700, &fetch->error))
        return;
    const struct transfer_job job = {
        .kind = TRANSFER_GET,
        .path = draft,
        .object = part->object,
        .url = part->url,
        .sha256 = part->sha256,
    };
    if (part->bytes)
        write_inline(part, draft, &fetch->error);
    else
        fetch->run = transfer_run_start(fetch->cache->pool, job, &fetch->error);
}

struct part_fetch *part_fetch_start(struct part_cache *cache, const struct version_part *part)
{
    g_assert(!part_cache_is_fetching(cache, part->sha256));
    struct part_fetch *fetch = g_new(struct part_fetch, 1);
    *fetch = (struct part_fetch){ .cache = cache, .part = part };
    g_hash_table_insert(cache->fetches, part->sha256, fetch);
    if (part_cache_has(cache, part->sha256) && !part->bytes)
        start_check(fetch);
    else
        start_get(fetch);
    return fetch;
}

static bool keep_part(struct part_fetch *fetch, GError **error)
{
    struct part_cache *cache = fetch->cache;
    g_autofree char *path = part_cache_path(cache, fetch->part->sha256);
    g_autofree char *draft = fetch->scratch ? draft_path(fetch) : NULL;
    if (draft && !files_make_folder(cache->folder, 0700, error))
        return false;
    struct stat file;
    if ((draft && rename(draft, path) != 0) || stat(path, &file) != 0)
        return fail_errno(error, "cannot make %s", path);
    struct cached_part *part = add_part(cache, fetch->part->sha256);
    part->is_checked = true;
    part->checked_file = file;
    return true;
}

bool part_fetch_poll(struct part_fetch *fetch, GError **error)
{
    const struct transfer_status *status = fetch->run ? transfer_run_status(fetch->run) : NULL;
    /* The old file stays until a good one replaces it, since the check itself may be at fault. */
    if (status && status->error && !fetch->scratch) {
        log_warning("a kept file fails its check, and is fetched again: %s",
                    status->error->message);
        g_clear_pointer(&fetch->run, transfer_run_free);
        start_get(fetch);
        status = fetch->run ? transfer_run_status(fetch->run) : NULL;
    }
    if (status && !status->has_ended)
        return false;

    const GError *failure = status ? status->error : fetch->error;
    if (failure)
        g_propagate_error(error, g_error_copy(failure));
    else
        keep_part(fetch, error);
    return true;
}

void part_fetch_free(struct part_fetch *fetch)
{
    g_hash_table_remove(fetch->cache->fetches, fetch->part->sha256);
    transfer_run_free(fetch->run);
    if (fetch->scratch)
        folder_remover_discard(fetch->cache->state_dir->remover, fetch->scratch);
    g_free(fetch->scratch);
    g_clear_error(&fetch->error);
    g_free(fetch);
}

bool part_cache_is_fetching(const struct part_cache *cache, const char *sha256)
{
    return g_hash_table_contains(cache->fetches, sha256);
}

char *part_cache_describe_fetch(const struct part_cache *cache, const char *sha256)
{
    const struct part_fetch *fetch = g_hash_table_lookup(cache->fetches, sha256);
    return fetch && fetch->run ? transfer_run_describe(fetch->run, fetch->part->size) : NULL;
}
