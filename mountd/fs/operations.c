#include "operations.h"

#include "../files/inbox.h"
#include "../inotify/touch_queue.h"
#include "access.h"
#include "attributes.h"
#include "caller.h"
#include "snapshot.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LARGEST_WRITE = 128 * KIB,
};

static struct mount *mount_of(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

static struct handle *handle_of(const struct fuse_file_info *file)
{
    return (struct handle *)(uintptr_t)file->fh; /* NOLINT(performance-no-int-to-ptr) */
}

static bool is_from_helper(fuse_req_t request)
{
    return touch_queue_is_helper(mount_of(request)->touch_queue, request);
}

/* If `error` is not 0, answers with it and returns true. Answering frees the request. */
static bool reply_if_error(fuse_req_t request, int error)
{
    if (error)
        fuse_reply_err(request, error);
    return error != 0;
}

/*
 * Returns the node if it is in the tree and the caller has the `wanted` access. Otherwise this
 * answers the request with an error and returns NULL, as do the other find_ functions.
 */
static struct node *find_node(fuse_req_t request, fuse_ino_t inode, int wanted)
{
    struct mount *mount = mount_of(request);
    struct node *node = node_by_inode(mount, inode);
    int error = !node || node->gone ? ESTALE : access_check(mount, request, node, wanted);
    return reply_if_error(request, error) ? NULL : node;
}

static void on_init(void *mount, struct fuse_conn_info *connection)
{
    connection->max_read = LARGEST_READ;
    connection->max_write = LARGEST_WRITE;
    /* With atomic O_TRUNC, `echo > control` would leave the kernel sure that the size is 0. */
    connection->want &= ~(unsigned)FUSE_CAP_ATOMIC_O_TRUNC;
    ((struct mount *)mount)->initialized = true;
}

static void on_lookup(fuse_req_t request, fuse_ino_t inode, const char *name)
{
    struct mount *mount = mount_of(request);
    struct node *child = NULL;
    if (is_from_helper(request)) {
        child = touch_queue_lookup(mount->touch_queue, node_by_inode(mount, inode), name);
    } else {
        struct node *folder = find_node(request, inode, X_OK);
        if (!folder || reply_if_error(request, strlen(name) > NAME_MAX ? ENAMETOOLONG : 0))
            return;
        child = node_child(folder, name);
        if (!child && folder->type->ops->find)
            child = folder->type->ops->find(mount, folder, name);
    }
    if (reply_if_error(request, child ? 0 : ENOENT))
        return;
    if (!child->looked_up && !child->gone && child->type->ops->fill)
        child->type->ops->fill(mount, child);
    child->looked_up = true;
    attributes_reply_entry(request, child);
}

/* A file that is gone still answers fstat(), as an unlinked one does. */
static struct node *find_node_for_stat(fuse_req_t request, fuse_ino_t inode)
{
    struct node *node = node_by_inode(mount_of(request), inode);
    bool answers =
        node && (!node->gone || (node->handles && !node->children) || is_from_helper(request));
    return reply_if_error(request, answers ? 0 : ESTALE) ? NULL : node;
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    struct node *node = find_node_for_stat(request, inode);
    if (node)
        attributes_reply_stat(request, node, file ? handle_of(file) : NULL);
}

static void on_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *attributes, int which,
                       G_GNUC_UNUSED struct fuse_file_info *file)
{
    struct mount *mount = mount_of(request);
    struct node *node = find_node_for_stat(request, inode);
    if (!node)
        return;
    bool is_touch = is_from_helper(request) &&
                    touch_queue_expected_node(mount->touch_queue, TOUCH_MODIFY) == node;
    if (!is_touch && reply_if_error(request, access_check(mount, request, node, W_OK)))
        return;
    /* Outside the inbox, accept and ignore a new size or time: tools set them before they write. */
    int error = which & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) ? EPERM : 0;
    if (inbox_contains(node))
        error = inbox_set_attributes(mount, node, attributes, which);
    else if (node->type->ops == &inbox_folder)
        error = 0; /* `cp -a app/. inbox` gives it the mode of `app` */
    if (!reply_if_error(request, error))
        attributes_reply_change(request, node);
}

