/* The rules for which hosts can take a worker. */
#include "host_fit.h"

#include "topofs/base/each.h"

struct worker_needs host_fit_needs(const struct topology_entry *entry, int version)
{
    return (struct worker_needs){
        .topology = entry->record,
        .version = version,
        .spec = state_spec(entry, topology_version(entry->record, version)),
    };
}

bool host_fit_is_unknown(const struct worker_needs *needs)
{
    return needs->spec && needs->spec->keys & KEY_UNKNOWN;
}

key_set host_fit_missing_keys(const struct supervisor_entry *host, const struct worker_needs *needs)
{
    return needs->spec && host->report ? needs->spec->keys & ~host->report->keys : 0;
}

/*
 * A rule that depends on the worker goes last, where the host is known to have a record and a
 * report, and must pass if `needs` is NULL.
 */
enum host_fit host_fit_check(const struct supervisor_entry *host, const struct worker_needs *needs)
{
    if (!host->record)
        return FIT_UNREGISTERED;
    if (host->silent || supervisor_is_lost(host))
        return FIT_SILENT;
    if (!host->present)
        return FIT_AWAY;
    g_assert(host->report); /* only a report makes a supervisor present */
    if (host->too_old)
        return FIT_TOO_OLD;
    if (supervisor_is_holding(host))
        return FIT_HOLDING;
    if (supervisor_is_draining(host))
        return FIT_DRAINING;
    if (needs && host_fit_missing_keys(host, needs))
        return FIT_LACKS_KEY;
    return FIT_OK;
}

bool host_fit_has_free_slot(const struct state *state, const struct worker_needs *needs,
                            const struct supervisor_entry *except)
{
    /* A full cluster is asked most often, and needs no search. */
    if (state->free_slots == 0)
        return false;
    EACH_VALUE (const struct supervisor_entry, host, state->supervisors) {
        if (host != except && host->free_slots > 0 && host_fit_check(host, needs) == FIT_OK)
            return true;
    }
    return false;
}
