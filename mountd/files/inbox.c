#include "inbox.h"

#include "../fs/handle.h"
#include "../inotify/notify.h"
#include "../timeout.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"

#include <errno.h>
#include <fcntl.h>

enum {
    MOST_LEVELS = 128
};

struct inbox {
    struct mount *mount;
    size_t used;
    uint64_t revision;
    struct timeout expiry;
};

/* What the hard links to one file share. A node has only one name, so each link is a node. */
struct inbox_inode {
    GSList *names;
    fuse_ino_t number;
    GString *content;
    /* For an entry only: its last change at any depth. mtime will not do, as `cp -p` sets it. */
    uint64_t revision;
    msec changed_at;
    unsigned holds;
};

static struct inbox_inode *inode_of(const struct node *node)
{
    g_assert(inbox_contains(node));
    return node->data;
}

static const GString *inbox_content(const struct node *node)
{
    return inode_of(node)->content;
}

static void expire_soon(struct inbox *inbox)
{
    struct mount *mount = inbox->mount;
    if (!timeout_is_set(&inbox->expiry))
        timeout_set(mount->timeouts, &inbox->expiry,
                    clock_steady() + mount->settings->cleanup_interval);
}

static void expire(void *context)
{
    struct inbox *inbox = context;
    struct mount *mount = inbox->mount;
    g_autoptr(GPtrArray) entries = node_children(node_child(mount->root, "inbox"));
    EACH (struct node, entry, entries) {
        if (inode_of(entry)->holds > 0 ||
            clock_steady() - inode_of(entry)->changed_at < mount->settings->inbox_expiry) {
            expire_soon(inbox);
            continue;
        }
        log_info("inbox/%s has expired", entry->name);
        notify_remove_node(mount, entry);
    }
}

/* Records a change of the entry that contains the node. */
static void note_entry_change(struct inbox *inbox, const struct node *node)
{
    if (!inbox_contains(node) || node->gone)
        return;
    while (inbox_contains(node->parent))
        node = node->parent;
    inode_of(node)->revision = ++inbox->revision;
    inode_of(node)->changed_at = clock_steady();
    expire_soon(inbox);
}

/* Copies the node's mode and mtime to all of its hard links, and records a change of each. */
static void note_change(struct inbox *inbox, const struct node *node)
{
    for (const GSList *link = inode_of(node)->names; link; link = link->next) {
        struct node *name = link->data;
        name->mode = node->mode;
        name->mtime = node->mtime;
        note_entry_change(inbox, name);
    }
}

static int resize(struct inbox *inbox, struct node *node, size_t size)
{
    struct inbox_inode *inode = inode_of(node);
    size_t old_size = inode->content->len;
    if (size > LIMIT_INBOX_BYTES - (inbox->used - old_size))
        return EFBIG;
    if (size < old_size) {
        /* Copy the text, because a GString that shrinks keeps its memory. */
        GString *whole = inode->content;
        inode->content = g_string_new_len(whole->str, (gssize)size);
        g_string_free(whole, true);
    } else {
        memset(g_string_set_size(inode->content, size)->str + old_size, 0, size - old_size);
    }
    inbox->used = inbox->used - old_size + size;
    node->mtime = clock_wall();
    note_change(inbox, node);
    return 0;
}

static size_t inode_size(G_GNUC_UNUSED struct mount *mount, struct node *node)
{
    return inbox_content(node)->len;
}

static void free_name(struct mount *mount, struct node *node)
{
    struct inbox_inode *inode = inode_of(node);
    mount->inbox->used -= INBOX_BLOCK;
    inode->names = g_slist_remove(inode->names, node);
    if (inode->names)
        return;
    mount->inbox->used -= inode->content->len;
    g_string_free(inode->content, true);
    g_free(inode);
}

static void read_file(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    handle_reply_text(request, inbox_content(handle->node), size, offset);
}

static void write_file(struct handle *handle, fuse_req_t request, const char *bytes, size_t size,
                       off_t offset)
{
    struct node *node = handle->node;
    int error =
        resize(handle->mount->inbox, node, MAX(inbox_content(node)->len, (size_t)offset + size));
    if (error) {
        fuse_reply_err(request, error);
        return;
    }
    memcpy(inode_of(node)->content->str + offset, bytes, size);
    fuse_reply_write(request, size);
}

