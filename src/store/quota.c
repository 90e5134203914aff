#include "topofs/store/quota.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"
#include "topofs/store/layout.h"

#include <inttypes.h>

#define QUOTAS "/zookeeper/quota"

enum {
    /* A new version must leave this much free, for its `errors` and for the commit of a `kill`. */
    SPARE_NODES = 4,
    SPARE_BYTES = 4 * KIB,
    /* If more would have to go, the quota was lowered on purpose, and we keep the audit. */
    MOST_AUDIT_EVENTS = 64,
    AUDIT_EVENT_BYTES = 128, /* about the smallest that one can be */
    MOST_DELETES = 1000,
    MOST_ROUNDS = 32,
    MOST_TRIES = 8,
};

struct quota_amount {
    int64_t nodes;
    int64_t bytes;
};

struct quota {
    char *path;                /* NULL if there is no hard quota, or none that we may read */
    struct quota_amount limit; /* each is -1 if it is not set */
    struct quota_amount used;
};

static void quota_clear(struct quota *quota)
{
    g_free(quota->path);
}

#define QUOTA __attribute__((cleanup(quota_clear))) struct quota

int64_t quota_number(GBytes *text, const char *key)
{
    size_t length = 0;
    const char *bytes = g_bytes_get_data(text, &length);
    g_autofree char *whole = g_strndup(length > 0 ? bytes : "", length);
    g_auto(GStrv) words = g_strsplit_set(whole, ",;=", -1);
    for (char **word = words; *word && word[1]; word++) {
        gint64 number = 0;
        if (strcmp(*word, key) == 0 &&
            g_ascii_string_to_signed(word[1], 10, 0, INT64_MAX / 2, &number, NULL))
            return number;
    }
    return -1;
}

/* The quota is on our root or on an ancestor of it. ZooKeeper allows only one along a path. */
static struct quota read_quota(struct zk *zk)
{
    g_autoptr(GPtrArray) owners = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    const char *root = strchr(zk_source(zk), '/');
    for (const char *end = root; *end;) {
        end = strchrnul(end + 1, '/');
        char *owner = g_strndup(root, (size_t)(end - root));
        g_ptr_array_add(owners, owner);
        g_ptr_array_add(paths, g_strconcat(QUOTAS, owner, "/zookeeper_limits", NULL));
        g_ptr_array_add(paths, g_strconcat(QUOTAS, owner, "/zookeeper_stats", NULL));
    }

    g_autoptr(GArray) nodes = NULL;
    zk_get_many(zk, paths, false, &nodes);
    for (guint i = 0; i < owners->len; i++) {
        GBytes *limits = g_array_index(nodes, struct zk_node, 2 * i).data;
        GBytes *use = g_array_index(nodes, struct zk_node, 2 * i + 1).data;
        if (!limits || !use)
            continue;
        struct quota_amount limit = { quota_number(limits, "countHardLimit"),
                                      quota_number(limits, "byteHardLimit") };
        struct quota_amount used = { quota_number(use, "count"), quota_number(use, "bytes") };
        if (limit.nodes >= 0 || limit.bytes >= 0)
            return (struct quota){ g_strdup(owners->pdata[i]), limit, used };
    }
    return (struct quota){ .limit = { -1, -1 } };
}

/* Returns how much would have to be deleted for `need` to fit. */
static struct quota_amount excess(const struct quota *quota, struct quota_amount need)
{
    struct quota_amount limit = quota->limit;
    return (struct quota_amount){
        limit.nodes < 0 ? 0 : MAX(quota->used.nodes + need.nodes - limit.nodes, 0),
        limit.bytes < 0 ? 0 : MAX(quota->used.bytes + need.bytes - limit.bytes, 0),
    };
}

static bool fits(const struct quota *quota, struct quota_amount need)
{
    struct quota_amount over = excess(quota, need);
    return over.nodes == 0 && over.bytes == 0;
}

/*
 * The server checks each operation of a multi by itself, against the usage before the multi. So
 * most commits need room only for their largest operation. A new version could then exceed the
 * quota by far, so for that we count the sum.
 */
static struct quota_amount need_of(enum quota_use use, const struct zk_op *ops, size_t count)
{
    struct quota_amount largest = { 0 };
    struct quota_amount sum = { SPARE_NODES, SPARE_BYTES };
    for (const struct zk_op *op = ops; op < ops + count; op++) {
        int64_t nodes = op->kind == ZK_CREATE || op->kind == ZK_CREATE_EPHEMERAL;
        int64_t bytes = op->data ? (int64_t)g_bytes_get_size(op->data) : 0;
        largest = (struct quota_amount){ MAX(largest.nodes, nodes), MAX(largest.bytes, bytes) };
        sum = (struct quota_amount){ sum.nodes + nodes, sum.bytes + bytes };
    }
    return use == QUOTA_NEW_VERSION ? sum : largest;
}

