/* The slots that one topology may choose from: the free ones, and those that it uses now. */
#pragma once

#include "host_fit.h"

struct chosen_slot {
    const struct supervisor_entry *supervisor; /* NULL if there was no slot to take */
    int port;
    struct port_numbers further;
};

struct spare_slot {
    struct chosen_slot slot;
    bool better_one_follows; /* a surge is about to free a slot on a host with fewer workers */
};

struct candidate_slots;

/* `entry` is NULL for a topology that is being submitted. */
struct candidate_slots *candidate_slots_new(const struct state *state,
                                            const struct topology_entry *entry);
void candidate_slots_free(struct candidate_slots *candidates);
DEFINE_SCOPED(candidate_slots)

/* Takes the slots and the reservation that a worker already has. */
struct chosen_slot candidate_slots_keep(struct candidate_slots *candidates,
                                        const struct placement *placement);
/*
 * Gives a worker that was kept what its next version needs: in its own slot if that fits, and
 * otherwise on another host. With `spreads`, it also goes to a host that `spread` prefers. If there
 * is no slot, it stays kept as it was.
 */
struct chosen_slot candidate_slots_upgrade(struct candidate_slots *candidates,
                                           const struct placement *old,
                                           const struct worker_needs *needs, bool spreads);
/*
 * Takes a slot on a host that fits: under the value of `spread` that has the fewest of this
 * topology's workers, on the host with the fewest, and then with the most free slots. An avoided
 * slot is a last resort. The very last is the supervisor `failed_on`, which may be NULL.
 */
struct chosen_slot candidate_slots_take(struct candidate_slots *candidates,
                                        const struct worker_needs *needs, const char *failed_on);

/*
 * A free slot for the replacement of `old`. The workers that are being replaced do not count, so
 * the replacements end up evenly spread. A tie goes to the old one's host, which has its files and
 * its log. If it has a replacement already, that one's host is the last resort.
 */
struct spare_slot candidate_slots_find_spare(const struct state *state,
                                             const struct topology_entry *entry,
                                             const struct placement *old,
                                             const struct worker_needs *needs);

/*
 * Whether a worker may stay where it is, given the slots that candidate_slots_take has chosen. If
 * so, it uses up one of those chosen on its supervisor.
 */
bool candidate_slots_match(struct candidate_slots *candidates, const struct placement *placement);
