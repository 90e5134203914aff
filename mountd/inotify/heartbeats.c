#include "heartbeats.h"

#include "../fs/node.h"

#include "topofs/base/each.h"

struct beats {
    struct mount *mount;
    GHashTable *files; /* by supervisor's record: an array of the nodes that it changes, held */
};

static void release_files(struct mount *mount, GPtrArray *files)
{
    EACH (struct node, file, files)
        node_unref(mount, file);
}

struct beats *beats_new(struct mount *mount)
{
    struct beats *beats = g_new(struct beats, 1);
    beats->mount = mount;
    beats->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    return beats;
}

void beats_free(struct beats *beats)
{
    EACH_VALUE (GPtrArray, files, beats->files)
        release_files(beats->mount, files);
    g_hash_table_unref(beats->files);
    g_free(beats);
}

static GPtrArray *files_of(struct beats *beats, struct model_supervisor *supervisor)
{
    GPtrArray *files = g_hash_table_lookup(beats->files, supervisor);
    if (files)
        return files;
    files = g_ptr_array_new();
    EACH (const struct model_slot, occupant, supervisor->used_slots) {
        const struct node *folder =
            occupant->topology ? node_child(beats->mount->topologies, occupant->topology) : NULL;
        if (folder)
            g_ptr_array_add(files, node_ref(node_child(folder, "heartbeat")));
    }
    g_hash_table_insert(beats->files, supervisor, files);
    return files;
}

void beats_take(struct beats *beats, struct model_supervisor *supervisor, msec heard)
{
    /* Most of a period, so that a topology on many hosts is signalled as often as one on one. */
    msec quiet = supervisor->heard == UNKNOWN ? 0 : (heard - supervisor->heard) * 3 / 4;
    supervisor->heard = heard;
    msec now = clock_wall();
    const GPtrArray *files = files_of(beats, supervisor);
    EACH (struct node, file, files) {
        if (ABS(now - file->mtime) >= quiet)
            node_beat(beats->mount, file);
    }
}

void beats_forget(struct beats *beats, const struct model_supervisor *supervisor)
{
    GPtrArray *files = g_hash_table_lookup(beats->files, supervisor);
    if (files)
        release_files(beats->mount, files);
    g_hash_table_remove(beats->files, supervisor);
}
