#include "inbox.h"

#include "../fs/handle.h"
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
    struct alarm expiry;
};

/* What the names of one file share. A node has one name, so each hard link is a node. */
struct item {
    GSList *nodes;
    fuse_ino_t inode;
    GString *content;
    /* Of an entry: its last change, at any depth. mtime will not do, since `cp -p` sets that. */
    uint64_t revision;
    msec touched;
};

static struct item *item_of(const struct node *node)
{
    return node->data;
}

const GString *inbox_content(const struct node *node)
{
    return item_of(node)->content;
}

static void expire_soon(struct inbox *inbox)
{
    struct mount *mount = inbox->mount;
    if (!alarm_is_set(&inbox->expiry))
        alarm_set(mount->alarms, &inbox->expiry,
                  clock_steady() + mount->settings->cleanup_interval);
}

static void expire(void *context)
{
    struct inbox *inbox = context;
    struct mount *mount = inbox->mount;
    g_autoptr(GPtrArray) entries = node_children(node_child(mount->root, "inbox"));
    EACH (struct node, entry, entries) {
        if (clock_steady() - item_of(entry)->touched < mount->settings->inbox_expiry) {
            expire_soon(inbox);
            continue;
        }
        log_info("inbox/%s has expired", entry->name);
        node_remove(mount, entry, true);
    }
}

/* Notes a change of the entry that holds the node. */
static void revise_entry(struct inbox *inbox, const struct node *node)
{
    if (!inbox_contains(node) || node->gone)
        return;
    while (inbox_contains(node->parent))
        node = node->parent;
    item_of(node)->revision = ++inbox->revision;
    item_of(node)->touched = clock_steady();
    expire_soon(inbox);
}

/* The same for each of its names, which all get its mode and mtime. */
static void revise(struct inbox *inbox, const struct node *node)
{
    for (const GSList *link = item_of(node)->nodes; link; link = link->next) {
        struct node *name = link->data;
        name->mode = node->mode;
        name->mtime = node->mtime;
        revise_entry(inbox, name);
    }
}

static int resize(struct inbox *inbox, struct node *node, size_t size)
{
    struct item *item = item_of(node);
    size_t old_size = item->content->len;
    if (size > LIMIT_INBOX_BYTES - (inbox->used - old_size))
        return EFBIG;
    if (size < old_size) {
        /* A GString never gives memory back. */
        GString *whole = item->content;
        item->content = g_string_new_len(whole->str, (gssize)size);
        g_string_free(whole, true);
    } else {
        memset(g_string_set_size(item->content, size)->str + old_size, 0, size - old_size);
    }
    inbox->used = inbox->used - old_size + size;
    node->mtime = clock_wall();
    revise(inbox, node);
    return 0;
}

static size_t item_size(G_GNUC_UNUSED struct mount *mount, struct node *node)
{
    return inbox_content(node)->len;
}

static void free_item(struct mount *mount, struct node *node)
{
    struct item *item = item_of(node);
    mount->inbox->used -= INBOX_BLOCK;
    item->nodes = g_slist_remove(item->nodes, node);
    if (item->nodes)
        return;
    mount->inbox->used -= item->content->len;
    g_string_free(item->content, true);
    g_free(item);
}

static void read_item(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    handle_reply_text(request, inbox_content(handle->node), size, offset);
}

static void write_item(struct handle *handle, fuse_req_t request, const char *bytes, size_t size,
                       off_t offset)
{
    struct node *node = handle->node;
    int error =
        resize(handle->mount->inbox, node, MAX(inbox_content(node)->len, (size_t)offset + size));
    if (error) {
        fuse_reply_err(request, error);
        return;
    }
    memcpy(item_of(node)->content->str + offset, bytes, size);
    fuse_reply_write(request, size);
}

/* Uncached, so that the kernel asks again for each user, and sees an entry go when it is used. */
const struct behaviour inbox_folder = { .uncached = true };

static const struct behaviour inbox_item = {
    .uncached = true,
    .uses_page_cache = true,
    .size = item_size,
    .free_data = free_item,
    .read = read_item,
    .write = write_item,
};

bool inbox_contains(const struct node *node)
{
    return node->type->behaviour == &inbox_item;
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

/* All of an entry has one owner. On EXDEV, `mv` copies. */
static bool would_change_owner(const struct node *node, const struct node *folder)
{
    return inbox_contains(folder) && folder->owner != node->owner;
}

int inbox_make(struct mount *mount, struct node *folder, const char *name, mode_t mode,
               const char *target, uid_t user, struct node **made)
{
    static const struct node_type folder_type = { .mode = S_IFDIR, .behaviour = &inbox_item };
    static const struct node_type file_type = { .mode = S_IFREG, .behaviour = &inbox_item };
    size_t cost = INBOX_BLOCK + (target ? strlen(target) : 0);
    int error = S_ISCHR(mode) || S_ISBLK(mode) ? EPERM : check_new_name(mount, folder, name, cost);
    if (error)
        return error;

    struct node *node = node_add(mount, folder, name, S_ISDIR(mode) ? &folder_type : &file_type);
    node->mode = mode & (S_IFMT | ALLPERMS);
    node->owner = inbox_contains(folder) ? folder->owner : user;
    struct item *item = node->data = g_new(struct item, 1);
    *item =
        (struct item){ g_slist_prepend(NULL, node), node->inode, .content = g_string_new(target) };
    mount->inbox->used += cost;
    revise(mount->inbox, node);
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
    item_of(node)->nodes = g_slist_prepend(item_of(node)->nodes, link);
    mount->inbox->used += INBOX_BLOCK;
    revise(mount->inbox, node);
    return 0;
}

void inbox_describe(const struct node *node, struct stat *attributes)
{
    attributes->st_ino = item_of(node)->inode;
    attributes->st_nlink = 0;
    for (const GSList *link = item_of(node)->nodes; link; link = link->next)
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
    if (node->children && g_tree_nnodes(node->children) > 0)
        return ENOTEMPTY;
    revise(mount->inbox, node);
    node_remove(mount, node, false);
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
    revise(mount->inbox, node);
    node_move(mount, node, folder, name);
    revise(mount->inbox, node);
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
    /* By way of a name that no file can have. */
    move(mount, one, folders[0], "/");
    move(mount, other, folders[0], first_name);
    move(mount, one, folders[1], second_name);
    return 0;
}

/* A change of owner is passed over and not refused, so that `cp -a` and tar work. */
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
    revise(mount->inbox, node);
    return 0;
}

struct inbox_receipt inbox_receipt(const struct node *entry)
{
    return (struct inbox_receipt){ entry->inode, item_of(entry)->revision };
}

void inbox_consume(struct mount *mount, const struct inbox_receipt *receipt)
{
    struct node *entry = node_by_inode(mount, receipt->entry);
    if (entry && !entry->gone && item_of(entry)->revision == receipt->revision)
        node_remove(mount, entry, true);
}

struct inbox *inbox_new(struct mount *mount)
{
    struct inbox *inbox = g_new(struct inbox, 1);
    *inbox = (struct inbox){ .mount = mount, .expiry = { .ring = expire, .context = inbox } };
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    alarm_cancel(&inbox->expiry);
    g_free(inbox);
}

size_t inbox_used(const struct inbox *inbox)
{
    return inbox->used;
}
