/*
 * A worker on a full host or in a full domain must leave it. So it goes early, and a later one can
 * fill the gap. The workers beside such a gap use it first, and those of the largest domain go
 * last, since one of them has to close it.
 */
#include "surge_order.h"

#include "topofs/base/each.h"
#include "topofs/base/labels.h"

struct domain {
    int workers;
    bool has_room;
};

/* NULL for a host that lacks the label. */
static struct domain *domain_of(const struct step *step, GHashTable *domains, const char *id)
{
    const char *key = entry_current_spec(step->entry)->spread;
    const struct supervisor *record = key ? state_supervisor(step->state, id)->record : NULL;
    g_autofree char *value = record ? labels_value(record->labels, key) : NULL;
    if (value && !g_hash_table_contains(domains, value))
        g_hash_table_insert(domains, g_strdup(value), g_new0(struct domain, 1));
    return value ? g_hash_table_lookup(domains, value) : NULL;
}

static bool has_room(const struct supervisor_entry *host, const struct worker_needs *needs)
{
    return host_fit_check(host, needs, host_fit_room(host)) == FIT_OK;
}

GHashTable *surge_order_domains(const struct step *step, const struct worker_needs *needs)
{
    GHashTable *domains = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (!entry_current_spec(step->entry)->spread)
        return domains;
    EACH (const struct placement, placement, step->assignment->placements) {
        const struct placement *replacement =
            assignment_find_replacement(step->assignment, placement->worker);
        struct domain *domain =
            domain_of(step, domains, (replacement ? replacement : placement)->supervisor);
        if (domain)
            domain->workers++;
    }
    EACH_VALUE (const struct supervisor_entry, host, step->state->supervisors) {
        struct domain *domain = has_room(host, needs) ? domain_of(step, domains, host->id) : NULL;
        if (domain)
            domain->has_room = true;
    }
    return domains;
}

struct surge_rank surge_order_rank(const struct step *step, GHashTable *domains,
                                   const struct placement *placement,
                                   const struct worker_needs *needs)
{
    const struct supervisor_entry *host = state_supervisor(step->state, placement->supervisor);
    /* Under `each`, it cannot leave, and must not hold up the workers that have room. */
    if (step->topology->each)
        return (struct surge_rank){ .on_full_host = !has_room(host, needs) };
    const struct domain *domain = domain_of(step, domains, host->id);
    struct surge_rank rank = { domain ? domain->workers : 0, domain && domain->has_room,
                               .host_has_room = has_room(host, needs) };
    for (guint i = 0; !rank.host_has_room && i < host->assigned_slots->len; i++)
        rank.on_full_host +=
            g_array_index(host->assigned_slots, struct assigned_slot, i).topology == step->entry;
    return rank;
}

bool surge_order_precedes(struct surge_rank a, struct surge_rank b)
{
    if (a.in_domain != b.in_domain)
        return a.in_domain < b.in_domain;
    if (a.domain_has_room != b.domain_has_room)
        return b.domain_has_room;
    return a.host_has_room != b.host_has_room ? b.host_has_room : a.on_full_host < b.on_full_host;
}
