/* Which worker a rollout surges next, so that the workers end up evenly spread. */
#pragma once

#include "step.h"

/* A worker's domain is all hosts that have its value of `spread`. The lowest rank goes first. */
struct surge_rank {
    int in_domain; /* workers, or 0 without that key */
    bool domain_has_room;
    bool host_has_room;
    int on_full_host; /* workers */
};

/* Counts the workers of each domain, and finds which have room for one with these needs. */
GHashTable *surge_order_domains(const struct step *step, const struct worker_needs *needs);
struct surge_rank surge_order_rank(const struct step *step, GHashTable *domains,
                                   const struct placement *placement,
                                   const struct worker_needs *needs);
bool surge_order_precedes(struct surge_rank a, struct surge_rank b);
