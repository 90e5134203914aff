#include "zk_link.h"

#include "topofs/store/layout.h"
#include "topofs/store/quota.h"

enum {
    GRID_LINES_A_BEAT = 30
};

enum notice {
    NOTICE_CONNECTION = 1,
    NOTICE_ORDERS,
    NOTICE_FETCHES,
};

static void on_notice(void *context, enum zk_notice kind, const char *path)
{
    const struct uplink *uplink = context;
    enum notice notice = NOTICE_CONNECTION;
    if (kind == ZK_CHANGED || kind == ZK_CHILDREN_CHANGED)
        notice = g_str_has_suffix(path, uplink->fetches_path) ? NOTICE_FETCHES : NOTICE_ORDERS;
    mailbox_post(notice == NOTICE_FETCHES ? uplink->fetch_notices : uplink->notices,
                 GINT_TO_POINTER(notice));
}

struct uplink *uplink_open(const char *source, const struct site *site, GError **error)
{
    const char *id = site->id;
    struct uplink *uplink = g_new(struct uplink, 1);
    *uplink = (struct uplink){
        .site = site,
        .notices = mailbox_new(NULL),
        .fetch_notices = mailbox_new(NULL),
        .orders_path = layout_path(FOLDER_ORDERS, id),
        .report_path = layout_path(FOLDER_REPORTS, id),
        .fetches_path = layout_path(FOLDER_FETCHES, id),
    };
    uplink->zk = zk_open(source, LAYOUT_DEFAULT_ROOT, site->settings, on_notice, uplink, error);
    if (!uplink->zk)
        g_clear_pointer(&uplink, uplink_close);
    return uplink;
}

void uplink_close(struct uplink *uplink)
{
    g_clear_pointer(&uplink->zk, zk_close);
    mailbox_free(uplink->notices);
    mailbox_free(uplink->fetch_notices);
    g_free(uplink->orders_path);
    g_free(uplink->report_path);
    g_free(uplink->fetches_path);
    g_free(uplink);
}

bool uplink_take_notices(struct uplink *uplink)
{
    bool any = false;
    for (int notice; (notice = GPOINTER_TO_INT(mailbox_take(uplink->notices))); any = true) {
        uplink->admitted &= notice != NOTICE_CONNECTION;
        uplink->orders_changed |= notice == NOTICE_ORDERS;
    }
    return any;
}

/* After any failure we start again from the root, since we cannot know what still holds. */
static bool refuse(struct uplink *uplink, enum zk_result result, GError **error)
{
    const char *source = zk_source(uplink->zk);
    uplink->admitted = false;
    uplink->lacks_room = result == ZK_OVER_QUOTA;
    if (result == ZK_DENIED)
        return fail(error, FAULT_DENIED,
                    "ZooKeeper denies us %s: set secret-file to the secret that the mounts use",
                    source);
    if (result == ZK_NO_NODE)
        return fail(error, FAULT_UNAVAILABLE, "no cluster at %s yet: the first mount makes it",
                    source);
    if (result == ZK_AWAY || result == ZK_LOST)
        return fail(error, FAULT_UNAVAILABLE, "no answer from ZooKeeper at %s", source);
    g_autofree char *quota = result == ZK_OVER_QUOTA ? quota_explain(uplink->zk) : NULL;
    return fail(error, FAULT_UNAVAILABLE, "%s: %s", source, quota ? quota : zk_result_text(result));
}

bool uplink_check_root(struct uplink *uplink, GError **error)
{
    /* A new session may have reached a server that lags, whose orders would look restored. */
    enum zk_result result = zk_sync(uplink->zk);
    ZK_NODE root = { 0 };
    if (zk_result_is_answer(result))
        result = zk_get(uplink->zk, NODE_ROOT, true, &root);
    /* An operator may have made an empty node for the first mount to fill. */
    if (result == ZK_OK && g_bytes_get_size(root.data) == 0)
        result = ZK_NO_NODE;
    bool is_open = false;
    if (result == ZK_OK && uplink->site->settings->secret_file)
        result = zk_is_open(uplink->zk, NODE_ROOT, &is_open);
    if (result != ZK_OK)
        return refuse(uplink, result, error);
    if (is_open)
        return fail(error, FAULT_DENIED,
                    "%s is open to all, though we have a secret: anyone could give us orders. "
                    "Use a new root that a mount makes with the secret, or drop secret-file",
                    zk_source(uplink->zk));

    g_autofree char *cluster = root_decode(root.data, error);
    if (!cluster)
        g_prefix_error(error, "%s: ", zk_source(uplink->zk));
    return cluster != NULL;
}

