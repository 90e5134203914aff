#include "eventlog.h"

#include "../fs/handle.h"
#include "../inotify/notify.h"

#include <errno.h>

/* How much a log grows before it rotates. */
enum {
    CLUSTER_LOG_BYTES = 4000 * 1000,
    TOPOLOGY_LOG_BYTES = 120 * 1000,
};

#define ROTATED_NAME "events.1"

struct eventlog {
    char *text; /* not a GString, which would hold up to twice as much for each topology */
    size_t length;
    size_t capacity;
    bool is_rotated_away;
    /* The bytes that were there at mounting. Rotation ignores them, so they stay in `events`. */
    size_t history;
};

static struct eventlog *log_of(struct node *node)
{
    if (!node->data)
        node->data = g_new0(struct eventlog, 1);
    return node->data;
}

static void drop_text(struct eventlog *log)
{
    g_free(log->text);
    *log = (struct eventlog){ .is_rotated_away = true };
}

static void append(struct eventlog *log, const GString *line)
{
    /* Some allocators copy at every realloc, so growing by each line would take quadratic time. */
    if (!log->text || log->length + line->len > log->capacity) {
        log->capacity = log->length + line->len + log->length / 8;
        log->text = g_realloc(log->text, log->capacity);
    }
    memcpy(log->text + log->length, line->str, line->len);
    log->length += line->len;
}

static struct node *rotate(struct mount *mount, struct node *full)
{
    struct node *parent = full->parent;
    struct node *oldest = node_child(parent, ROTATED_NAME);
    if (oldest) {
        /* Free the text now, so that a slow reader cannot keep it in memory. */
        drop_text(oldest->data);
        notify_remove_node(mount, oldest);
    }
    notify_rename_node(mount, full, ROTATED_NAME);
    return notify_add_node(mount, parent, full->type->name, full->type);
}

void eventlog_append(struct mount *mount, struct node *log, const GString *line)
{
    size_t limit = log->parent == mount->root ? CLUSTER_LOG_BYTES : TOPOLOGY_LOG_BYTES;
    if (!mount->loaded)
        log_of(log)->history += line->len;
    else if (!log->gone && log_of(log)->length >= log_of(log)->history + limit)
        log = rotate(mount, log);
    append(log_of(log), line);
    notify_change(mount, log);
}

static size_t log_size(G_GNUC_UNUSED struct mount *mount, struct node *node)
{
    const struct eventlog *log = node->data;
    return log ? log->length : 0;
}

static void read_log(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    const struct eventlog *log = log_of(handle->node);
    if (log->is_rotated_away) {
        fuse_reply_err(request, ESTALE);
        return;
    }
    handle->changed = (size_t)offset + size < log->length;
    handle_reply_text(request, &(GString){ .str = log->text ? log->text : "", .len = log->length },
                      size, offset);
}

static void free_log(G_GNUC_UNUSED struct mount *mount, struct node *node)
{
    drop_text(node->data);
    g_free(node->data);
}

/*
 * The kernel always revalidates, because `tail -F` needs a true size and must see the name pass to
 * a new inode. The page cache is safe here: a log only grows, so its pages never disagree.
 */
const struct node_ops eventlog_file = {
    .always_revalidate = true,
    .size = log_size,
    .free_data = free_log,
    .page_cache = PAGE_CACHE_ALLOWED,
    .read = read_log,
};
