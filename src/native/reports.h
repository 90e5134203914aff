/* Reading the supervisors' reports. They are not in the journal, so every mount watches them. */
#pragma once

#include "session.h"

#include "topofs/core/state.h"

struct reports {
    GHashTable *last;        /* what was last read of each watched report, by supervisor id */
    struct worklist changed; /* the ids of those to read again */
    bool list_changed;       /* the folder may have new ones */
    msec next_read;          /* changed reports wait until then, to be read together */
    GHashTable *deleted; /* by supervisor id: when we last deleted a report that we cannot decode */
    bool are_ahead;      /* one has news from after a commit that the state does not have */
};

void reports_init(struct reports *reports);
void reports_destroy(struct reports *reports);

/* Marks every report as changed. Call it when watches may have been lost. */
void reports_mark_all_changed(struct reports *reports);
/* Makes every report count as new. Call it after a load, since the new state has none. */
void reports_forget(struct reports *reports);

/* Returns when reports_read should next be called, or NEVER. */
msec reports_due(const struct reports *reports);
/* Puts that off, by a second at most. */
void reports_pause(struct reports *reports, msec pause);
/* Puts the changed reports into the state, and tells the mount which were plain heartbeats. */
bool reports_read(struct reports *reports, struct session *session, struct state *state);