static void on_access(fuse_req_t request, fuse_ino_t inode, int wanted)
{
    const struct node *node = find_node(request, inode, wanted);
    if (node)
        fuse_reply_err(request, 0);
}

static void on_readlink(fuse_req_t request, fuse_ino_t inode)
{
    const struct node *node = find_node(request, inode, R_OK);
    if (!node)
        return;
    g_autoptr(GBytes) bytes = inbox_read(node, NULL);
    if (reply_if_error(request, bytes ? 0 : EIO))
        return;
    g_autofree char *target = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    fuse_reply_readlink(request, target);
}

/* Only the inbox and the folders in it let users add and remove names. */
static struct node *find_writable_folder(fuse_req_t request, fuse_ino_t inode)
{
    struct node *folder = find_node(request, inode, W_OK | X_OK);
    if (!folder)
        return NULL;
    bool in_inbox = inbox_contains(folder) || folder->type->ops == &inbox_folder;
    return reply_if_error(request, in_inbox ? 0 : EPERM) ? NULL : folder;
}

static void make_node(fuse_req_t request, fuse_ino_t inode, const char *name, mode_t mode,
                      const char *target)
{
    struct mount *mount = mount_of(request);
    struct node *node = NULL;
    if (is_from_helper(request)) {
        node = touch_queue_expected_node(mount->touch_queue, TOUCH_CREATE);
        if (!reply_if_error(request, node ? 0 : EPERM))
            attributes_reply_entry(request, node);
        return;
    }
    uid_t user = fuse_req_ctx(request)->uid;
    struct node *folder = find_writable_folder(request, inode);
    if (!folder ||
        reply_if_error(request, inbox_make(mount, folder, name, mode, target, user, &node)))
        return;
    node->looked_up = true;
    attributes_reply_entry(request, node);
}

/* There is no `create` handler, so the kernel creates a file with mknod and then opens it. */
static void on_mknod(fuse_req_t request, fuse_ino_t inode, const char *name, mode_t mode,
                     G_GNUC_UNUSED dev_t device)
{
    make_node(request, inode, name, mode, NULL);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t inode, const char *name, mode_t mode)
{
    make_node(request, inode, name, S_IFDIR | mode, NULL);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t inode, const char *name)
{
    make_node(request, inode, name, S_IFLNK | ACCESSPERMS, target);
}

static void on_link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t new_inode, const char *name)
{
    struct node *node = find_node(request, inode, W_OK);
    struct node *folder = node ? find_writable_folder(request, new_inode) : NULL;
    struct node *link = NULL;
    if (!folder ||
        reply_if_error(request, inbox_link(mount_of(request), node, folder, name, &link)))
        return;
    link->looked_up = true;
    attributes_reply_entry(request, link);
}

/* If the inotify helper sent the request, this answers it, changes nothing and returns true. */
static bool reply_if_helper(fuse_req_t request, enum touch_action action)
{
    if (!is_from_helper(request))
        return false;
    fuse_reply_err(request,
                   touch_queue_expected_node(mount_of(request)->touch_queue, action) ? 0 : EPERM);
    return true;
}

static struct node *find_writable_child(fuse_req_t request, fuse_ino_t inode, const char *name)
{
    const struct node *folder = find_writable_folder(request, inode);
    const struct node *child = folder ? node_child(folder, name) : NULL;
    if (!folder || reply_if_error(request, child ? 0 : ENOENT))
        return NULL;
    return find_node(request, child->inode, W_OK);
}

static void on_remove(fuse_req_t request, fuse_ino_t inode, const char *name)
{
    if (reply_if_helper(request, TOUCH_DELETE))
        return;
    struct node *node = find_writable_child(request, inode, name);
    if (node)
        fuse_reply_err(request, inbox_remove(mount_of(request), node));
}