struct orders *uplink_read_orders(struct uplink *uplink, GError **error)
{
    uplink->orders_changed = false;
    ZK_NODE node = { 0 };
    enum zk_result result = zk_get(uplink->zk, uplink->orders_path, true, &node);
    if (!zk_result_is_answer(result))
        refuse(uplink, result, error);
    if (result != ZK_OK)
        return NULL;

    g_autoptr(GError) damage = NULL;
    struct orders *orders = orders_decode(node.data, &damage);
    if (!orders)
        fail(error, FAULT_INVALID, "%s is damaged: %s", uplink->orders_path, damage->message);
    return orders;
}

static bool is_ours_to_replace(const struct uplink *uplink, const struct zk_node *node,
                               GError **error)
{
    SCOPED(report) *report = node->session ? report_decode(node->data, NULL) : NULL;
    if (!report || strcmp(report->instance, uplink->site->instance) == 0)
        return true;
    return fail(error, FAULT_EXISTS,
                "a supervisor on %s already has the id %s: stop it, or choose another with -o id=",
                report->host, uplink->site->id);
}

static enum zk_result set_report(struct uplink *uplink, GBytes *report)
{
    const struct zk_op op = { ZK_SET, uplink->report_path, report, uplink->report_version };
    enum zk_result result = quota_commit(uplink->zk, QUOTA_UPKEEP, &op, 1, NULL);
    if (result == ZK_OK)
        uplink->report_version = zk_next_version(uplink->report_version);
    return result;
}

/* An earlier session's node is about to vanish, so it is replaced and not just written. */
static enum zk_result replace_report(struct uplink *uplink, const struct zk_node *node,
                                     GBytes *report)
{
    uplink->report_version = node->version;
    if (node->data && node->session != 0 && node->session == zk_session(uplink->zk))
        return set_report(uplink, report);

    const struct zk_op ops[] = {
        { .kind = ZK_DELETE, .path = uplink->report_path, .version = node->version },
        { .kind = ZK_CREATE_EPHEMERAL, .path = uplink->report_path, .data = report },
    };
    size_t first = node->data ? 0 : 1;
    uplink->report_version = 0;
    return quota_commit(uplink->zk, QUOTA_UPKEEP, ops + first, G_N_ELEMENTS(ops) - first, NULL);
}

static bool claim(struct uplink *uplink, GBytes *report, GError **error)
{
    ZK_NODE node = { 0 };
    enum zk_result result = zk_get(uplink->zk, uplink->report_path, false, &node);
    if (result == ZK_OK && !is_ours_to_replace(uplink, &node, error))
        return false;
    if (zk_result_is_answer(result))
        result = replace_report(uplink, &node, report);
    if (result != ZK_OK)
        return refuse(uplink, result, error);

    uplink->admitted = true;
    uplink->lacks_room = false;
    mailbox_post(uplink->fetch_notices, GINT_TO_POINTER(NOTICE_FETCHES));
    return true;
}

bool uplink_report(struct uplink *uplink, const struct report *report, GError **error)
{
    g_autoptr(GBytes) bytes = report_encode(report);
    if (!uplink->admitted)
        return claim(uplink, bytes, error);
    enum zk_result result = set_report(uplink, bytes);
    return result == ZK_OK || refuse(uplink, result, error);
}

bool uplink_repeat(struct uplink *uplink, const struct report *report)
{
    g_autoptr(GBytes) bytes = report_encode(report);
    if (set_report(uplink, bytes) == ZK_OK)
        return true;
    mailbox_post(uplink->notices, GINT_TO_POINTER(NOTICE_CONNECTION));
    return false;
}

/*
 * Beats keep to a grid on the wall clock. Where clocks agree, ZooKeeper then stores many with one
 * fsync, and a mount hears of many at one waking. Nothing else depends on their agreeing.
 */
msec uplink_next_beat(const struct uplink *uplink)
{
    msec interval = uplink->site->settings->heartbeat_interval;
    msec grid = MAX(interval / GRID_LINES_A_BEAT, 1);
    struct moment now = clock_moment();
    return now.steady + interval - (now.wall + interval) % grid;
}
