#include "preparation.h"

#include "worker_setup.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"

enum {
    UNPACKS_AT_ONCE = 2
};

struct preparation {
    struct preparation_context *context;
    struct version_contents *contents;
    const struct version_part *awaited; /* the part that it last waited for, or NULL */
    struct part_fetch *fetch;           /* of `awaited`, unless another preparation fetches that */
    GPtrArray *unpacks;                 /* of struct copy_unpack, oldest first */
};

struct copy_unpack {
    struct folder_remover *remover;
    char *folder; /* NULL once it is a finished copy */
    struct transfer_run *run;
};

static void copy_unpack_free(void *item)
{
    struct copy_unpack *unpack = item;
    transfer_run_free(unpack->run);
    if (unpack->folder)
        folder_remover_discard(unpack->remover, unpack->folder);
    g_free(unpack->folder);
    g_free(unpack);
}

struct preparation *preparation_new(struct preparation_context *context,
                                    struct version_contents *contents)
{
    struct preparation *preparation = g_new(struct preparation, 1);
    *preparation = (struct preparation){
        .context = context,
        .contents = contents,
        .unpacks = g_ptr_array_new_with_free_func(copy_unpack_free),
    };
    return preparation;
}

void preparation_free(struct preparation *preparation)
{
    g_clear_pointer(&preparation->fetch, part_fetch_free);
    g_ptr_array_unref(preparation->unpacks);
    version_contents_free(preparation->contents);
    g_free(preparation);
}

/* Parts. */

/* Prefers one that no other preparation is fetching. NULL if none is missing. */
static const struct version_part *find_missing_part(const struct preparation *preparation,
                                                    bool must_be_checked)
{
    const struct part_cache *cache = preparation->context->parts;
    const struct version_part *missing = NULL;
    EACH (const struct version_part, part, preparation->contents->parts) {
        if ((must_be_checked ? part_cache_is_checked : part_cache_has)(cache, part->sha256))
            continue;
        missing = part;
        if (!part_cache_is_fetching(cache, part->sha256))
            break;
    }
    return missing;
}

static bool may_fetch(const struct preparation *preparation, bool is_urgent)
{
    const struct preparation_context *context = preparation->context;
    const struct version_part *part = preparation->awaited;
    bool is_local = part->bytes || part_cache_has(context->parts, part->sha256);
    enum transfer_rank rank = !is_urgent ? RANK_BACKGROUND : is_local ? RANK_LOCAL : RANK_REMOTE;
    return !part_cache_is_fetching(context->parts, part->sha256) &&
           transfer_pool_admits(&context->pool, rank);
}

/* Fetches one part at a time. Afterwards `awaited` is NULL if all are here. */
static bool obtain_parts(struct preparation *preparation, bool is_urgent, GError **error)
{
    for (;;) {
        g_autoptr(GError) failure = NULL;
        if (preparation->fetch && !part_fetch_poll(preparation->fetch, &failure))
            return true;
        g_clear_pointer(&preparation->fetch, part_fetch_free);
        if (failure) {
            if (preparation->awaited->url)
                g_prefix_error(&failure, "[download] %s: ", preparation->awaited->target);
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        preparation->awaited = find_missing_part(preparation, is_urgent);
        if (!preparation->awaited || !may_fetch(preparation, is_urgent))
            return true;
        preparation->fetch = part_fetch_start(preparation->context->parts, preparation->awaited);
    }
}

/* Copies. */

static struct transfer_run *run_unpack(struct preparation *preparation, const char *folder,
                                       GError **error)
{
    struct preparation_context *context = preparation->context;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct transfer_part));
    EACH (const struct version_part, part, preparation->contents->parts) {
        char *path = part_cache_path(context->parts, part->sha256);
        g_ptr_array_add(paths, path);
        struct transfer_part source = { path, part->target, part->url ? part->url : "its files" };
        g_array_append_val(parts, source);
    }
    const struct transfer_job job = {
        .kind = TRANSFER_UNPACK,
        .path = folder,
        .parts = (const void *)parts->data,
        .part_count = parts->len,
        .account = context->state_dir->account,
    };
    return transfer_run_start(&context->pool, job, error);
}

static bool start_unpack(struct preparation *preparation, GError **error)
{
    const struct state_dir *state_dir = preparation->context->state_dir;
    struct copy_unpack *unpack = g_new(struct copy_unpack, 1);
    *unpack = (struct copy_unpack){
        .remover = state_dir->remover,
        .folder = state_dir_new_scratch_path(state_dir),
    };
    g_ptr_array_add(preparation->unpacks, unpack);
    g_autofree char *parent = g_path_get_dirname(unpack->folder);
    if (files_make_folder(parent, 0700, error) && files_make_folder(unpack->folder, 0700, error))
        unpack->run = run_unpack(preparation, unpack->folder, error);
    return unpack->run != NULL;
}

static bool finish_unpack(struct preparation *preparation, struct copy_unpack *unpack,
                          GError **error)
{
    const GError *failure = transfer_run_status(unpack->run)->error;
    /* The bundle comes last, since the program needs an empty folder. A download still wins. */
    if (!failure)
        return worker_setup_add_bundle(unpack->folder, preparation->contents->bundle,
                                       preparation->context->state_dir->account, error);
    /* The disk may have damaged a part, which the next attempt will then find. */
    EACH (const struct version_part, part, preparation->contents->parts)
        part_cache_distrust(preparation->context->parts, part->sha256);
    g_propagate_error(error, g_error_copy(failure));
    return false;
}

static bool collect_copies(struct preparation *preparation, GPtrArray *copies, GError **error)
{
    for (guint i = preparation->unpacks->len; i-- > 0;) {
        struct copy_unpack *unpack = preparation->unpacks->pdata[i];
        if (!transfer_run_status(unpack->run)->has_ended)
            continue;
        if (!finish_unpack(preparation, unpack, error))
            return false;
        g_ptr_array_add(copies, g_steal_pointer(&unpack->folder));
        g_ptr_array_remove_index(preparation->unpacks, i);
    }
    return true;
}

static bool may_unpack(const struct preparation *preparation, int lacking)
{
    int running = (int)preparation->unpacks->len;
    return running < MIN(lacking, UNPACKS_AT_ONCE) &&
           transfer_pool_admits(&preparation->context->pool, running ? RANK_EXTRA : RANK_LOCAL);
}

bool preparation_advance(struct preparation *preparation, GPtrArray *copies, int wanted,
                         GError **error)
{
    if (!collect_copies(preparation, copies, error))
        return true;
    int lacking = MAX(wanted - (int)copies->len, 0);
    if ((int)preparation->unpacks->len > lacking)
        g_ptr_array_set_size(preparation->unpacks, lacking);

    if (!obtain_parts(preparation, lacking > 0, error))
        return true;
    if (preparation->awaited)
        return false;
    while (may_unpack(preparation, lacking)) {
        if (!start_unpack(preparation, error))
            return true;
    }
    return lacking == 0;
}

char *preparation_describe(const struct preparation *preparation, int version)
{
    const struct version_part *part = preparation->awaited;
    g_autofree char *progress = NULL;
    if (part) {
        progress = part_cache_describe_fetch(preparation->context->parts, part->sha256);
    } else if (preparation->unpacks->len > 0) {
        const struct copy_unpack *oldest = preparation->unpacks->pdata[0];
        progress = transfer_run_describe(oldest->run, UNKNOWN);
    }
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s version %d: %s", part ? "fetching" : "unpacking", version,
                    progress ? progress : "waiting for other transfers");
    if (part && part->url)
        g_string_append_printf(text, " (%s)", part->target);
    return g_string_free(text, false);
}
