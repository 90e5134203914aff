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

struct storm_leader *storm_leader_read(struct thrift *in)
{
    g_autofree char *host = NULL;
    int port = -1;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRING))
            thrift_string(in, &host);
        else if (field == FIELD(2, I32))
            port = thrift_i32(in);
        else
            thrift_skip(in, field);
    }
    g_autofree char *address = g_strdup_printf("%s:%d:0", host ? host : "", port);
    g_autoptr(GBytes) bytes = g_bytes_new_static(address, strlen(address));
    return storm_leader_parse(address, bytes);
}

struct storm_leader *storm_leader_copy(const struct storm_leader *leader)
{
    struct storm_leader *copy = g_memdup2(leader, sizeof *leader);
    copy->lock_node = g_strdup(leader->lock_node);
    copy->host = g_strdup(leader->host);
    return copy;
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
