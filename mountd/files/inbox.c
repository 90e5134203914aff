#include "inbox.h"

#include "../fs/handle.h"
#include "../timeout.h"
#include "content.h"
#include "entries.h"
#include "spool_folder.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>

#define TRIM_DELAY (20 * SECOND)

enum {
    MOST_LEVELS = 128,
    SMALL_ENTRY_BYTES = MIB,
    NAMES_BETWEEN_TRIMS = 1000,
    TRIM_TREE_NODES = 8192,
};

struct inbox {
    struct mount *mount;
    struct entries *entries;
    struct content_storage storage;
    size_t used;
    GByteArray *read_buffer;
    size_t freed_names;
    struct timeout trim;
};

/* What the hard links to one file share. A node has only one name, so each link is a node. */
struct inbox_inode {
    struct inbox *inbox;
    fuse_ino_t number;
    struct content content;
    GQueue names; /* the nodes that are not gone */
    unsigned references;
};

/* A node's data. */
struct inbox_name {
    struct inbox_inode *inode;
    GList link;
};

static struct inbox_name *name_of(const struct node *node)
{
    g_assert(inbox_contains(node));
    return node->data;
}

static struct inbox_inode *inode_of(const struct node *node)
{
    return name_of(node)->inode;
}

size_t inbox_size(const struct node *node)
{
    return inode_of(node)->content.size;
}

bool inbox_has_hard_links(const struct node *node)
{
    return inode_of(node)->names.length > 1;
}

void inbox_describe(const struct node *node, struct stat *attributes)
{
    attributes->st_ino = inode_of(node)->number;
    attributes->st_nlink = inode_of(node)->names.length;
}

/* The entry that contains the node, or NULL if either is gone. */
static struct node *top_of(struct node *node)
{
    while (!node->gone && inbox_contains(node->parent))
        node = node->parent;
    return node->gone ? NULL : node;
}

static void note_entry_change(struct inbox *inbox, struct node *node)
{
    struct node *top = top_of(node);
    if (top)
        entries_note_change(inbox->entries, top);
}

/* Copies the node's mode and mtime to all of its hard links, and records a change of each. */
static void note_change(struct inbox *inbox, const struct node *node)
{
    for (const GList *link = inode_of(node)->names.head; link; link = link->next) {
        struct node *name = link->data;
        name->mode = node->mode;
        name->mtime = node->mtime;
        note_entry_change(inbox, name);
    }
}

static size_t room_left(const struct inbox *inbox)
{
    return (size_t)inbox->mount->settings->inbox_size - inbox->used;
}

static size_t growth_to(const struct node *node, size_t size)
{
    return size - MIN(size, inbox_size(node));
}

static void note_new_content(struct inbox *inbox, struct node *node, size_t old_size)
{
    inbox->used = inbox->used - old_size + inbox_size(node);
    node->mtime = clock_wall();
    note_change(inbox, node);
}

static int resize(struct inbox *inbox, struct node *node, size_t size)
{
    if (growth_to(node, size) > room_left(inbox))
        return EFBIG;
    size_t old_size = inbox_size(node);
    int error = content_resize(&inbox->storage, &inode_of(node)->content, size);
    note_new_content(inbox, node, old_size);
    return error;
}

/* `bytes` is as for content_write. */
static int store(struct inbox *inbox, struct node *node, size_t offset, const char *bytes,
                 size_t length)
{
    size_t growth = growth_to(node, offset + length);
    if (growth > room_left(inbox))
        return EFBIG;
    const struct node *top = top_of(node);
    struct entry *entry = top ? entries_find(inbox->entries, top->inode) : NULL;
    bool is_small = entry && MAX(entry->growth + growth, offset + length) <= SMALL_ENTRY_BYTES;
    size_t old_size = inbox_size(node);
    int error =
        content_write(&inbox->storage, &inode_of(node)->content, offset, bytes, length, is_small);
    if (entry && !error)
        entry->growth += growth;
    note_new_content(inbox, node, old_size);
    return error;
}

GBytes *inbox_read(const struct node *node, GError **error)
{
    struct inbox_inode *inode = inode_of(node);
    size_t size = inode->content.size;
    g_autofree char *bytes = g_malloc(size + 1);
    int failure = content_read(&inode->inbox->storage, &inode->content, 0, bytes, size);
    if (!failure)
        return g_bytes_new_take(g_steal_pointer(&bytes), size);
    g_autofree char *path = node_path(node);
    fail(error, FAULT_SYSTEM, "cannot read %s from the disk of state-dir: %s", path,
         g_strerror(failure));
    return NULL;
}

static void read_file(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    struct inbox *inbox = handle->mount->inbox;
    const struct content *content = &inode_of(handle->node)->content;
    size_t start = MIN((size_t)offset, content->size);
    size_t length = MIN(size, content->size - start);
    char *bytes = (char *)g_byte_array_set_size(inbox->read_buffer, (guint)size)->data;
    int error = content_read(&inbox->storage, content, start, bytes, length);
    if (error)
        fuse_reply_err(request, error);
    else
        fuse_reply_buf(request, bytes, length);
}