/*
 * The kernel always revalidates, so that each user's access is checked and a used entry vanishes.
 */
const struct node_ops inbox_folder = { .always_revalidate = true };

static const struct node_ops inbox_node = {
    .always_revalidate = true,
    .page_cache = PAGE_CACHE_ALWAYS,
    .size = inode_size,
    .free_data = free_name,
    .read = read_file,
    .write = write_file,
};

bool inbox_contains(const struct node *node)
{
    return node->type->ops == &inbox_node;
}

static int depth_of(const struct node *node)
{
    int depth = 0;
    for (; inbox_contains(node); node = node->parent)
        depth++;
    return depth;
}

static int height_of(const struct node *node)
{
    if (!node->children)
        return 1;
    int below = 0;
    g_autoptr(GPtrArray) children = node_children(node);
    EACH (const struct node, child, children) {
        int height = height_of(child);
        below = MAX(below, height);
    }
    return below + 1;
}

static int check_new_name(const struct mount *mount, const struct node *folder, const char *name,
                          size_t cost)
{
    if (node_child(folder, name))
        return EEXIST;
    bool fits = mount->inbox->used + cost <= LIMIT_INBOX_BYTES && depth_of(folder) < MOST_LEVELS;
    return fits ? 0 : EFBIG;
}

/* Everything in an entry has one owner. Callers refuse with EXDEV, on which `mv` copies instead. */
static bool would_change_owner(const struct node *node, const struct node *folder)
{
    return inbox_contains(folder) && folder->owner != node->owner;
}

int inbox_make(struct mount *mount, struct node *folder, const char *name, mode_t mode,
               const char *target, uid_t user, struct node **made)
{
    static const struct node_type folder_type = { .mode = S_IFDIR, .ops = &inbox_node };
    static const struct node_type file_type = { .mode = S_IFREG, .ops = &inbox_node };
    size_t cost = INBOX_BLOCK + (target ? strlen(target) : 0);
    int error = S_ISCHR(mode) || S_ISBLK(mode) ? EPERM : check_new_name(mount, folder, name, cost);
    if (error)
        return error;

    struct node *node = node_add(mount, folder, name, S_ISDIR(mode) ? &folder_type : &file_type);
    node->mode = mode & (S_IFMT | ALLPERMS);
    node->owner = inbox_contains(folder) ? folder->owner : user;
    struct inbox_inode *inode = node->data = g_new(struct inbox_inode, 1);
    *inode = (struct inbox_inode){ g_slist_prepend(NULL, node), node->inode,
                                   .content = g_string_new(target) };
    mount->inbox->used += cost;
    note_change(mount->inbox, node);
    *made = node;
    return 0;
}

int inbox_link(struct mount *mount, struct node *node, struct node *folder, const char *name,
               struct node **made)
{
    if (!inbox_contains(node) || would_change_owner(node, folder))
        return EXDEV;
    int error = check_new_name(mount, folder, name, INBOX_BLOCK);
    if (error)
        return error;

    struct node *link = *made = node_add(mount, folder, name, node->type);
    link->owner = node->owner;
    link->data = node->data;
    inode_of(node)->names = g_slist_prepend(inode_of(node)->names, link);
    mount->inbox->used += INBOX_BLOCK;
    note_change(mount->inbox, node);
    return 0;
}

void inbox_describe(const struct node *node, struct stat *attributes)
{
    attributes->st_ino = inode_of(node)->number;
    attributes->st_nlink = 0;
    for (const GSList *link = inode_of(node)->names; link; link = link->next)
        attributes->st_nlink += !((const struct node *)link->data)->gone;
}

