#include "entries.h"

#include "../inotify/notify.h"
#include "../inotify/touch_queue.h"
#include "../timeout.h"

#include "topofs/base/log.h"

#define SLICE ((msec)2)

enum {
    /* Each name costs a touch, behind which all other watchers wait. */
    MOST_ANNOUNCED_NAMES = 600,
    MOST_TOUCHES_BEFORE_EXPIRY = 64,
};

struct entries {
    struct mount *mount;
    GHashTable *by_inode;
    GQueue by_age; /* the one that changed longest ago comes first */
    uint64_t revision;
    GQueue removed; /* nodes that are gone, but still have children */
    struct timeout expiry;
    struct timeout removal;
};

static void schedule(struct entries *entries, struct timeout *timeout, msec delay)
{
    if (!timeout_is_set(timeout))
        timeout_set(entries->mount->timeouts, timeout, clock_steady() + delay);
}

struct entry *entries_find(const struct entries *entries, fuse_ino_t inode)
{
    return g_hash_table_lookup(entries->by_inode, &inode);
}

static void renew(struct entries *entries, struct entry *entry)
{
    entry->changed_at = clock_steady();
    g_queue_unlink(&entries->by_age, &entry->link);
    g_queue_push_tail_link(&entries->by_age, &entry->link);
}

void entries_note_change(struct entries *entries, struct node *node)
{
    struct entry *entry = entries_find(entries, node->inode);
    if (!entry) {
        entry = g_new(struct entry, 1);
        *entry = (struct entry){ .node = node, .link.data = entry };
        g_hash_table_insert(entries->by_inode, &node->inode, entry);
        g_queue_push_tail_link(&entries->by_age, &entry->link);
    }
    entry->revision = ++entries->revision;
    renew(entries, entry);
    schedule(entries, &entries->expiry, entries->mount->settings->cleanup_interval);
}

void entries_forget(struct entries *entries, const struct node *node)
{
    struct entry *entry = entries_find(entries, node->inode);
    if (!entry)
        return;
    g_queue_unlink(&entries->by_age, &entry->link);
    g_hash_table_remove(entries->by_inode, &node->inode);
}

/* Counts the node and those below it, but stops soon after `most`. */
static size_t count_names(const struct node *node, size_t most)
{
    size_t count = 1;
    for (const struct node *child = node_first_child(node); child && count <= most;
         child = node_next_sibling(child))
        count += count_names(child, most - count);
    return count;
}

void entries_remove(struct entries *entries, struct node *node)
{
    if (count_names(node, MOST_ANNOUNCED_NAMES) <= MOST_ANNOUNCED_NAMES) {
        notify_remove_node(entries->mount, node);
        return;
    }
    g_queue_push_tail(&entries->removed, node_ref(node));
    notify_detach_node(entries->mount, node);
    schedule(entries, &entries->removal, SLICE);
}

static void remove_one_name(struct entries *entries)
{
    struct node *top = g_queue_peek_head(&entries->removed);
    struct node *leaf = top;
    for (struct node *child; (child = node_first_child(leaf));)
        leaf = child;
    if (leaf == top)
        node_unref(entries->mount, g_queue_pop_head(&entries->removed));
    else
        node_remove(entries->mount, leaf);
}

static void remove_slice(void *context)
{
    struct entries *entries = context;
    for (msec end = clock_steady() + SLICE; entries->removed.length > 0 && clock_steady() < end;)
        remove_one_name(entries);
    if (entries->removed.length > 0)
        schedule(entries, &entries->removal, SLICE);
}

void entries_finish_removals(struct entries *entries)
{
    while (entries->removed.length > 0)
        remove_one_name(entries);
}

static void expire(void *context)
{
    struct entries *entries = context;
    const struct mount *mount = entries->mount;
    msec now = clock_steady();
    for (struct entry *entry; (entry = g_queue_peek_head(&entries->by_age));) {
        if (now - entry->changed_at < mount->settings->inbox_expiry) {
            schedule(entries, &entries->expiry, mount->settings->cleanup_interval);
            return;
        }
        if (clock_steady() >= now + SLICE ||
            touch_queue_backlog(mount->touch_queue) > MOST_TOUCHES_BEFORE_EXPIRY) {
            schedule(entries, &entries->expiry, SLICE);
            return;
        }
        if (entry->holds > 0) {
            renew(entries, entry);
            continue;
        }
        log_info("inbox/%s has expired", entry->node->name);
        entries_remove(entries, entry->node);
    }
}

struct entries *entries_new(struct mount *mount)
{
    struct entries *entries = g_new(struct entries, 1);
    *entries = (struct entries){
        .mount = mount,
        .by_inode = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .expiry = { .callback = expire, .context = entries },
        .removal = { .callback = remove_slice, .context = entries },
    };
    return entries;
}

void entries_free(struct entries *entries)
{
    g_assert(entries->by_age.length == 0 && entries->removed.length == 0);
    timeout_cancel(&entries->expiry);
    timeout_cancel(&entries->removal);
    g_hash_table_unref(entries->by_inode);
    g_free(entries);
}
