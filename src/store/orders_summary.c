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

struct orders_summary *orders_summary_new(struct orders *orders)
{
    guint count = orders->workers->len;
    struct orders_summary *summary = g_malloc(sizeof *summary + count * sizeof *summary->workers);
    *summary = (struct orders_summary){ orders, count };
    for (guint i = 0; i < count; i++) {
        const struct order *order = orders->workers->pdata[i];
        summary->workers[i] = (struct order_summary){ order->port, order_digest(order) };
    }
    g_ptr_array_unref(orders->workers);
    orders->workers = g_ptr_array_new();
    return summary;
}

void orders_summary_free(struct orders_summary *summary)
{
    if (summary)
        orders_free(summary->rest);
    g_free(summary);
}

/* The two lists that are compared have only the orders that have gone, and those that are news. */
GBytes *orders_summary_diff(const struct orders_summary *before, const struct orders *after)
{
    g_autoptr(GPtrArray) gone = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) news = g_ptr_array_new();
    for (guint i = 0, j = 0; i < before->count || j < after->workers->len;) {
        struct order *order = j < after->workers->len ? after->workers->pdata[j] : NULL;
        int was = i < before->count ? before->workers[i].port : INT_MAX;
        int is = order ? order->port : INT_MAX;
        if (was < is)
            g_ptr_array_add(gone, g_memdup2(&(struct order){ .port = was }, sizeof(struct order)));
        else if (is < was || order_digest(order) != before->workers[i].digest)
            g_ptr_array_add(news, order);
        i += was <= is;
        j += is <= was;
    }
    struct orders old = *before->rest;
    struct orders new = *after;
    old.workers = gone;
    new.workers = news;
    return orders_diff(&old, &new);
}
