/*
 * An object goes in three steps: we mark its record as discarded, delete it from the store, and
 * delete the record. A crash between two of them leaves the record, so the next leader goes on.
 */
#include "object_cleanup.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/spec/package.h"
#include "topofs/store/layout.h"
#include "topofs/store/objects.h"
#include "topofs/transfer/transfer.h"

enum {
    MOST_DELETES = 8,    /* at a time, each in a process of its own */
    RETRY_INTERVALS = 6, /* cleanup-intervals, after a delete has failed */
};

struct known_object {
    char *name;
    struct object_record *record;
    int version; /* of the record's node */
    /* On our own clock, since a stored time would outlast a restore. NEVER while it is in use. */
    msec unused_since;
    struct transfer *delete; /* under way, or NULL */
    int deletes_done;
    msec next_try;
};

struct object_cleanup {
    struct zk *zk;
    const struct settings *settings;
    msec leading_since; /* of the term in which we learnt what `objects` says */
    int term_version;
    GHashTable *objects; /* by name */
    int deletes;         /* under way */
    bool has_warned;
};

static void known_object_free(struct known_object *object)
{
    g_free(object->name);
    object_record_free(object->record);
    transfer_free(object->delete);
    g_free(object);
}

static GHashTable *objects_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)known_object_free);
}

struct object_cleanup *object_cleanup_new(struct zk *zk, const struct settings *settings)
{
    struct object_cleanup *cleanup = g_new(struct object_cleanup, 1);
    *cleanup = (struct object_cleanup){ .zk = zk, .settings = settings, .objects = objects_new() };
    return cleanup;
}

void object_cleanup_free(struct object_cleanup *cleanup)
{
    g_hash_table_unref(cleanup->objects);
    g_free(cleanup);
}

/* Keeps what we know of the objects that are still listed, and adds the new ones. */
static void follow_listing(struct object_cleanup *cleanup, GHashTable *names)
{
    g_autoptr(GHashTable) before = cleanup->objects;
    cleanup->objects = objects_new();
    cleanup->deletes = 0;
    EACH_VALUE (const char, name, names) {
        if (!object_name_is_valid(name))
            continue;
        struct known_object *object = g_hash_table_lookup(before, name);
        g_hash_table_steal(before, name);
        if (!object) {
            object = g_new(struct known_object, 1);
            *object = (struct known_object){ .name = g_strdup(name), .unused_since = NEVER };
        }
        cleanup->deletes += object->delete != NULL;
        g_hash_table_insert(cleanup->objects, object->name, object);
    }
}

/* A record that a command has taken keeps its `files`, so we read it only once. */
static bool read_records(const struct object_cleanup *cleanup)
{
    g_autoptr(GPtrArray) unsettled = g_ptr_array_new();
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH_VALUE (struct known_object, object, cleanup->objects) {
        if (object->record && (object->record->files || object->record->discarded))
            continue;
        g_ptr_array_add(unsettled, object);
        g_ptr_array_add(paths, layout_path(FOLDER_OBJECTS, object->name));
    }
    g_autoptr(GArray) nodes = NULL;
    if (paths->len > 0 && zk_get_many(cleanup->zk, paths, false, &nodes) != ZK_OK)
        return false;
    for (guint i = 0; i < paths->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        struct known_object *object = unsettled->pdata[i];
        object_record_free(object->record);
        /* With a damaged record, a version may still need the object, so it stays. */
        object->record = node->data ? object_record_decode(node->data, NULL) : NULL;
        object->version = node->version;
    }
    return true;
}

/* Writes the object's record, or with NULL deletes it, but only while our term lasts. */
static bool commit(const struct object_cleanup *cleanup, const struct known_object *object,
                   GBytes *data)
{
    g_autofree char *path = layout_path(FOLDER_OBJECTS, object->name);
    const struct zk_op ops[] = {
        { ZK_CHECK, NODE_TERM, NULL, cleanup->term_version },
        { data ? ZK_SET : ZK_DELETE, path, data, object->version },
    };
    return zk_commit(cleanup->zk, ops, G_N_ELEMENTS(ops), NULL) == ZK_OK;
}

