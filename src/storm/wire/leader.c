#include "leader.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"

static bool cut_port(char *address, int *port)
{
    char *colon = strrchr(address, ':');
    if (!colon || !text_parse_count(colon + 1, 0, LIMIT_PORT, port, NULL))
        return false;
    *colon = '\0';
    return true;
}

struct storm_leader *storm_leader_parse(const char *lock_node, GBytes *address)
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
    *leader = (struct storm_leader){ g_strdup(lock_node), g_steal_pointer(&host), port, tls_port };
    return leader;
}

bool storm_leader_equal(const struct storm_leader *a, const struct storm_leader *b)
{
    return a && b ? g_str_equal(a->lock_node, b->lock_node) : a == b;
}

void storm_leader_free(struct storm_leader *leader)
{
    g_free(leader->lock_node);
    g_free(leader->host);
    g_free(leader);
}
