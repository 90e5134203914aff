#include "zk_link.h"

#include "topofs/base/limits.h"
#include "topofs/store/layout.h"
#include "topofs/store/quota.h"

enum {
    GRID_STEPS_PER_BEAT = 30
};

enum link_notice {
    NOTICE_CONNECTION = 1,
    NOTICE_ORDERS,
    NOTICE_FETCHES,
    NOTICE_RENEWAL,
    NOTICE_TLS,
};

static void on_notice(void *context, enum zk_notice kind, const char *path)
{
    const struct zk_link *link = context;
    enum link_notice notice = kind == ZK_TLS_CHANGED ? NOTICE_TLS : NOTICE_CONNECTION;
    if (kind == ZK_CHANGED || kind == ZK_CHILDREN_CHANGED)
        notice = g_str_has_suffix(path, link->fetches_path) ? NOTICE_FETCHES : NOTICE_ORDERS;
    mailbox_post(notice == NOTICE_FETCHES ? link->fetch_notices : link->notices,
                 GINT_TO_POINTER(notice));
}

struct zk_link *zk_link_open(const char *source, const struct state_dir *state_dir, GError **error)
{
    const char *id = state_dir->id;
    struct zk_link *link = g_new(struct zk_link, 1);
    *link = (struct zk_link){
        .state_dir = state_dir,
        .notices = mailbox_new(NULL),
        .fetch_notices = mailbox_new(NULL),
        .renewals = mailbox_new(g_free),
        .leases_path = layout_path(FOLDER_LEASES, id),
        .orders_path = layout_path(FOLDER_ORDERS, id),
        .report_path = layout_path(FOLDER_REPORTS, id),
        .fetches_path = layout_path(FOLDER_FETCHES, id),
    };
    report_writer_init(&link->writer, link->report_path);
    link->zk = zk_open(source, LAYOUT_DEFAULT_ROOT, state_dir->settings, on_notice, link, error);
    if (!link->zk)
        g_clear_pointer(&link, zk_link_close);
    return link;
}

void zk_link_close(struct zk_link *link)
{
    g_clear_pointer(&link->zk, zk_close);
    mailbox_free(link->notices);
    mailbox_free(link->fetch_notices);
    mailbox_free(link->renewals);
    report_writer_clear(&link->writer);
    orders_reader_clear(&link->reader);
    g_free(link->leases_path);
    g_free(link->orders_path);
    g_free(link->report_path);
    g_free(link->fetches_path);
    g_free(link);
}

void zk_link_take_notices(struct zk_link *link)
{
    for (int notice; (notice = GPOINTER_TO_INT(mailbox_take(link->notices)));) {
        link->joined &= notice != NOTICE_CONNECTION;
        link->orders_changed |= notice == NOTICE_ORDERS;
        link->tls_changed |= notice == NOTICE_TLS;
    }
}

static bool fail_for_outage(const struct zk_link *link, GError **error)
{
    ZK_TLS tls = zk_describe_tls(link->zk);
    if (tls.refusal)
        return fail(error, tls.is_refused_by_all ? FAULT_DENIED : FAULT_UNAVAILABLE, "%s",
                    tls.refusal);
    return fail(error, FAULT_UNAVAILABLE, "no answer from ZooKeeper at %s", zk_source(link->zk));
}

/* After any failure the supervisor joins again, since its watches and its report may be gone. */
static bool fail_and_rejoin(struct zk_link *link, enum zk_result result, GError **error)
{
    const char *source = zk_source(link->zk);
    link->joined = false;
    link->over_quota = result == ZK_OVER_QUOTA;
    if (result == ZK_DENIED)
        return fail(error, FAULT_DENIED,
                    "ZooKeeper denies us %s: set secret-file to the secret that the mounts use",
                    source);
    if (result == ZK_NO_NODE)
        return fail(error, FAULT_UNAVAILABLE, "no cluster at %s yet: the first mount makes it",
                    source);
    if (result == ZK_AWAY || result == ZK_LOST)
        return fail_for_outage(link, error);
    g_autofree char *quota = result == ZK_OVER_QUOTA ? quota_explain(link->zk) : NULL;
    return fail(error, FAULT_UNAVAILABLE, "%s: %s", source, quota ? quota : zk_result_text(result));
}

bool zk_link_check_root(struct zk_link *link, GError **error)
{
    /* A new session may have reached a server that lags, whose orders would look restored. */
    enum zk_result result = zk_sync(link->zk);
    ZK_NODE root = { 0 };
    if (zk_result_is_answer(result))
        result = zk_get(link->zk, NODE_ROOT, true, &root);
    /* An operator may have made an empty node for the first mount to fill. */
    if (result == ZK_OK && g_bytes_get_size(root.data) == 0)
        result = ZK_NO_NODE;
    bool is_open = false;
    if (result == ZK_OK && link->state_dir->settings->secret_file)
        result = zk_is_open(link->zk, NODE_ROOT, &is_open);
    if (result != ZK_OK)
        return fail_and_rejoin(link, result, error);
    if (is_open)
        return fail(error, FAULT_DENIED,
                    "%s is open to all, though we have a secret: anyone could give us orders. "
                    "Use a new root that a mount makes with the secret, or drop secret-file",
                    zk_source(link->zk));

    g_autofree char *cluster = root_decode(root.data, NULL, error);
    if (!cluster)
        g_prefix_error(error, "%s: ", zk_source(link->zk));
    return cluster != NULL;
}