static void on_rename(fuse_req_t request, fuse_ino_t inode, const char *name, fuse_ino_t new_inode,
                      const char *new_name, unsigned flags)
{
    if (reply_if_helper(request, TOUCH_RENAME))
        return;
    struct node *node = find_writable_child(request, inode, name);
    struct node *folder = node ? find_writable_folder(request, new_inode) : NULL;
    if (!folder || reply_if_error(request, flags & RENAME_WHITEOUT ? EINVAL : 0))
        return;
    struct node *replaced = node_child(folder, new_name);
    if (replaced && (reply_if_error(request, flags & RENAME_NOREPLACE ? EEXIST : 0) ||
                     !find_node(request, replaced->inode, W_OK)))
        return;
    if (flags & RENAME_EXCHANGE)
        fuse_reply_err(request,
                       replaced ? inbox_exchange(mount_of(request), node, replaced) : ENOENT);
    else
        fuse_reply_err(request, inbox_rename(mount_of(request), node, folder, new_name, replaced));
}

static void reply_open(fuse_req_t request, struct handle *handle, struct fuse_file_info *file)
{
    const struct node_ops *ops = handle->node->type->ops;
    file->fh = (uintptr_t)handle;
    /* Through the page cache, a reader could get parts of two versions of a file. */
    file->direct_io = !handle->node->children && ops->page_cache != PAGE_CACHE_ALWAYS;
    file->noflush = !ops->flush || (file->flags & O_ACCMODE) == O_RDONLY;
    if (fuse_reply_open(request, file) != 0)
        handle_close(handle);
}

static void open_for_helper(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    struct mount *mount = mount_of(request);
    struct node *node = touch_queue_expected_node(mount->touch_queue, TOUCH_MODIFY);
    if (!reply_if_error(request, node && node->inode == inode ? 0 : ESTALE))
        reply_open(request, handle_open_dummy(mount, node), file);
}

static void answer_open(struct deferred_request *open, int error)
{
    /* `tail -F` opens a log again and again, and after a failure it would start over. */
    bool is_told = error && caller_hides_read_errors(open->handle->thread);
    if (reply_if_error(open->request, is_told ? error : 0))
        handle_close(open->handle);
    else
        reply_open(open->request, open->handle, &(struct fuse_file_info){ .flags = open->flags });
}

/*
 * Normally open() returns at once and the read blocks, so that a script can open a wait and then
 * give its command. For a caller that would hide a failed read, open() blocks instead. So it does
 * for a file that is fetched, whose size stat() then knows without waiting.
 */
static void finish_open(fuse_req_t request, struct handle *handle, struct fuse_file_info *file)
{
    const struct node_ops *ops = handle->node->type->ops;
    bool may_fail = handle->result_pending || handle->error;
    if (!ops->fetch && (!may_fail || !caller_hides_read_errors(handle->thread))) {
        reply_open(request, handle, file);
        return;
    }
    if (ops->fetch)
        ops->fetch(handle);
    handle_await_result(
        &(struct deferred_request){ handle, request, answer_open, .flags = file->flags });
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    if (is_from_helper(request)) {
        open_for_helper(request, inode, file);
        return;
    }
    int mode = file->flags & O_ACCMODE;
    int wanted =
        (mode != O_WRONLY ? R_OK : 0) | (mode != O_RDONLY || file->flags & O_TRUNC ? W_OK : 0);
    struct node *node = find_node(request, inode, wanted);
    struct handle *handle = NULL;
    if (node && !reply_if_error(request, handle_open(mount_of(request), node, fuse_req_ctx(request),
                                                     file->flags, &handle)))
        finish_open(request, handle, file);
}

static bool may_fill_page_cache(const struct handle *handle)
{
    const struct node *node = handle->node;
    if (node->type->ops->page_cache == PAGE_CACHE_IF_CURRENT)
        return !handle->changed && handle_length(handle) == node->size;
    return node->type->ops->page_cache != PAGE_CACHE_NEVER;
}

static void on_read(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    struct handle *handle = handle_of(file);
    const struct node_ops *ops = handle->node->type->ops;
    /*
     * sendfile() and splice() use the page cache in spite of direct I/O. Their reads are the ones
     * with no lock owner. On EINVAL, the tools that use them fall back to read().
     */
    bool is_served = file->lock_owner || may_fill_page_cache(handle);
    if (!reply_if_error(request, is_served ? 0 : EINVAL))
        ops->read(handle, request, size, offset);
}

