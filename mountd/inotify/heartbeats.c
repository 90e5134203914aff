#include "heartbeats.h"

#include "notify.h"

#include "topofs/base/each.h"

struct heartbeats {
    struct mount *mount;
    GHashTable *files; /* by supervisor record: references to the `heartbeat` files it changes */
};

static void release_files(struct mount *mount, GPtrArray *files)
{
    EACH (struct node, file, files)
        node_unref(mount, file);
}

struct heartbeats *heartbeats_new(struct mount *mount)
{
    struct heartbeats *heartbeats = g_new(struct heartbeats, 1);
    heartbeats->mount = mount;
    heartbeats->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    return heartbeats;
}

void heartbeats_free(struct heartbeats *heartbeats)
{
    EACH_VALUE (GPtrArray, files, heartbeats->files)
        release_files(heartbeats->mount, files);
    g_hash_table_unref(heartbeats->files);
    g_free(heartbeats);
}

static GPtrArray *files_of(struct heartbeats *heartbeats, struct model_supervisor *supervisor)
{
    GPtrArray *files = g_hash_table_lookup(heartbeats->files, supervisor);
    if (files)
        return files;
    files = g_ptr_array_new();
    EACH_STRUCT (const struct model_slot, occupant, supervisor->used_slots) {
        const struct node *folder =
            occupant->topology ? node_child(heartbeats->mount->topologies, occupant->topology)
                               : NULL;
        if (folder)
            g_ptr_array_add(files, node_ref(node_child(folder, "heartbeat")));
    }
    g_hash_table_insert(heartbeats->files, supervisor, files);
    return files;
}

void heartbeats_add(struct heartbeats *heartbeats, struct model_supervisor *supervisor, msec heard)
{
    /*
     * Skip a file that changed within 3/4 of a heartbeat period, so that a topology on many hosts
     * wakes its watchers no more often than a topology on one.
     */
    msec quiet = supervisor->heard == UNKNOWN ? 0 : (heard - supervisor->heard) * 3 / 4;
    supervisor->heard = heard;
    msec now = clock_wall();
    const GPtrArray *files = files_of(heartbeats, supervisor);
    EACH (struct node, file, files) {
        if (ABS(now - file->mtime) >= quiet)
            notify_heartbeat(heartbeats->mount, file);
    }
}

void heartbeats_forget(struct heartbeats *heartbeats, const struct model_supervisor *supervisor)
{
    GPtrArray *files = g_hash_table_lookup(heartbeats->files, supervisor);
    if (files)
        release_files(heartbeats->mount, files);
    g_hash_table_remove(heartbeats->files, supervisor);
}
