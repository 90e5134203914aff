#include "uploads.h"

#include "topofs/core/core.h"
#include "topofs/spec/package.h"
#include "topofs/store/layout.h"
#include "topofs/store/objects.h"
#include "topofs/store/quota.h"

void uploads_init(struct uploads *uploads, struct session *session)
{
    *uploads = (struct uploads){
        .session = session,
        .recorded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
}

void uploads_destroy(struct uploads *uploads)
{
    g_queue_clear_full(&uploads->messages, (GDestroyNotify)engine_message_free);
    g_hash_table_unref(uploads->recorded);
}

void uploads_add(struct uploads *uploads, struct engine_message *message)
{
    g_queue_push_tail(&uploads->messages, message);
}

bool uploads_are_waiting(const struct uploads *uploads)
{
    return uploads->messages.head != NULL;
}

static bool answer(const struct session *session, const struct engine_message *message,
                   enum fault fault, const char *text)
{
    mailbox_post(session->config->updates, update_new_done(message->call_id, fault, text));
    return true;
}

/* Sets `*object` to the current version's, if that version has the command's very files. */
static bool find_same_object(struct session *session, const struct state *state,
                             const struct command *command, char **object)
{
    const struct topology_entry *entry = state_named(state, command->name);
    const struct version *current = entry ? topology_current(entry->record) : NULL;
    if (!current || g_strcmp0(current->digest, command->digest) != 0)
        return true;
    g_autofree char *path = layout_version_path(FOLDER_FILES, entry->id, current->source);
    ZK_NODE files;
    if (!session_check(session, zk_get(session->zk, path, false, &files)))
        return false;
    SCOPED(package) *package = files.data ? package_decode(files.data, NULL) : NULL;
    if (!package || !package->object)
        return true;

    /* The leader takes no object that lacks its record. */
    g_autofree char *record_path = layout_path(FOLDER_OBJECTS, package->object);
    ZK_NODE node;
    if (!session_check(session, zk_get(session->zk, record_path, false, &node)))
        return false;
    SCOPED(object_record) *record = node.data ? object_record_decode(node.data, NULL) : NULL;
    if (record && !record->discarded && g_strcmp0(record->files, path) == 0)
        *object = g_steal_pointer(&package->object);
    return true;
}

/* A cluster has these folders only from its first upload on. */
static enum zk_result make_folders(struct zk *zk)
{
    static const char *const folders[] = { FOLDER_OBJECTS, FOLDER_UPLOADS };
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        struct zk_op op = { .kind = ZK_CREATE, .path = folders[i] };
        enum zk_result result = quota_commit(zk, QUOTA_NEW_VERSION, &op, 1, NULL);
        if (result != ZK_OK && result != ZK_EXISTS)
            return result;
    }
    return ZK_OK;
}

static enum zk_result record_upload(struct zk *zk, const char *object)
{
    g_autofree char *record_path = layout_path(FOLDER_OBJECTS, object);
    g_autofree char *upload_path = layout_path(FOLDER_UPLOADS, object);
    g_autoptr(GBytes) record = object_record_encode(&(struct object_record){ 0 });
    const struct zk_op ops[] = {
        { ZK_CREATE, record_path, record, 0 },
        { ZK_CREATE_EPHEMERAL, upload_path, NULL, 0 },
    };
    enum zk_result result = quota_commit(zk, QUOTA_NEW_VERSION, ops, G_N_ELEMENTS(ops), NULL);
    if (result == ZK_NO_NODE && (result = make_folders(zk)) == ZK_OK)
        result = quota_commit(zk, QUOTA_NEW_VERSION, ops, G_N_ELEMENTS(ops), NULL);
    /* The name is random, so the record is from our own try, whose answer was lost. */
    return result == ZK_EXISTS ? ZK_OK : result;
}