static void on_write(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode, const char *bytes,
                     size_t size, off_t offset, struct fuse_file_info *file)
{
    struct handle *handle = handle_of(file);
    if (!reply_if_error(request, handle_is_dummy(handle) ? EPERM : 0))
        handle->node->type->ops->write(handle, request, bytes, size, offset);
}

static void on_fallocate(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode, int mode, off_t offset,
                         off_t length, struct fuse_file_info *file)
{
    struct node *node = handle_of(file)->node;
    if (!reply_if_error(request, inbox_contains(node) ? 0 : EOPNOTSUPP))
        fuse_reply_err(
            request, inbox_allocate(mount_of(request), node, mode, (size_t)offset, (size_t)length));
}

static void on_flush(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode,
                     struct fuse_file_info *file)
{
    struct handle *handle = handle_of(file);
    const struct node_ops *ops = handle->node->type->ops;
    fuse_reply_err(request, ops->flush ? ops->flush(handle) : 0);
}

static void on_release(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode,
                       struct fuse_file_info *file)
{
    handle_close(handle_of(file));
    fuse_reply_err(request, 0);
}

static void on_poll(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode, struct fuse_file_info *file,
                    struct fuse_pollhandle *poll)
{
    fuse_reply_poll(request, handle_poll(handle_of(file), poll));
}

static void append_name(GString *out, fuse_req_t request, const char *name, const struct node *node)
{
    struct stat attributes = { .st_ino = node->inode, .st_mode = node->mode };
    if (inbox_contains(node))
        inbox_describe(node, &attributes);
    size_t start = out->len;
    size_t length = fuse_add_direntry(request, NULL, 0, name, NULL, 0);
    g_string_set_size(out, start + length);
    fuse_add_direntry(request, out->str + start, length, name, &attributes, (off_t)out->len);
}

static GString *list_folder(fuse_req_t request, const struct node *folder)
{
    GString *out = g_string_new(NULL);
    append_name(out, request, ".", folder);
    append_name(out, request, "..", folder->parent ? folder->parent : folder);
    if (folder->type->ops->hides_children)
        return out;
    g_autoptr(GPtrArray) children = node_children(folder);
    EACH (const struct node, child, children)
        append_name(out, request, child->name, child);
    return out;
}

/* Lists from a snapshot, so that no name is missed or repeated while others come and go. */
static void on_readdir(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode, size_t size,
                       off_t offset, struct fuse_file_info *file)
{
    struct handle *handle = handle_of(file);
    bool is_new = offset == 0 || !handle->snapshot;
    if (!reply_if_error(request,
                        is_new ? snapshot_of_text(handle, list_folder(request, handle->node)) : 0))
        handle_reply_text(request, snapshot_text(handle->snapshot, 0), size, offset);
}

/* Reports the inbox's space, since users can store files nowhere else. */
static void on_statfs(fuse_req_t request, G_GNUC_UNUSED fuse_ino_t inode)
{
    const struct mount *mount = mount_of(request);
    struct inbox_space inbox = inbox_space(mount->inbox);
    size_t free_blocks = inbox.available / INBOX_BLOCK;
    struct statvfs space = {
        .f_bsize = INBOX_BLOCK,
        .f_frsize = INBOX_BLOCK,
        .f_blocks = (inbox.used + inbox.available) / INBOX_BLOCK,
        .f_bfree = free_blocks,
        .f_bavail = free_blocks,
        .f_files = g_hash_table_size(mount->nodes) + free_blocks,
        .f_ffree = free_blocks,
        .f_namemax = NAME_MAX,
    };
    fuse_reply_statfs(request, &space);
}

const struct fuse_lowlevel_ops mount_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .access = on_access,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_remove,
    .rmdir = on_remove,
    .rename = on_rename,
    .open = on_open,
    .read = on_read,
    .write = on_write,
    .fallocate = on_fallocate,
    .flush = on_flush,
    .release = on_release,
    .poll = on_poll,
    .opendir = on_open,
    .readdir = on_readdir,
    .releasedir = on_release,
    .statfs = on_statfs,
};
