#include "session.h"

#include "topofs/base/files.h"
#include "topofs/store/quota.h"

#include <inttypes.h>

#define RETRY_AFTER_OUTAGE (SECOND / 10)
#define RETRY_AFTER_REFUSAL SECOND

/* A ZooKeeper server exits when it cannot write. So if it is ours, we look for a full disk. */
static char *describe_outage(const struct session *session)
{
    const struct backend_config *config = session->config;
    g_autofree char *disk =
        config->owns_server ? files_describe_full_disk(config->settings->state_dir) : NULL;
    if (disk)
        return g_strdup_printf("the private ZooKeeper is down, and %s", disk);
    return g_strdup_printf("no ZooKeeper answers at %s", zk_source(session->zk));
}

void session_init(struct session *session, struct zk *zk, const struct backend_config *config)
{
    *session = (struct session){ .zk = zk, .config = config, .name_prefix = token_new() };
    session->trouble = describe_outage(session);
}

void session_destroy(struct session *session)
{
    g_free(session->trouble);
}

void session_attach(struct session *session, int64_t id)
{
    g_assert(session->id == 0 && id != 0);
    session->id = id;
    session->is_refused = false;
    g_clear_pointer(&session->trouble, g_free);
}

/* Takes `trouble`. */
static bool detach(struct session *session, char *trouble, bool is_refused)
{
    session->id = 0;
    session->is_refused = is_refused;
    session->retry_at = clock_steady() + (is_refused ? RETRY_AFTER_REFUSAL : RETRY_AFTER_OUTAGE);
    g_free(session->trouble);
    session->trouble = trouble;
    return false;
}

bool session_retry(struct session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *trouble = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return detach(session, trouble, false);
}

bool session_refuse(struct session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *trouble = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return detach(session, trouble, true);
}

bool session_detach(struct session *session, enum zk_result cause)
{
    const char *source = zk_source(session->zk);
    if (cause == ZK_OVER_QUOTA) {
        g_autofree char *explanation = quota_explain(session->zk);
        return session_refuse(session, "%s", explanation);
    }
    if (cause == ZK_DENIED || cause == ZK_TOO_BIG)
        return session_refuse(session, "%s: %s", source, zk_result_text(cause));
    if (cause == ZK_THROTTLED || cause == ZK_FAILED)
        return session_retry(session, "%s: %s", source, zk_result_text(cause));
    if (cause != ZK_AWAY && cause != ZK_LOST)
        return session_retry(session, "%s is changing under this mount", source);
    ZK_TLS tls = zk_describe_tls(session->zk);
    return detach(session, tls.refusal ? g_strdup(tls.refusal) : describe_outage(session),
                  tls.is_refused_by_all);
}

bool session_check(struct session *session, enum zk_result result)
{
    return zk_result_is_answer(result) || session_detach(session, result);
}

/* ZooKeeper sets no watch on the children of a folder that is missing. */
static bool watch_for_creation(struct session *session, const char *folder)
{
    ZK_NODE node;
    enum zk_result result = zk_get(session->zk, folder, true, &node);
    return result == ZK_NO_NODE || session_detach(session, result == ZK_OK ? ZK_EXISTS : result);
}

GPtrArray *session_list(struct session *session, const char *folder, bool watch)
{
    GPtrArray *names = NULL;
    if (!session_check(session, zk_list(session->zk, folder, watch, &names)))
        return NULL;
    if (!names && watch && !watch_for_creation(session, folder))
        return NULL;
    return names ? names : g_ptr_array_new();
}

GArray *session_get_many(struct session *session, const GPtrArray *paths, bool watch)
{
    g_autoptr(GArray) nodes = NULL;
    enum zk_result result = zk_get_many(session->zk, paths, watch, &nodes);
    if (result == ZK_OK)
        return g_steal_pointer(&nodes);
    if (result != ZK_DENIED) {
        session_detach(session, result);
        return NULL;
    }
    guint denied = 0;
    while (g_array_index(nodes, struct zk_node, denied).result != ZK_DENIED)
        denied++;
    session_refuse(session, "%s/%s: access is denied: check secret-file, and this node's ACL",
                   zk_source(session->zk), (char *)paths->pdata[denied]);
    return NULL;
}

bool session_may_lead(const struct session *session)
{
    return !session->config->settings->observer && !session->config->settings->read_only;
}

char *session_new_name(struct session *session)
{
    return g_strdup_printf("%s-%" PRIu64, session->name_prefix.text, ++session->names_made);
}
