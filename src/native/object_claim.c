#include "object_claim.h"

#include "topofs/store/layout.h"
#include "topofs/store/objects.h"

struct object_claim {
    char *path;
    GBytes *record;
    int version; /* of the node as we read it */
};

struct object_claim *object_claim_new(struct zk *zk, const char *object,
                                      const struct change *change, GError **error)
{
    g_autofree char *path = layout_path(FOLDER_OBJECTS, object);
    ZK_NODE node;
    enum zk_result result = zk_get(zk, path, false, &node);
    if (!zk_result_is_answer(result)) {
        fail(error, FAULT_UNAVAILABLE, "nothing was done: %s: %s", path, zk_result_text(result));
        return NULL;
    }
    g_autofree char *files = layout_version_path(FOLDER_FILES, change->topology_id, change->source);
    SCOPED(object_record) *record = node.data ? object_record_decode(node.data, NULL) : NULL;
    if (!record || record->discarded || (record->files && strcmp(record->files, files) != 0)) {
        fail(error, FAULT_UNAVAILABLE,
             "nothing was done: the cluster changed during the upload, so write the command again");
        return NULL;
    }

    struct object_claim *claim = g_new(struct object_claim, 1);
    /* An identical apply names the object that its version already has, and only checks that. */
    *claim = (struct object_claim){
        .path = g_steal_pointer(&path),
        .record =
            record->files ? NULL : object_record_encode(&(struct object_record){ .files = files }),
        .version = node.version,
    };
    return claim;
}

void object_claim_free(struct object_claim *claim)
{
    if (!claim)
        return;
    g_free(claim->path);
    g_bytes_unref(claim->record);
    g_free(claim);
}

void object_claim_add(const struct object_claim *claim, struct batch *batch)
{
    batch_require(batch, claim->record ? ZK_SET : ZK_CHECK, claim->path, claim->record,
                  claim->version);
}

bool object_claim_is_lost(enum zk_result result, const char *culprit)
{
    return (result == ZK_NO_NODE || result == ZK_BAD_VERSION) &&
           g_str_has_prefix(culprit, FOLDER_OBJECTS "/");
}
