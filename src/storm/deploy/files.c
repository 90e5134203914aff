#include "files.h"

#include "../wire/conf.h"
#include "topofs/base/files.h"
#include "topofs/base/limits.h"

#include <unistd.h>

enum {
    /* As Storm's own client sends, so that any limit which suits that one suits us. */
    UPLOAD_CHUNK_BYTES = 300 * KIB
};

static struct nimbus_reply *get(struct nimbus_session *session, struct nimbus_request *request,
                                GError **error)
{
    session->deadline = clock_steady() + session->access->settings->command_timeout;
    if (!nimbus_session_is_canceled(session))
        return nimbus_get(session, request, error);
    nimbus_request_free(request);
    fail(error, FAULT_INTERRUPTED, "interrupted");
    return NULL;
}

static bool upload_chunks(struct nimbus_session *session, int jar, const char *location,
                          GError **error)
{
    g_autofree char *chunk = g_malloc(UPLOAD_CHUNK_BYTES);
    for (ssize_t length; (length = read(jar, chunk, UPLOAD_CHUNK_BYTES)) != 0;) {
        if (length < 0)
            return fail_errno(error, "cannot read the jar in state-dir");
        SCOPED(nimbus_reply) *reply =
            get(session, nimbus_request_upload_chunk(location, chunk, (size_t)length), error);
        if (!reply)
            return false;
    }
    SCOPED(nimbus_reply) *reply =
        get(session, nimbus_request_new(NIMBUS_FINISH_UPLOAD, location), error);
    return reply;
}

char *storm_upload_jar(struct nimbus_session *session, const struct deploy_folder *folder,
                       const char *file, GError **error)
{
    AUTO_CLOSE int jar = deploy_folder_read(folder, file, error);
    SCOPED(nimbus_reply) *begun =
        jar < 0 ? NULL : get(session, nimbus_request_new(NIMBUS_BEGIN_UPLOAD, NULL), error);
    return begun && upload_chunks(session, jar, begun->text, error) ? g_steal_pointer(&begun->text)
                                                                    : NULL;
}

static bool download_jar(struct nimbus_session *session, const struct deploy_folder *folder,
                         const char *id, GError **error)
{
    g_autofree char *key = g_strconcat(id, "-stormjar.jar", NULL);
    AUTO_CLOSE int jar = deploy_folder_create(folder, OLD_JAR, error);
    SCOPED(nimbus_reply) *begun =
        jar < 0 ? NULL : get(session, nimbus_request_new(NIMBUS_BEGIN_DOWNLOAD, key), error);
    for (int64_t size = 0; begun && size <= LIMIT_PACKAGE_BYTES;) {
        SCOPED(nimbus_reply) *reply =
            get(session, nimbus_request_new(NIMBUS_DOWNLOAD_CHUNK, begun->text), error);
        if (!reply || g_bytes_get_size(reply->bytes) == 0)
            return reply;
        size_t length = 0;
        const void *bytes = g_bytes_get_data(reply->bytes, &length);
        if (!files_write_all(jar, bytes, length))
            return fail_errno(error, "cannot write %s/" OLD_JAR, folder->path);
        size += (int64_t)length;
    }
    return begun && fail(error, FAULT_TOO_BIG, "its jar is over the limit of 2 GiB");
}

struct storm_submission *storm_download_topology(struct nimbus_session *session,
                                                 const struct deploy_folder *folder, const char *id,
                                                 const struct storm_base *base, GError **error)
{
    SCOPED(nimbus_reply) *topology =
        get(session, nimbus_request_new(NIMBUS_GET_TOPOLOGY, id), error);
    SCOPED(nimbus_reply) *stored =
        topology ? get(session, nimbus_request_new(NIMBUS_GET_CONF, id), error) : NULL;
    /*
     * A rebalance changes the count of workers in the StormBase alone. Nimbus tells only
     * how many are placed.
     */
    g_autofree char *conf =
        stored ? storm_conf_for_submit(stored->text, base->workers, session->access->zk, error)
               : NULL;
    if (!conf || !download_jar(session, folder, id, error))
        return NULL;
    struct storm_submission *submission = g_new(struct storm_submission, 1);
    *submission = (struct storm_submission){ .name = g_strdup(base->name),
                                             .conf = g_steal_pointer(&conf),
                                             .topology = g_steal_pointer(&topology->bytes),
                                             .is_inactive = base->status == STATUS_INACTIVE };
    return submission;
}
