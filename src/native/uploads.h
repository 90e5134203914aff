/* Records this mount's uploads in ZooKeeper: see begin_upload and end_upload in backend.h. */
#pragma once

#include "message.h"
#include "session.h"

struct uploads {
    struct session *session;
    GQueue messages;      /* that wait for a connection, in their order */
    GHashTable *recorded; /* the names of the objects whose uploads have begun, and not ended */
};

void uploads_init(struct uploads *uploads, struct session *session);
void uploads_destroy(struct uploads *uploads);

/* Takes a MESSAGE_BEGIN_UPLOAD or a MESSAGE_END_UPLOAD. */
void uploads_add(struct uploads *uploads, struct engine_message *message);
void uploads_cancel(struct uploads *uploads, uint64_t call_id);

bool uploads_are_waiting(const struct uploads *uploads);
/* Handles the messages, until none is left or the session detaches. It must be attached. */
void uploads_advance(struct uploads *uploads, const struct state *state);
/* Refuses the uploads that could not begin by their deadlines. */
void uploads_expire(struct uploads *uploads);
msec uploads_deadline(const struct uploads *uploads);
