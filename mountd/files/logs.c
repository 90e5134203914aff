#include "logs.h"

#include "../inotify/notify.h"
#include "log_file.h"

#include "topofs/base/each.h"

#include <inttypes.h>

/* An open log stays while its worker waits for a slot, so that `tail -f` follows it there. */
static bool stays(const struct node *file, const struct model_topology *topology)
{
    bool is_wanted =
        topology->job || g_ascii_strtoll(file->name, NULL, 10) < topology->workers_wanted;
    return log_file_worker(file, topology) || (file->handles && is_wanted);
}

static void update_files(struct mount *mount, struct node *logs)
{
    const struct model_topology *topology = logs->parent->data;
    EACH (const struct model_worker, worker, topology->workers) {
        g_autofree char *name = g_strdup_printf("%" PRId64, worker->number);
        struct node *file = node_child(logs, name);
        if (file)
            log_file_update(file, topology, worker);
        else
            notify_add_node(mount, logs, name, &log_file_type);
    }
    if ((unsigned)g_tree_nnodes(logs->children) == topology->workers->len)
        return;
    g_autoptr(GPtrArray) files = node_children(logs);
    EACH (struct node, file, files) {
        if (!stays(file, topology))
            notify_remove_node(mount, file);
    }
}

const struct node_ops logs_folder = { .fill = update_files };

void logs_update(struct mount *mount, const struct node *folder)
{
    struct node *logs = node_child(folder, "logs");
    if (logs && logs->looked_up)
        update_files(mount, logs);
}