static void write_file(struct handle *handle, fuse_req_t request, const char *bytes, size_t size,
                       off_t offset)
{
    int error = store(handle->mount->inbox, handle->node, (size_t)offset, bytes, size);
    if (error)
        fuse_reply_err(request, error);
    else
        fuse_reply_write(request, size);
}

static size_t file_size(G_GNUC_UNUSED struct mount *mount, struct node *node)
{
    return inbox_size(node);
}

static void unlink_name(struct mount *mount, struct node *node)
{
    g_queue_unlink(&inode_of(node)->names, &name_of(node)->link);
    entries_forget(mount->inbox->entries, node);
}

static int compare_addresses(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

/*
 * Before 2.76, GLib caches the freed nodes of trees, which pin pages all over the heap. It drops
 * those that are 15 s old, but only while more are freed. glibc in turn has to be asked.
 */
static void trim(void *inbox)
{
    static char keys[TRIM_TREE_NODES];
    GTree *tree = g_tree_new(compare_addresses);
    for (size_t i = 0; i < sizeof keys; i++)
        g_tree_insert(tree, &keys[i], NULL);
    g_tree_unref(tree);
    malloc_trim(0);
    ((struct inbox *)inbox)->freed_names = 0;
}

static void free_name(struct mount *mount, struct node *node)
{
    struct inbox *inbox = mount->inbox;
    struct inbox_inode *inode = inode_of(node);
    g_free(node->data);
    inbox->used -= INBOX_BLOCK;
    if (++inbox->freed_names >= NAMES_BETWEEN_TRIMS)
        timeout_set(mount->timeouts, &inbox->trim, clock_steady() + TRIM_DELAY);
    if (--inode->references > 0)
        return;
    inbox->used -= inode->content.size;
    content_clear(&inbox->storage, &inode->content);
    g_free(inode);
}

/* The kernel may cache this name, because every look-up and change below it is still checked. */
const struct node_ops inbox_folder = { 0 };

#define INBOX_OPS                                                               \
    .page_cache = PAGE_CACHE_ALWAYS, .size = file_size, .removed = unlink_name, \
    .free_data = free_name, .read = read_file, .write = write_file

static const struct node_ops cached_ops = { INBOX_OPS };
static const struct node_ops revalidated_ops = { INBOX_OPS, .always_revalidate = true };

bool inbox_contains(const struct node *node)
{
    return node->type->ops == &cached_ops || node->type->ops == &revalidated_ops;
}

/*
 * The kernel must revalidate an entry, so that a used one vanishes; a hard link, which changes
 * through its other names; and everything if there are other users, whose access must be checked.
 */
static const struct node_type *choose_type(const struct mount *mount, const struct node *folder,
                                           mode_t mode, bool is_hard_link)
{
    static const struct node_type types[2][2] = {
        { { .mode = S_IFREG, .ops = &cached_ops }, { .mode = S_IFREG, .ops = &revalidated_ops } },
        { { .mode = S_IFDIR, .ops = &cached_ops }, { .mode = S_IFDIR, .ops = &revalidated_ops } },
    };
    bool revalidates = !inbox_contains(folder) || is_hard_link || mount->settings->allow_other;
    return &types[S_ISDIR(mode)][revalidates];
}

static void update_type(struct mount *mount, struct node *node)
{
    node->type = choose_type(mount, node->parent, node->mode, inode_of(node)->references > 1);
    node_invalidate_attributes(mount, node);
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
    bool fits = cost <= room_left(mount->inbox) && depth_of(folder) < MOST_LEVELS;
    return fits ? 0 : EFBIG;
}

/* Everything in an entry has one owner. Callers refuse with EXDEV, on which `mv` copies instead. */
static bool would_change_owner(const struct node *node, const struct node *folder)
{
    return inbox_contains(folder) && folder->owner != node->owner;
}

static struct node *add_name(struct mount *mount, struct node *folder, const char *name,
                             mode_t mode, struct inbox_inode *inode)
{
    struct node *node =
        node_add(mount, folder, name, choose_type(mount, folder, mode, inode->references > 0));
    node->mode = mode;
    struct inbox_name *data = node->data = g_new(struct inbox_name, 1);
    *data = (struct inbox_name){ inode, .link.data = node };
    g_queue_push_tail_link(&inode->names, &data->link);
    inode->references++;
    mount->inbox->used += INBOX_BLOCK;
    note_entry_change(mount->inbox, node);
    return node;
}

int inbox_make(struct mount *mount, struct node *folder, const char *name, mode_t mode,
               const char *target, uid_t user, struct node **made)
{
    size_t length = target ? strlen(target) : 0;
    if (S_ISCHR(mode) || S_ISBLK(mode))
        return EPERM;
    int error = check_new_name(mount, folder, name, INBOX_BLOCK + length);
    if (error)
        return error;

    struct inbox_inode *inode = g_new(struct inbox_inode, 1);
    *inode = (struct inbox_inode){ .inbox = mount->inbox };
    struct node *node = add_name(mount, folder, name, mode & (S_IFMT | ALLPERMS), inode);
    node->owner = inbox_contains(folder) ? folder->owner : user;
    inode->number = node->inode;
    error = target ? store(mount->inbox, node, 0, target, length) : 0;
    if (error)
        node_remove(mount, node);
    else
        *made = node;
    return error;
}

int inbox_link(struct mount *mount, struct node *node, struct node *folder, const char *name,
               struct node **made)
{
    if (!inbox_contains(node) || would_change_owner(node, folder))
        return EXDEV;
    int error = check_new_name(mount, folder, name, INBOX_BLOCK);
    if (error)
        return error;

    struct node *link = *made = add_name(mount, folder, name, node->mode, inode_of(node));
    link->owner = node->owner;
    link->mtime = node->mtime;
    update_type(mount, node);
    return 0;
}

int inbox_allocate(struct mount *mount, struct node *node, int mode, size_t offset, size_t length)
{
    struct inbox *inbox = mount->inbox;
    if (mode == 0)
        return store(inbox, node, offset, NULL, length);
    if (mode == FALLOC_FL_KEEP_SIZE)
        return 0;
    if (mode != (FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
        return EOPNOTSUPP;
    int error = content_zero(&inbox->storage, &inode_of(node)->content, offset, length);
    note_new_content(inbox, node, inbox_size(node));
    return error;
}

int inbox_remove(struct mount *mount, struct node *node)
{
    if (node_first_child(node))
        return ENOTEMPTY;
    note_entry_change(mount->inbox, node);
    handle_wake_all(node);
    node_remove(mount, node);
    return 0;
}

static int check_move(const struct node *node, const struct node *folder)
{
    if (would_change_owner(node, folder))
        return EXDEV;
    if (depth_of(folder) < depth_of(node))
        return 0;
    return depth_of(folder) + height_of(node) > MOST_LEVELS ? EFBIG : 0;
}

static void move(struct mount *mount, struct node *node, struct node *folder, const char *name)
{
    note_entry_change(mount->inbox, node);
    node_move(mount, node, folder, name);
    if (inbox_contains(folder))
        entries_forget(mount->inbox->entries, node);
    update_type(mount, node);
    note_entry_change(mount->inbox, node);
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
    const struct entries *entries = inode_of(entry)->inbox->entries;
    return (struct inbox_receipt){ entry->inode, entries_find(entries, entry->inode)->revision };
}

bool inbox_is_unchanged(struct mount *mount, const struct inbox_receipt *receipt)
{
    const struct entry *entry = entries_find(mount->inbox->entries, receipt->entry);
    return entry && entry->revision == receipt->revision;
}

void inbox_hold(struct mount *mount, const struct inbox_receipt *receipt)
{
    struct entry *entry = entries_find(mount->inbox->entries, receipt->entry);
    if (entry)
        entry->holds++;
}

void inbox_release(struct mount *mount, const struct inbox_receipt *receipt)
{
    /* An entry that was moved into a folder and back has lost its holds. */
    struct entry *entry = entries_find(mount->inbox->entries, receipt->entry);
    if (entry && entry->holds > 0)
        entry->holds--;
}

void inbox_consume(struct mount *mount, const struct inbox_receipt *receipt)
{
    if (inbox_is_unchanged(mount, receipt))
        entries_remove(mount->inbox->entries, node_by_inode(mount, receipt->entry));
}

struct inbox_space inbox_space(const struct inbox *inbox)
{
    size_t storable = spool_folder_room(inbox->mount);
    storable = MAX(storable, content_memory_room(&inbox->storage));
    return (struct inbox_space){ inbox->used, MIN(room_left(inbox), storable) };
}

struct inbox *inbox_new(struct mount *mount)
{
    struct inbox *inbox = g_new(struct inbox, 1);
    *inbox = (struct inbox){
        .mount = mount,
        .entries = entries_new(mount),
        .storage.spool = spool_new(mount),
        .read_buffer = g_byte_array_new(),
        .trim = { .callback = trim, .context = inbox },
    };
    return inbox;
}

void inbox_finish_removals(struct inbox *inbox)
{
    entries_finish_removals(inbox->entries);
}

void inbox_free(struct inbox *inbox)
{
    g_assert(inbox->used == 0 && inbox->storage.memory == 0);
    timeout_cancel(&inbox->trim);
    entries_free(inbox->entries);
    spool_free(inbox->storage.spool);
    g_byte_array_unref(inbox->read_buffer);
    g_free(inbox);
}
