/* What one worker needs of its host. */
#pragma once

#include "entries.h"

/* It points into the state and the records, and owns nothing. */
struct worker_needs {
    const struct topology *topology;
    int worker;
    int version;             /* the one that the worker will run */
    const struct spec *spec; /* of that version; NULL if its stored copy is missing or damaged */
    struct room room;

    bool has_data;
    bool needs_folder;   /* it has none yet, so its host must not have an old one in the way */
    const char *only_on; /* the host of its data, of its number under `each`, or of a `move` */
    const char *rival;   /* another host that claims its data, so that none fits; or NULL */
    const char *not_on;  /* the host that it is to leave, or NULL */
};

struct worker_needs needs_new(const struct state *state, const struct topology *topology,
                              const struct assignment *assignment, const struct spec *spec,
                              int worker, int version);
/* The same, for a version which is already stored. */
struct worker_needs needs_of(const struct state *state, const struct topology_entry *entry,
                             int worker, int version);
struct worker_needs needs_of_slot(const struct state *state, const struct assigned_slot *assigned);

/* Whether a host may fit some of the topology's workers, and not others on the same version. */
bool needs_differ_by_worker(const struct worker_needs *needs);
/* Whether its topology file has a key that only a later release knows. No host fits then. */
bool needs_are_unknown(const struct worker_needs *needs);

/* What a placement takes of its host. */
struct room room_of_placement(const struct placement *placement);
struct room room_add(struct room a, struct room b);
struct room room_subtract(struct room a, struct room b);