int inbox_allocate(struct mount *mount, struct node *node, int mode, size_t offset, size_t length)
{
    const GString *content = inbox_content(node);
    if (mode == 0)
        return resize(mount->inbox, node, MAX(offset + length, content->len));
    if (mode == FALLOC_FL_KEEP_SIZE)
        return 0;
    if (mode != (FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
        return EOPNOTSUPP;
    if (offset < content->len)
        memset(content->str + offset, 0, MIN(length, content->len - offset));
    return resize(mount->inbox, node, content->len);
}

int inbox_remove(struct mount *mount, struct node *node)
{
    if (node_first_child(node))
        return ENOTEMPTY;
    note_change(mount->inbox, node);
    handle_wake_all(node);
    node_remove(mount, node);
    return 0;
}

static int check_move(const struct node *node, const struct node *folder)
{
    if (would_change_owner(node, folder))
        return EXDEV;
    return depth_of(folder) + height_of(node) > MOST_LEVELS ? EFBIG : 0;
}

static void move(struct mount *mount, struct node *node, struct node *folder, const char *name)
{
    note_change(mount->inbox, node);
    node_move(mount, node, folder, name);
    note_change(mount->inbox, node);
}

int inbox_rename(struct mount *mount, struct node *node, struct node *folder, const char *name,
                 struct node *replaced)
{
    int error = check_move(node, folder);
    if (!error && replaced)
        error = inbox_remove(mount, replaced);
    if (!error)
        move(mount, node, folder, name);
    return error;
}

int inbox_exchange(struct mount *mount, struct node *one, struct node *other)
{
    struct node *folders[] = { one->parent, other->parent };
    int error = check_move(one, folders[1]);
    if (!error)
        error = check_move(other, folders[0]);
    if (error)
        return error;

    g_autofree char *first_name = g_strdup(one->name);
    g_autofree char *second_name = g_strdup(other->name);
    /* Swap them through "/", a name that no file can have. */
    move(mount, one, folders[0], "/");
    move(mount, other, folders[0], first_name);
    move(mount, one, folders[1], second_name);
    return 0;
}

/* A change of owner is ignored rather than refused, so that `cp -a` and tar work. */
int inbox_set_attributes(struct mount *mount, struct node *node, const struct stat *attributes,
                         int which)
{
    int error =
        which & FUSE_SET_ATTR_SIZE ? resize(mount->inbox, node, (size_t)attributes->st_size) : 0;
    if (error)
        return error;
    if (which & FUSE_SET_ATTR_MODE)
        node->mode = (node->mode & S_IFMT) | (attributes->st_mode & ALLPERMS);
    if (which & FUSE_SET_ATTR_MTIME)
        node->mtime = CLAMP(attributes->st_mtim.tv_sec, 0, G_MAXUINT32) * SECOND +
                      attributes->st_mtim.tv_nsec / NANOS_PER_MSEC;
    note_change(mount->inbox, node);
    return 0;
}

struct inbox_receipt inbox_receipt(const struct node *entry)
{
    return (struct inbox_receipt){ entry->inode, inode_of(entry)->revision };
}

bool inbox_is_unchanged(struct mount *mount, const struct inbox_receipt *receipt)
{
    const struct node *entry = node_by_inode(mount, receipt->entry);
    return entry && !entry->gone && inode_of(entry)->revision == receipt->revision;
}

void inbox_hold(struct mount *mount, const struct inbox_receipt *receipt)
{
    const struct node *entry = node_by_inode(mount, receipt->entry);
    if (entry)
        inode_of(entry)->holds++;
}

void inbox_release(struct mount *mount, const struct inbox_receipt *receipt)
{
    const struct node *entry = node_by_inode(mount, receipt->entry);
    if (entry)
        inode_of(entry)->holds--;
}

void inbox_consume(struct mount *mount, const struct inbox_receipt *receipt)
{
    if (inbox_is_unchanged(mount, receipt))
        notify_remove_node(mount, node_by_inode(mount, receipt->entry));
}

size_t inbox_size(const struct node *node)
{
    return inbox_content(node)->len;
}

GBytes *inbox_read(const struct node *node, G_GNUC_UNUSED GError **error)
{
    return g_bytes_new(inbox_content(node)->str, inbox_size(node));
}

bool inbox_has_hard_links(const struct node *node)
{
    struct stat attributes;
    inbox_describe(node, &attributes);
    return attributes.st_nlink > 1;
}

struct inbox *inbox_new(struct mount *mount)
{
    struct inbox *inbox = g_new(struct inbox, 1);
    *inbox = (struct inbox){ .mount = mount, .expiry = { .callback = expire, .context = inbox } };
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    g_assert(inbox->used == 0);
    timeout_cancel(&inbox->expiry);
    g_free(inbox);
}

size_t inbox_used(const struct inbox *inbox)
{
    return inbox->used;
}