static void discard_if_expired(const struct object_cleanup *cleanup, struct known_object *object,
                               bool is_in_use)
{
    msec now = clock_steady();
    object->unused_since = is_in_use ? NEVER : MIN(object->unused_since, now);
    if (is_in_use || now - object->unused_since < cleanup->settings->store_retention)
        return;
    object->record->discarded = true;
    g_autoptr(GBytes) data = object_record_encode(object->record);
    if (commit(cleanup, object, data))
        object->version = zk_next_version(object->version);
    else
        g_clear_pointer(&object->record, object_record_free);
}

static void postpone(struct object_cleanup *cleanup, struct known_object *object,
                     const GError *error)
{
    /* The first to fail speaks for all, until a delete works again. */
    if (!cleanup->has_warned)
        log_warning("cannot remove the unused object %s: %s; still trying", object->name,
                    error->message);
    cleanup->has_warned = true;
    object->next_try = clock_steady() + RETRY_INTERVALS * cleanup->settings->cleanup_interval;
}

static void start_delete(struct object_cleanup *cleanup, struct known_object *object)
{
    const struct transfer_job job = {
        .kind = TRANSFER_DELETE,
        .settings = cleanup->settings,
        .stall_timeout = cleanup->settings->command_timeout,
        .object = object->name,
    };
    g_autoptr(GError) error = NULL;
    object->delete = transfer_start(&job, &error);
    if (object->delete)
        cleanup->deletes++;
    else
        postpone(cleanup, object, error);
}

static void check_delete(struct object_cleanup *cleanup, struct known_object *object)
{
    const struct transfer_status *status = transfer_update(object->delete);
    if (!status->has_ended)
        return;
    if (status->error) {
        postpone(cleanup, object, status->error);
    } else {
        object->deletes_done++;
        cleanup->has_warned = false;
    }
    g_clear_pointer(&object->delete, transfer_free);
    cleanup->deletes--;
}

/* A mount whose PUT ended late has written the record again, and the deletes then start over. */
static void remove_record(const struct object_cleanup *cleanup, struct known_object *object)
{
    if (commit(cleanup, object, NULL))
        return;
    g_clear_pointer(&object->record, object_record_free);
    object->deletes_done = 0;
}

/* A stalled server may finish a withdrawn PUT after our DELETE, so that object gets a second. */
static void remove_discarded(struct object_cleanup *cleanup, struct known_object *object)
{
    if (object->delete)
        check_delete(cleanup, object);
    else if (object->deletes_done >= (object->record->files ? 1 : 2))
        remove_record(cleanup, object);
    else if (cleanup->deletes < MOST_DELETES && clock_steady() >= object->next_try)
        start_delete(cleanup, object);
}

static bool is_named(GHashTable *files, const struct object_record *record)
{
    return record->files && g_str_has_prefix(record->files, FOLDER_FILES "/") &&
           g_hash_table_contains(files, record->files + strlen(FOLDER_FILES "/"));
}

/*
 * A command takes an object in the commit that makes its `files` node. We list those nodes after
 * reading the records, so an object that is in use can never look unused.
 */
void object_cleanup_run(struct object_cleanup *cleanup, const struct cleanup_request *request)
{
    if (request->leading_since != cleanup->leading_since)
        g_hash_table_remove_all(cleanup->objects);
    cleanup->leading_since = request->leading_since;
    cleanup->term_version = request->term_version;

    g_autoptr(GHashTable) names = cleanup_list_as_set(cleanup->zk, FOLDER_OBJECTS);
    if (!names)
        return;
    follow_listing(cleanup, names);
    if (g_hash_table_size(cleanup->objects) == 0)
        return;
    g_autoptr(GHashTable) uploads = cleanup_list_as_set(cleanup->zk, FOLDER_UPLOADS);
    g_autoptr(GHashTable) files =
        uploads && read_records(cleanup) ? cleanup_list_as_set(cleanup->zk, FOLDER_FILES) : NULL;
    if (!files)
        return;
    EACH_VALUE (struct known_object, object, cleanup->objects) {
        if (object->record && !object->record->discarded)
            discard_if_expired(cleanup, object,
                               is_named(files, object->record) ||
                                   g_hash_table_contains(uploads, object->name));
        if (object->record && object->record->discarded)
            remove_discarded(cleanup, object);
    }
}
