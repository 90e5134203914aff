#include "topofs/store/orders_summary.h"

struct order_summary {
    int port;
    uint64_t digest;
};

struct orders_summary {
    struct orders *rest; /* with no workers */
    guint count;
    struct order_summary workers[];
};

static struct orders_summary *begin_summary(const struct orders *orders, guint count)
{
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    struct orders rest = *orders;
    rest.workers = none;
    struct orders_summary *summary = g_malloc(sizeof *summary + count * sizeof *summary->workers);
    *summary = (struct orders_summary){ orders_copy(&rest), count };
    return summary;
}

static struct order_summary summarize(const struct order *order)
{
    return (struct order_summary){ order->port, order_digest(order) };
}

struct orders_summary *orders_summary_new(const struct orders *orders)
{
    struct orders_summary *summary = begin_summary(orders, orders->workers->len);
    for (guint i = 0; i < summary->count; i++)
        summary->workers[i] = summarize(orders->workers->pdata[i]);
    return summary;
}

void orders_summary_free(struct orders_summary *summary)
{
    if (summary)
        orders_free(summary->rest);
    g_free(summary);
}

/* Moves `*at` past `port`, and returns what was there or NULL. Those on the way have gone. */
static const struct order_summary *pass(const struct orders_summary *before, guint *at, int port,
                                        GPtrArray *gone)
{
    for (; *at < before->count && before->workers[*at].port < port; (*at)++) {
        const struct order order = { .port = before->workers[*at].port };
        g_ptr_array_add(gone, g_memdup2(&order, sizeof order));
    }
    return *at < before->count && before->workers[*at].port == port ? &before->workers[(*at)++]
                                                                    : NULL;
}

struct orders_summary *orders_summary_next(const struct orders_summary *before, const GArray *ports,
                                           const struct orders *after, GBytes **patch)
{
    struct orders_summary *next = begin_summary(after, ports->len);
    g_autoptr(GPtrArray) gone = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) news = g_ptr_array_new();
    guint at = 0;
    for (guint i = 0, given = 0; i < ports->len; i++) {
        int port = g_array_index(ports, int, i);
        const struct order_summary *was = pass(before, &at, port, gone);
        struct order *order = given < after->workers->len ? after->workers->pdata[given] : NULL;
        bool is_given = order && order->port == port;
        g_assert(is_given || was);
        given += is_given;
        next->workers[i] = is_given ? summarize(order) : *was;
        if (!was || was->digest != next->workers[i].digest)
            g_ptr_array_add(news, order);
    }
    pass(before, &at, INT_MAX, gone);

    struct orders old = *before->rest;
    struct orders new = *after;
    old.workers = gone;
    new.workers = news;
    *patch = orders_diff(&old, &new);
    return next;
}
