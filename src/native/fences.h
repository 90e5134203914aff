/* Reads what the leader must know to tell when the leases of a lost supervisor end. */
#pragma once

#include "session.h"

#include "topofs/core/state.h"

/* Answers the state's `unfenced` list. Returns false if the session has detached. */
bool fences_read(struct session *session, struct state *state);
