#include "audit.h"

#include "../inotify/notify.h"
#include "../timeout.h"
#include "state_file.h"

#include "topofs/base/limits.h"

struct audit {
    struct mount *mount;
    struct node *node;
    GQueue entries; /* oldest first */
    size_t length;
    struct timeout expiry;
};

struct audit_entry {
    msec time; /* on the wall clock */
    char line[];
};

static void drop_oldest(struct audit *audit)
{
    g_autofree struct audit_entry *oldest = g_queue_pop_head(&audit->entries);
    audit->length -= strlen(oldest->line);
}

static void expire_later(struct audit *audit)
{
    struct mount *mount = audit->mount;
    if (audit->entries.head && !timeout_is_set(&audit->expiry))
        timeout_set(mount->timeouts, &audit->expiry,
                    clock_steady() + mount->settings->cleanup_interval);
}

static void expire(void *context)
{
    struct audit *audit = context;
    msec first_kept = clock_wall() - audit->mount->settings->audit_retention;
    size_t before = audit->length;
    while (audit->entries.head &&
           ((struct audit_entry *)audit->entries.head->data)->time < first_kept)
        drop_oldest(audit);
    if (audit->length != before)
        notify_change(audit->mount, audit->node);
    expire_later(audit);
}

static struct audit *audit_of(struct mount *mount, struct node *node)
{
    if (!node->data) {
        struct audit *audit = node->data = g_new(struct audit, 1);
        *audit = (struct audit){ mount, node, .expiry = { .callback = expire, .context = audit } };
    }
    return node->data;
}

void audit_add(struct mount *mount, const struct event *event, const GString *line)
{
    struct node *node = node_child(mount->root, "audit");
    /* A mount starts from the journal, which may have events older than the audit keeps. */
    if (!node || !event_is_audited(event) ||
        (!mount->loaded && event->time < clock_wall() - mount->settings->audit_retention))
        return;

    struct audit *audit = audit_of(mount, node);
    struct audit_entry *entry = g_malloc(sizeof *entry + line->len + 1);
    entry->time = event->time;
    memcpy(entry->line, line->str, line->len + 1);
    g_queue_push_tail(&audit->entries, entry);
    audit->length += line->len;
    if (audit->entries.length > LIMIT_AUDIT_EVENTS)
        drop_oldest(audit);
    notify_change(mount, node);
    expire_later(audit);
}

static size_t audit_size(struct mount *mount, struct node *node)
{
    return audit_of(mount, node)->length;
}

static int open_audit(struct handle *handle)
{
    const struct audit *audit = audit_of(handle->mount, handle->node);
    GString *text = g_string_sized_new(audit->length);
    for (const GList *link = audit->entries.head; link; link = link->next)
        g_string_append(text, ((const struct audit_entry *)link->data)->line);
    return snapshot_of_text(handle, text);
}

static void free_audit(G_GNUC_UNUSED struct mount *mount, struct node *node)
{
    struct audit *audit = node->data;
    timeout_cancel(&audit->expiry);
    g_queue_clear_full(&audit->entries, g_free);
    g_free(audit);
}

const struct node_ops audit_file = {
    .size = audit_size,
    .stat = state_file_stat,
    .free_data = free_audit,
    .open = open_audit,
    .read = state_file_read,
};