static GPtrArray *list_paths(struct zk *zk, const char *folder)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) names = NULL;
    if (zk_list(zk, folder, false, &names) != ZK_OK)
        return paths;
    EACH (const char, name, names)
        g_ptr_array_add(paths, layout_path(folder, name));
    return paths;
}

/* Returns true if room was freed: by us, or by someone who deleted the same nodes first. */
static bool delete_first(struct zk *zk, const GPtrArray *paths, guint count)
{
    g_autofree struct zk_op *ops = g_new(struct zk_op, count);
    for (guint i = 0; i < count; i++)
        ops[i] = (struct zk_op){ ZK_DELETE, paths->pdata[i], NULL, ZK_ANY_VERSION };
    return count > 0 && zk_result_is_answer(zk_commit(zk, ops, count, NULL));
}

/* A mount that still needed these entries reloads. The newest stays, as the backup of `head`. */
static bool halve_journal(struct zk *zk)
{
    g_autoptr(GPtrArray) paths = list_paths(zk, FOLDER_JOURNAL);
    return delete_first(zk, paths, MIN(paths->len / 2, MOST_DELETES));
}

static bool shorten_audit(struct zk *zk, struct quota_amount over)
{
    int64_t count = MAX(over.nodes, (over.bytes + AUDIT_EVENT_BYTES - 1) / AUDIT_EVENT_BYTES);
    if (count > MOST_AUDIT_EVENTS)
        return false;
    g_autoptr(GPtrArray) paths = list_paths(zk, FOLDER_AUDIT);
    if (count > paths->len)
        return false;
    log_warning("ZooKeeper's quota is used up, so the audit loses its oldest events: raise it");
    return delete_first(zk, paths, (guint)count);
}

static bool make_room(struct zk *zk, enum quota_use use, struct quota_amount need)
{
    for (int round = 0; round < MOST_ROUNDS; round++) {
        QUOTA quota = read_quota(zk);
        if (fits(&quota, need))
            return true;
        if (!halve_journal(zk) && !(use == QUOTA_UPKEEP && shorten_audit(zk, excess(&quota, need))))
            return false;
    }
    return false;
}

/* If the quota is already exceeded, the server may not be enforcing it, so we let it decide. */
static bool would_pass_quota(struct zk *zk, struct quota_amount need)
{
    QUOTA quota = read_quota(zk);
    return fits(&quota, (struct quota_amount){ 0 }) && !fits(&quota, need);
}

bool quota_admits_version(struct zk *zk, const struct zk_op *ops, size_t count)
{
    struct quota_amount need = need_of(QUOTA_NEW_VERSION, ops, count);
    return !would_pass_quota(zk, need) || make_room(zk, QUOTA_NEW_VERSION, need);
}

enum zk_result quota_commit(struct zk *zk, enum quota_use use, const struct zk_op *ops,
                            size_t count, size_t *culprit)
{
    struct quota_amount need = need_of(use, ops, count);
    if (use == QUOTA_NEW_VERSION && !quota_admits_version(zk, ops, count))
        return ZK_OVER_QUOTA;
    enum zk_result result = zk_commit(zk, ops, count, culprit);
    /* Another writer may take the room that we have made. */
    for (int tries = 0; result == ZK_OVER_QUOTA && tries < MOST_TRIES; tries++) {
        /* A set needs less than `need` says, so upkeep tries once with whatever room there is. */
        if (!make_room(zk, use, need) && (use != QUOTA_UPKEEP || tries > 0))
            break;
        result = zk_commit(zk, ops, count, culprit);
    }
    return result;
}

bool quota_is_set(struct zk *zk)
{
    QUOTA quota = read_quota(zk);
    return quota.path != NULL;
}

char *quota_explain(struct zk *zk)
{
    QUOTA quota = read_quota(zk);
    if (!quota.path)
        return g_strdup(zk_result_text(ZK_OVER_QUOTA));
    GString *text = g_string_new(NULL);
    g_string_printf(text, "ZooKeeper's quota on %s has no room (", quota.path);
    if (quota.limit.nodes >= 0)
        g_string_append_printf(text, "%" PRId64 " of %" PRId64 " nodes%s", quota.used.nodes,
                               quota.limit.nodes, quota.limit.bytes >= 0 ? " and " : "");
    if (quota.limit.bytes >= 0)
        g_string_append_printf(text, "%" PRId64 " of %" PRId64 " bytes", quota.used.bytes,
                               quota.limit.bytes);
    return g_string_free(g_string_append(text, " are used): raise it with setquota"), false);
}