/* This and end_upload return false if the session has detached, and the message must wait. */
static bool begin_upload(struct uploads *uploads, const struct state *state,
                         const struct engine_message *message)
{
    struct session *session = uploads->session;
    const struct command *command = message->command;
    g_autoptr(GError) refusal = NULL;
    SCOPED(change) *change = core_command(state, command, clock_moment(), &refusal);
    if (!change)
        return answer(session, message, fault_of(refusal), refusal->message);
    if (command->dry_run)
        return answer(session, message, FAULT_NONE, command->object);

    g_autofree char *same = NULL;
    if (message->may_reuse && !find_same_object(session, state, command, &same))
        return false;
    if (same)
        return answer(session, message, FAULT_NONE, same);

    enum zk_result result = record_upload(session->zk, command->object);
    if (result == ZK_OVER_QUOTA) {
        g_autofree char *explanation = quota_explain(session->zk);
        return answer(session, message, FAULT_NO_ROOM, explanation);
    }
    if (result != ZK_OK)
        return session_detach(session, result);
    g_hash_table_add(uploads->recorded, g_strdup(command->object));
    return answer(session, message, FAULT_NONE, command->object);
}

/*
 * If our session ended in mid-upload, the leader may have sent its last DELETE before our PUT
 * ended. Writing the record again makes it start over.
 */
static enum zk_result discard_again(struct zk *zk, const char *path, GBytes *discarded)
{
    ZK_NODE node;
    enum zk_result result = zk_get(zk, path, false, &node);
    if (result == ZK_OK) {
        SCOPED(object_record) *record = node.data ? object_record_decode(node.data, NULL) : NULL;
        if (!record || record->files)
            return ZK_OK;
        result = zk_commit(zk, &(struct zk_op){ ZK_SET, path, discarded, node.version }, 1, NULL);
    }
    return result == ZK_NO_NODE
               ? zk_commit(zk, &(struct zk_op){ ZK_CREATE, path, discarded, 0 }, 1, NULL)
               : result;
}

/* A record that a command has taken is past version 0. At a quota, store-retention removes it. */
static bool end_upload(struct uploads *uploads, const char *object)
{
    struct session *session = uploads->session;
    g_autofree char *record_path = layout_path(FOLDER_OBJECTS, object);
    g_autofree char *upload_path = layout_path(FOLDER_UPLOADS, object);
    g_autoptr(GBytes) record = object_record_encode(&(struct object_record){ .discarded = true });
    enum zk_result result =
        zk_commit(session->zk, &(struct zk_op){ ZK_SET, record_path, record, 0 }, 1, NULL);
    if ((result == ZK_BAD_VERSION || result == ZK_NO_NODE) &&
        g_hash_table_contains(uploads->recorded, object))
        result = discard_again(session->zk, record_path, record);
    if (result != ZK_BAD_VERSION && result != ZK_OVER_QUOTA && !session_check(session, result))
        return false;
    g_hash_table_remove(uploads->recorded, object);
    const struct zk_op release = { ZK_DELETE, upload_path, NULL, ZK_ANY_VERSION };
    return session_check(session, zk_commit(session->zk, &release, 1, NULL));
}

void uploads_advance(struct uploads *uploads, const struct state *state)
{
    for (const struct engine_message *message; (message = g_queue_peek_head(&uploads->messages));) {
        bool handled = message->kind == MESSAGE_END_UPLOAD ? end_upload(uploads, message->object)
                                                           : begin_upload(uploads, state, message);
        if (!handled)
            return;
        engine_message_free(g_queue_pop_head(&uploads->messages));
    }
}

static void refuse(struct uploads *uploads, GList *link, enum fault fault, const char *cause)
{
    g_autofree char *text = g_strdup_printf("nothing was done: %s", cause);
    answer(uploads->session, link->data, fault, text);
    engine_message_free(link->data);
    g_queue_delete_link(&uploads->messages, link);
}

static msec deadline_of(const struct engine_message *message)
{
    return message->kind == MESSAGE_BEGIN_UPLOAD ? message->deadline : NEVER;
}

void uploads_cancel(struct uploads *uploads, uint64_t call_id)
{
    for (GList *link = uploads->messages.head; link; link = link->next) {
        if (((const struct engine_message *)link->data)->call_id == call_id) {
            refuse(uploads, link, FAULT_INTERRUPTED, "interrupted");
            return;
        }
    }
}

void uploads_expire(struct uploads *uploads)
{
    for (GList *link = uploads->messages.head, *next = NULL; link; link = next) {
        next = link->next;
        if (clock_steady() >= deadline_of(link->data))
            refuse(uploads, link, FAULT_UNAVAILABLE, uploads->session->trouble);
    }
}

msec uploads_deadline(const struct uploads *uploads)
{
    msec deadline = NEVER;
    for (const GList *link = uploads->messages.head; link; link = link->next)
        deadline = MIN(deadline, deadline_of(link->data));
    return deadline;
}
