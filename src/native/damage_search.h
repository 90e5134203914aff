/* The leader's search for records that someone has deleted or overwritten in ZooKeeper by hand. */
#pragma once

#include "message.h"
#include "session.h"

#include "topofs/core/core.h"

/* The damage that was found to the records of one topology or supervisor. */
struct damaged_record {
    char *id;
    struct record_damage damage;
};

void damaged_record_free(struct damaged_record *record);

/* All zeroes is a search that has not begun. */
struct damage_search {
    GQueue found; /* of struct damaged_record, which the leader takes as it repairs them */
    /* The ids whose records have yet to be compared, before the search starts over. */
    GQueue unchecked_topologies;
    GQueue unchecked_supervisors;
};

void damage_search_clear(struct damage_search *search);

/*
 * Adds to `found`, which must be empty. It finds every deleted record from `stored_ids`, but
 * compares only the next few records with the state. Returns false after detaching.
 */
bool damage_search_run(struct damage_search *search, struct session *session,
                       const struct state *state, const struct stored_ids *stored_ids);
