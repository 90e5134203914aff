#include "admission.h"

#include "no_host.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

#include <inttypes.h>

static bool check_same_kind(const struct step *step, const struct spec *spec)
{
    const struct topology *topology = step->topology;
    return spec_is_job(spec) == topology->is_job ||
           fail(step->error, FAULT_INVALID,
                "kind is fixed at submit, and is %s: keep that, or kill %s and submit it again",
                topology->is_job ? "job" : "service", topology->name);
}

/* The versions that ran without a lease could not be told from those that have one. */
static bool check_same_exclusive(const struct step *step, const struct spec *spec)
{
    const struct spec *current = state_spec(step->entry, topology_current(step->topology));
    bool was_exclusive = current ? current->exclusive : spec->exclusive;
    EACH (const struct placement, placement, step->assignment->placements)
        was_exclusive = current ? was_exclusive : placement->lease > 0;
    return spec->exclusive == was_exclusive ||
           fail(
               step->error, FAULT_INVALID,
               "exclusive is fixed at submit, and is %s: keep that, or kill %s and submit it again",
               was_exclusive ? "on" : "off", step->topology->name);
}

bool admission_check_change(const struct step *step, const struct spec *spec)
{
    return check_same_kind(step, spec) && check_same_exclusive(step, spec);
}

bool admission_check_size(const struct step *step)
{
    int before = step->entry ? topology_most_workers(step->entry->record) : 0;
    int after = topology_most_workers(step->topology);
    /* The count of a new file may take effect only when its rollout has ended. */
    const struct spec *spec = step->change->spec;
    if (spec && spec->workers != step->topology->file_parallelism.workers)
        after = MAX(after, spec->workers);
    int64_t others = step->state->workers - before;
    return after <= before || others + after <= LIMIT_CLUSTER_WORKERS ||
           fail(step->error, FAULT_TOO_BIG,
                "the cluster would have %" PRId64 " workers, which is over the limit of %d: scale "
                "down or kill another topology, or use a second cluster",
                others + after, LIMIT_CLUSTER_WORKERS);
}

static void warn_of_no_host(struct step *step, int version)
{
    const GPtrArray *placements = step->assignment->placements;
    const struct placement *first = placements->len > 0 ? placements->pdata[0] : NULL;
    g_autoptr(GArray) wanted = assignment_wanted_workers(step->assignment, step->topology);
    int worker = wanted->len > 0 ? g_array_index(wanted, int, 0) : 0;
    struct worker_needs needs = step_worker_needs(step, first ? first->worker : worker, version);
    bool fits = first && (!step->entry || step->topology->each ||
                          host_fit_can_replace(step->state, first, &needs));
    g_autofree char *reason = fits ? NULL : no_host_reason(step->state, &needs);
    if (reason)
        step_warn(step, "%s", reason);
}

static void warn_of_no_limits(struct step *step)
{
    EACH (const struct placement, placement, step->assignment->placements) {
        const struct report *report = state_supervisor(step->state, placement->supervisor)->report;
        if (!report || report->has_limits)
            continue;
        step_warn(step, "%s has limits off, so memory and cpu are reserved there, but not enforced",
                  placement->supervisor);
        return;
    }
}

void admission_warn(struct step *step)
{
    const struct spec *spec = step->change->spec;
    warn_of_no_host(step, topology_current(step->topology)->number);
    if (spec->reserves.memory || spec->reserves.cpu)
        warn_of_no_limits(step);
    msec lease = step->state->policy.heartbeat_timeout;
    if (spec->exclusive && spec->stop_delay + spec->stop_timeout > MAX(lease, 30 * SECOND))
        step_warn(step,
                  "an exclusive worker is killed within heartbeat-timeout (%s) of a stop, before "
                  "its stop-delay and stop-timeout have passed",
                  text_duration(lease).text);
}