struct orders *zk_link_read_orders(struct zk_link *link, GError **error)
{
    link->orders_changed = false;
    /* After an outage ZooKeeper may have been restored, and a chain may have another history. */
    if (!link->joined)
        orders_reader_clear(&link->reader);
    struct orders *orders = NULL;
    g_autoptr(GError) damage = NULL;
    enum zk_result result =
        orders_reader_read(&link->reader, link->zk, link->orders_path, &orders, &damage);
    link->last_reading.reading++;
    link->last_reading.orders_version = link->reader.version;
    link->may_chain = orders && orders->allows_chains;
    if (!zk_result_is_answer(result))
        fail_and_rejoin(link, result, error);
    else if (damage)
        fail(error, FAULT_INVALID, "%s is damaged: %s", link->orders_path, damage->message);
    return orders;
}

/* A supervisor's instance and host never change within a chain, so the first part has them. */
static enum zk_result read_first_report(const struct zk_link *link, const struct zk_node *node,
                                        struct report **report)
{
    struct chain_head head = { 0 };
    if (!chain_head_decode(node->data, &head)) {
        *report = report_decode(node->data, NULL);
        return ZK_OK;
    }
    head.last.part = 0;
    g_autofree char *path = chain_part_path(link->report_path, head.last);
    ZK_NODE first = { 0 };
    zk_get(link->zk, path, false, &first);
    *report = first.data ? report_decode(first.data, NULL) : NULL;
    return first.result;
}

static bool is_ours_to_replace(const struct zk_link *link, const struct report *report,
                               GError **error)
{
    if (!report || strcmp(report->instance, link->state_dir->instance) == 0)
        return true;
    return fail(error, FAULT_EXISTS,
                "a supervisor on %s already has the id %s: stop it, or choose another with -o id=",
                report->host, link->state_dir->id);
}

/* A renewal takes the first two, so that a commit without one can leave them out. */
enum report_op {
    OP_ORDERS,
    OP_LEASES,
    OP_REPORT,
    OP_PART,
    OP_COUNT
};

/* Makes a missing folder. No room is made for a part, since the whole report may do without. */
static enum zk_result commit_report(struct zk_link *link, struct zk_op ops[OP_COUNT],
                                    enum report_op first, size_t *culprit)
{
    size_t count = (ops[OP_PART].path ? OP_COUNT : OP_PART) - first;
    enum zk_result result = ZK_OK;
    /* Each of the two folders may be missing. */
    for (int tries = 0; tries < 3; tries++) {
        *culprit = 0;
        result = ops[OP_PART].path
                     ? zk_commit(link->zk, ops + first, count, culprit)
                     : quota_commit(link->zk, QUOTA_UPKEEP, ops + first, count, culprit);
        *culprit += first;
        if (result != ZK_NO_NODE || (*culprit != OP_LEASES && *culprit != OP_PART))
            break;
        struct zk_op folder = { ZK_CREATE, .path = FOLDER_REPORT_PARTS };
        if (*culprit == OP_LEASES) {
            folder.path = FOLDER_LEASES;
            ops[OP_LEASES].kind = ZK_CREATE;
        }
        quota_commit(link->zk, QUOTA_UPKEEP, &folder, 1, NULL);
    }
    return result;
}

static enum zk_result commit_with_renewal(struct zk_link *link, struct zk_op ops[OP_COUNT],
                                          size_t *culprit)
{
    struct renewal renewal = link->to_renew;
    renewal.sent = clock_boot();
    enum zk_result result = commit_report(link, ops, OP_ORDERS, culprit);
    if (result == ZK_OK) {
        mailbox_post(link->renewals, g_memdup2(&renewal, sizeof renewal));
        mailbox_post(link->notices, GINT_TO_POINTER(NOTICE_RENEWAL));
    }
    return result;
}

/* If only the renewal is refused, as it is after new orders, the report goes by itself. */
static enum zk_result write_report(struct zk_link *link, const struct report *report,
                                   bool may_chain)
{
    REPORT_WRITE write = report_writer_plan(&link->writer, report, may_chain);
    g_autoptr(GBytes) renewal = link->to_renew.reading ? renewal_encode(report->clock) : NULL;
    struct zk_op ops[OP_COUNT] = {
        [OP_ORDERS] = { ZK_CHECK, link->orders_path, NULL, link->to_renew.orders_version },
        [OP_LEASES] = { ZK_SET, link->leases_path, renewal, ZK_ANY_VERSION },
        [OP_REPORT] = { ZK_SET, link->report_path, write.node, link->report_version },
        [OP_PART] = { ZK_CREATE_EPHEMERAL, write.part_path, write.part, 0 },
    };
    size_t culprit = OP_ORDERS;
    enum zk_result result = renewal ? commit_with_renewal(link, ops, &culprit) : ZK_OK;
    bool is_refused = result != ZK_OK && result != ZK_LOST && result != ZK_AWAY;
    if (!renewal || (is_refused && culprit < OP_REPORT))
        result = commit_report(link, ops, OP_REPORT, &culprit);
    if (result == ZK_OK)
        link->report_version = zk_next_version(link->report_version);
    report_writer_finish(&link->writer, link->zk, report, &write, result);
    return result;
}

