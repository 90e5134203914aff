#include "state_file.h"

#include "../fs/attributes.h"

#include <errno.h>

static int take_snapshot(struct handle *handle)
{
    struct node *node = handle->node;
    if (node->gone)
        return ENOENT;
    struct view view = node_view(handle->mount, node->parent);
    if (node->type->listing)
        return snapshot_of_listing(handle, node->type->listing, &view);

    GString *text = g_string_new(NULL);
    node->type->render(text, &view);
    /* In the middle of an update, the text may have changed before notify_change is called. */
    if (text->len != node->size)
        node_invalidate_attributes(handle->mount, node);
    return snapshot_of_text(handle, text);
}

static size_t current_size(struct mount *mount, struct node *node)
{
    if (node->gone)
        return node->size;
    struct view view = node_view(mount, node->parent);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!node->type->listing) {
        node->type->render(text, &view);
        return text->len;
    }
    struct listing *listing = listing_open(text, node->type->listing, &view);
    size_t size = text->len + listing_length_after_head(listing);
    listing_free(listing);
    return size;
}

/* The kernel caches one size for all callers, so it may cache only while all would get the same. */
static bool is_same_for_all(const struct node *node)
{
    for (const GList *link = node->handles; link; link = link->next) {
        if (((const struct handle *)link->data)->changed)
            return false;
    }
    return !node->type->uses_clock && !node->type->listing;
}

void state_file_stat(fuse_req_t request, struct node *node, struct handle *open)
{
    struct stat_answer answer = { .mtime = node->mtime, .cacheable = is_same_for_all(node) };
    if (open && (handle_is_in_use(open) || node->gone)) {
        answer.size = snapshot_length(open->snapshot);
        answer.mtime = open->mtime;
    } else {
        answer.size = node->type->ops->size(fuse_req_userdata(request), node);
    }
    attributes_reply(request, node, &answer);
}

static int renew(struct handle *handle)
{
    int error = handle->node->type->ops->open(handle);
    if (!error)
        handle_note_text(handle);
    return error;
}

void state_file_read(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    bool again = handle_starts_again(handle, snapshot_length(handle->snapshot), size, offset);
    int error = again ? renew(handle) : 0;
    if (error) {
        fuse_reply_err(request, error);
        return;
    }
    handle_note_read(handle, snapshot_length(handle->snapshot), size, offset);
    handle_reply_text(request, snapshot_text(handle->snapshot, (size_t)offset + size), size,
                      offset);
}

const struct node_ops state_file = {
    .size = current_size,
    .stat = state_file_stat,
    .open = take_snapshot,
    .read = state_file_read,
};

const struct node_ops mappable_state_file = {
    .page_cache = PAGE_CACHE_IF_CURRENT,
    .size = current_size,
    .stat = state_file_stat,
    .open = take_snapshot,
    .read = state_file_read,
};
