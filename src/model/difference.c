/* Finds the workers and slots that differ between two records. */
#include "topofs/model/model.h"

static bool same_text(const char *a, const char *b)
{
    return a == b || g_strcmp0(a, b) == 0;
}

static bool same_worker(const void *one, const void *other)
{
    const struct model_worker *a = one;
    const struct model_worker *b = other;
    return a->number == b->number && a->port == b->port && a->version == b->version &&
           a->generation == b->generation && a->has_no_slot == b->has_no_slot &&
           a->state == b->state && a->is_listed == b->is_listed &&
           a->beats_with_supervisor == b->beats_with_supervisor && a->heard == b->heard &&
           a->pid == b->pid && a->started == b->started && a->uptime == b->uptime &&
           a->restarts == b->restarts && same_text(a->supervisor, b->supervisor) &&
           same_text(a->host, b->host) && same_text(a->ports, b->ports) &&
           same_text(a->executors, b->executors) && same_text(a->message, b->message) &&
           same_text(a->previous_supervisor, b->previous_supervisor) &&
           same_text(a->stopping_on, b->stopping_on);
}

static bool same_slot(const void *one, const void *other)
{
    const struct model_slot *a = one;
    const struct model_slot *b = other;
    return a->port == b->port && a->worker == b->worker && a->state == b->state &&
           a->pid == b->pid && same_text(a->topology, b->topology);
}

/* Both kinds of item are sorted by their first member. */
static int64_t rank_of(const void *item)
{
    G_STATIC_ASSERT(offsetof(struct model_worker, number) == 0);
    G_STATIC_ASSERT(offsetof(struct model_slot, port) == 0);
    return *(const int64_t *)item;
}

static GPtrArray *items_not_in(const GPtrArray *ours, const GPtrArray *theirs,
                               bool (*same)(const void *one, const void *other))
{
    GPtrArray *items = g_ptr_array_new();
    for (guint i = 0, at = 0; i < ours->len; i++) {
        while (at < theirs->len && rank_of(theirs->pdata[at]) < rank_of(ours->pdata[i]))
            at++;
        if (at < theirs->len && same(ours->pdata[i], theirs->pdata[at]))
            at++;
        else
            g_ptr_array_add(items, ours->pdata[i]);
    }
    return items;
}

GPtrArray *model_workers_not_in(const GPtrArray *ours, const GPtrArray *theirs)
{
    return items_not_in(ours, theirs, same_worker);
}

GPtrArray *model_slots_not_in(const GPtrArray *ours, const GPtrArray *theirs)
{
    return items_not_in(ours, theirs, same_slot);
}
