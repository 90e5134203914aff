/* The messages that other threads send to the engine's thread. */
#pragma once

#include "topofs/core/state.h"
#include "topofs/zk/zk.h"

enum engine_message_kind {
    MESSAGE_COMMAND, /* from here to MESSAGE_CANCEL, they come from the mount's loop */
    MESSAGE_BEGIN_UPLOAD,
    MESSAGE_END_UPLOAD,
    MESSAGE_CANCEL,
    MESSAGE_NOTICE,        /* from ZooKeeper's client */
    MESSAGE_DELAYED_EVENT, /* these two come from the timer */
    MESSAGE_TICK,
    MESSAGE_STORED_IDS, /* from the cleanup */
    MESSAGE_STOP,       /* ends the engine's thread */
};

/* The sets of ids that had a record in ZooKeeper when the cleanup listed them. */
struct stored_ids {
    GHashTable *topologies;
    GHashTable *assignments;
    GHashTable *supervisors;
    GHashTable *endpoints;
};

void stored_ids_clear(struct stored_ids *stored_ids);

/* A message owns all that it points to. The fields that its kind does not use are zero. */
struct engine_message {
    enum engine_message_kind kind;

    uint64_t call_id;
    msec deadline;
    struct command *command;
    bool may_reuse; /* of an upload that begins */
    char *object;   /* of an upload that ends */

    enum zk_notice notice;
    char *path;

    struct delayed_event *delayed_event;
    struct stored_ids stored_ids;
};

struct engine_message *engine_message_new(enum engine_message_kind kind);
void engine_message_free(struct engine_message *message);
DEFINE_SCOPED(engine_message)
/* A zk_notice_fn whose context is the engine's mailbox. */
void engine_message_post_notice(void *mailbox, enum zk_notice notice, const char *path);
