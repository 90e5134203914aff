/* What the files that maintain the state share. */
#pragma once

#include "topofs/core/state.h"

struct stored_spec {
    int source;
    struct spec *spec;
};

/* Makes the entry if there is none. */
struct supervisor_entry *supervisor_entry_for(struct state *state, const char *id);

/* Queue an entry for review and for state_settle. */
void touch_topology(struct state *state, const struct topology_entry *entry);
void touch_supervisor(struct state *state, const struct supervisor_entry *supervisor);
void touch_involved(struct state *state, const struct supervisor_entry *supervisor);

/* Keeps `free_slots` true after a change of a supervisor's record, report or presence. */
void recount_slots(struct state *state, struct supervisor_entry *supervisor);

/* NULL for a slot without a placement. */
const struct assigned_slot *assigned_slot_at(const struct supervisor_entry *supervisor, int port);
bool supervisor_takes_workers(const struct supervisor_entry *supervisor);
bool supervisor_offers_port(const struct supervisor_entry *supervisor, int port);
bool supervisor_is_lost(const struct supervisor_entry *supervisor);
enum supervisor_status supervisor_status_of(const struct supervisor *record, bool lost);
bool supervisor_is_draining(const struct supervisor_entry *supervisor);
bool supervisor_is_holding(const struct supervisor_entry *supervisor);
bool supervisor_is_avoided(const struct supervisor *record);
bool supervisor_avoids_port(const struct supervisor *record, int port);

/* The current version's topology file; if that is damaged, one with cautious values. */
const struct spec *entry_rules(const struct topology_entry *entry);
/* How long a drain lets a paused worker finish its work. */
msec entry_drain_wait(const struct topology_entry *entry, const struct supervisor_entry *draining);