/* A quota may have room for one form and not for the other. A chain's beat needs none. */
static enum zk_result set_report(struct zk_link *link, const struct report *report)
{
    bool may_chain = link->may_chain;
    enum zk_result result = write_report(link, report, may_chain);
    if (result == ZK_OVER_QUOTA && (may_chain || link->writer.at.id != 0))
        return write_report(link, report, !may_chain);
    return result;
}

/* A node of an earlier session will vanish with that session, so it is deleted and made again. */
static enum zk_result replace_report(struct zk_link *link, const struct zk_node *node,
                                     const struct report *report)
{
    link->report_version = node->version;
    if (node->data && node->session != 0 && node->session == zk_session(link->zk))
        return write_report(link, report, false);

    REPORT_WRITE write = report_writer_plan(&link->writer, report, false);
    const struct zk_op ops[] = {
        { .kind = ZK_DELETE, .path = link->report_path, .version = node->version },
        { .kind = ZK_CREATE_EPHEMERAL, .path = link->report_path, .data = write.node },
    };
    size_t first = node->data ? 0 : 1;
    link->report_version = 0;
    enum zk_result result =
        quota_commit(link->zk, QUOTA_UPKEEP, ops + first, G_N_ELEMENTS(ops) - first, NULL);
    report_writer_finish(&link->writer, link->zk, report, &write, result);
    return result;
}

static bool check_cluster_has_room(struct zk_link *link, GError **error)
{
    g_autofree char *path = layout_path(FOLDER_SUPERVISORS, link->state_dir->id);
    ZK_NODE folder = { 0 };
    ZK_NODE own = { 0 };
    enum zk_result result = zk_get(link->zk, FOLDER_SUPERVISORS, false, &folder);
    if (folder.children >= LIMIT_SUPERVISORS)
        result = zk_get(link->zk, path, false, &own);
    if (!zk_result_is_answer(result))
        return fail_and_rejoin(link, result, error);
    return folder.children < LIMIT_SUPERVISORS || own.data ||
           fail(error, FAULT_TOO_BIG,
                "%s has reached the limit of %d supervisors: forget those that are lost, or join "
                "another cluster",
                zk_source(link->zk), LIMIT_SUPERVISORS);
}

static bool claim_id(struct zk_link *link, const struct report *report, GError **error)
{
    ZK_NODE node = { 0 };
    SCOPED(report) *present = NULL;
    enum zk_result result = zk_get(link->zk, link->report_path, false, &node);
    if (result == ZK_OK && node.session)
        result = read_first_report(link, &node, &present);
    if (!is_ours_to_replace(link, present, error))
        return false;
    if (zk_result_is_answer(result))
        result = replace_report(link, &node, report);
    if (result != ZK_OK)
        return fail_and_rejoin(link, result, error);

    link->joined = true;
    link->over_quota = false;
    mailbox_post(link->fetch_notices, GINT_TO_POINTER(NOTICE_FETCHES));
    return true;
}

bool zk_link_report(struct zk_link *link, const struct report *report, GError **error)
{
    /* One that has orders is a member already. */
    if (!link->joined)
        return (report->orders_seq != 0 || check_cluster_has_room(link, error)) &&
               claim_id(link, report, error);
    enum zk_result result = set_report(link, report);
    return result == ZK_OK || fail_and_rejoin(link, result, error);
}

bool zk_link_repeat(struct zk_link *link, const struct report *report)
{
    if (set_report(link, report) == ZK_OK)
        return true;
    mailbox_post(link->notices, GINT_TO_POINTER(NOTICE_CONNECTION));
    return false;
}

/*
 * Heartbeats keep to a grid on the wall clock. If the hosts' clocks agree, ZooKeeper then stores
 * many with one fsync, and a mount reads many each time that it wakes. Nothing else needs the
 * clocks to agree.
 */
msec zk_link_next_beat(const struct zk_link *link)
{
    msec interval = link->state_dir->settings->heartbeat_interval;
    msec grid = MAX(interval / GRID_STEPS_PER_BEAT, 1);
    struct moment now = clock_moment();
    return now.steady + interval - (now.wall + interval) % grid;
}

GBytes *zk_link_record_data(const struct zk_node *node, const char *path, GError **error)
{
    if (node->data)
        return node->data;
    enum fault fault = node->result == ZK_NO_NODE  ? FAULT_NOT_FOUND
                       : node->result == ZK_DENIED ? FAULT_DENIED
                                                   : FAULT_UNAVAILABLE;
    fail(error, fault, "cannot read %s in ZooKeeper: %s", path, zk_result_text(node->result));
    return NULL;
}
