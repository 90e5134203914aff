#include "leader.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

enum {
    SEQUENCE_DIGITS = 10
};

/* A claim's name starts with a random id, so only its end tells its place in the queue. */
static const char *sequence_of(const char *claim)
{
    size_t length = strlen(claim);
    return claim + length - MIN(length, SEQUENCE_DIGITS);
}

enum zk_result storm_leader_read(struct zk *zk, struct storm_leader **leader, GError **damage)
{
    *leader = NULL;
    g_autoptr(GPtrArray) claims = NULL;
    enum zk_result result = zk_list(zk, STORM_LEADER_LOCK, false, &claims);
    if (result != ZK_OK)
        return result == ZK_NO_NODE ? ZK_OK : result;

    const char *first = NULL;
    EACH (const char, claim, claims) {
        if (!first || strcmp(sequence_of(claim), sequence_of(first)) < 0)
            first = claim;
    }
    if (!first)
        return ZK_OK;

    g_autofree char *path = g_strconcat(STORM_LEADER_LOCK "/", first, NULL);
    ZK_NODE node = { 0 };
    result = zk_get(zk, path, false, &node);
    if (result != ZK_OK)
        return result == ZK_NO_NODE ? ZK_OK : result;
    *leader = storm_leader_parse(first, node.data);
    if (!*leader)
        fail(damage, FAULT_SYSTEM, "cannot read %s/%s: it is not the leader's host:port",
             zk_source(zk), path);
    return ZK_OK;
}

static bool cut_port(char *address, int *port)
{
    char *colon = strrchr(address, ':');
    if (!colon || !text_parse_count(colon + 1, 0, LIMIT_PORT, port, NULL))
        return false;
    *colon = '\0';
    return true;
}

struct storm_leader *storm_leader_parse(const char *claim, GBytes *address)
{
    size_t size;
    const char *bytes = g_bytes_get_data(address, &size);
    g_autofree char *host = g_strndup(bytes, size);
    int last;
    if (!host || !cut_port(host, &last))
        return NULL;
    int port = last;
    int tls_port = cut_port(host, &port) ? last : 0;
    if (!text_is_word(host, ".-:%", LIMIT_HOST))
        return NULL;

    struct storm_leader *leader = g_new(struct storm_leader, 1);
    *leader = (struct storm_leader){ g_strdup(claim), g_steal_pointer(&host), port, tls_port };
    return leader;
}

bool storm_leader_equal(const struct storm_leader *a, const struct storm_leader *b)
{
    return a && b ? g_str_equal(a->claim, b->claim) : a == b;
}

void storm_leader_free(struct storm_leader *leader)
{
    g_free(leader->claim);
    g_free(leader->host);
    g_free(leader);
}
