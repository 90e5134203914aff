#include "start_wait.h"

static bool has_port(const struct order *order, int port)
{
    struct port_numbers further = named_ports_numbers(order->ports);
    bool found = order->port == port;
    for (int i = 0; i < further.count; i++)
        found |= further.at[i] == port;
    return found;
}

static bool share_port(const struct order *a, const struct order *b)
{
    if (!a->ports && !b->ports)
        return false;
    struct port_numbers further = named_ports_numbers(a->ports);
    bool found = has_port(b, a->port);
    for (int i = 0; i < further.count; i++)
        found |= has_port(b, further.at[i]);
    return found;
}

/* By name, since data and exclusivity outlast a submit. */
static bool is_same_worker(const struct order *a, const struct order *b)
{
    if (a->worker != b->worker)
        return false;
    g_autofree char *name = topology_name_of(a->topology_id);
    g_autofree char *other = topology_name_of(b->topology_id);
    return g_strcmp0(name, other) == 0;
}

char *start_wait_for_others(const struct order *order, const GArray *others,
                            struct resources capacity)
{
    struct resources left = capacity;
    for (guint i = 0; i < others->len; i++) {
        const struct order *other = &g_array_index(others, struct order, i);
        if ((order->data_id || order->lease) && is_same_worker(order, other))
            return g_strdup_printf("waits for its earlier copy on port %d to end", other->port);
        if (share_port(order, other))
            return g_strdup_printf("waits for a port of the worker on port %d", other->port);
        left = resources_subtract(left, other->reserved);
    }
    if (resources_fit(order->reserved, left))
        return NULL;
    return g_strdup("waits for the memory or cpu of a worker that is stopping");
}

msec start_wait_for_lease(const struct order *order, bool is_only_host, msec joined)
{
    return joined == NEVER || is_only_host ? joined : joined + lease_safe_wait(order->lease);
}
