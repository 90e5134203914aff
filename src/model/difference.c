/* Finds the workers and slots that differ between two records. */
#include "topofs/model/model.h"

#include "topofs/base/each.h"

static bool same_text(const char *a, const char *b)
{
    return a == b || g_strcmp0(a, b) == 0;
}

static bool same_worker(const struct model_worker *a, const struct model_worker *b)
{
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

GPtrArray *model_workers_not_in(const GPtrArray *ours, const GPtrArray *theirs)
{
    GPtrArray *workers = g_ptr_array_new();
    const struct model_worker *const *others = (void *)theirs->pdata;
    guint at = 0;
    EACH (struct model_worker, worker, ours) {
        while (at < theirs->len && others[at]->number < worker->number)
            at++;
        if (at < theirs->len && same_worker(worker, others[at]))
            at++;
        else
            g_ptr_array_add(workers, worker);
    }
    return workers;
}

static bool same_slot(const struct model_slot *a, const struct model_slot *b)
{
    return a->port == b->port && a->worker == b->worker && a->state == b->state &&
           a->pid == b->pid && same_text(a->topology, b->topology);
}

GArray *model_slots_not_in(const GArray *ours, const GArray *theirs)
{
    GArray *slots = g_array_new(false, false, sizeof(struct model_slot));
    const struct model_slot *others = (void *)theirs->data;
    guint at = 0;
    EACH_STRUCT (const struct model_slot, slot, ours) {
        while (at < theirs->len && others[at].port < slot->port)
            at++;
        if (at < theirs->len && same_slot(slot, &others[at]))
            at++;
        else
            g_array_append_vals(slots, slot, 1);
    }
    return slots;
}
