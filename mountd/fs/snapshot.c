#include "snapshot.h"

#include "topofs/base/limits.h"

#include <errno.h>

/*
 * Listings are rendered lazily, so two cannot be compared. A recent one is shared instead, which is
 * safe because a listing shows times in whole seconds.
 */
#define LISTING_REUSE_TIME SECOND

struct snapshot {
    GString *text;
    struct listing *rest; /* the part that is not rendered yet, or NULL */
    size_t length;
    msec created;
    uid_t user;
    unsigned handles;
};

static size_t bytes_of(const struct mount *mount, uid_t user)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(mount->snapshot_bytes, GUINT_TO_POINTER(user)));
}

static void set_bytes(struct mount *mount, uid_t user, size_t bytes)
{
    g_hash_table_insert(mount->snapshot_bytes, GUINT_TO_POINTER(user), GSIZE_TO_POINTER(bytes));
}

static void snapshot_free(struct snapshot *snapshot)
{
    g_clear_pointer(&snapshot->rest, listing_free);
    g_string_free(snapshot->text, true);
    g_free(snapshot);
}

void snapshot_release(struct handle *handle)
{
    struct snapshot *snapshot = g_steal_pointer(&handle->snapshot);
    if (!snapshot || --snapshot->handles > 0)
        return;
    g_assert(bytes_of(handle->mount, snapshot->user) >= snapshot->length);
    set_bytes(handle->mount, snapshot->user,
              bytes_of(handle->mount, snapshot->user) - snapshot->length);
    snapshot_free(snapshot);
}

static int attach(struct handle *handle, struct snapshot *snapshot)
{
    snapshot->handles++;
    snapshot_release(handle);
    handle->snapshot = snapshot;
    return 0;
}

static size_t bytes_without_own(const struct handle *handle)
{
    const struct snapshot *own = handle->snapshot;
    bool is_freed = own && own->handles == 1 && own->user == handle->user;
    return bytes_of(handle->mount, handle->user) - (is_freed ? own->length : 0);
}

/* Takes ownership of `text` and `rest`. A user's only snapshot is allowed whatever its length. */
static int attach_new(struct handle *handle, GString *text, struct listing *rest)
{
    struct snapshot *snapshot = g_new(struct snapshot, 1);
    *snapshot = (struct snapshot){
        .text = text,
        .rest = rest,
        .length = text->len + (rest ? listing_length_after_head(rest) : 0),
        .created = clock_steady(),
        .user = handle->user,
    };
    size_t used = bytes_without_own(handle);
    if (used > 0 && used + snapshot->length > LIMIT_SNAPSHOT_BYTES) {
        snapshot_free(snapshot);
        return EMFILE;
    }
    set_bytes(handle->mount, handle->user,
              bytes_of(handle->mount, handle->user) + snapshot->length);
    return attach(handle, snapshot);
}

/* The newest snapshot that was taken since the node last changed, or NULL. */
static struct snapshot *newest_of(const struct node *node)
{
    struct snapshot *newest = NULL;
    for (const GList *link = node->handles; link; link = link->next) {
        const struct handle *handle = link->data;
        struct snapshot *snapshot = handle->changed ? NULL : handle->snapshot;
        if (snapshot && (!newest || snapshot->created > newest->created))
            newest = snapshot;
    }
    return newest;
}

int snapshot_of_text(struct handle *handle, GString *text)
{
    struct snapshot *newest = newest_of(handle->node);
    if (!newest || !g_string_equal(newest->text, text))
        return attach_new(handle, text, NULL);
    g_string_free(text, true);
    return attach(handle, newest);
}

int snapshot_of_listing(struct handle *handle, const struct listing_format *format,
                        const struct view *view)
{
    struct snapshot *newest = newest_of(handle->node);
    if (newest && clock_steady() - newest->created < LISTING_REUSE_TIME)
        return attach(handle, newest);
    GString *head = g_string_new(NULL);
    return attach_new(handle, head, listing_open(head, format, view));
}

size_t snapshot_length(const struct snapshot *snapshot)
{
    return snapshot->length;
}

const GString *snapshot_text(struct snapshot *snapshot, size_t length)
{
    if (snapshot->rest && !listing_continue(snapshot->rest, snapshot->text, length))
        g_clear_pointer(&snapshot->rest, listing_free);
    return snapshot->text;
}
