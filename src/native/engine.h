/*
 * The scheduler at work: it follows the journal, stands for leader, and commits what the core
 * decides. It owns no thread and never sleeps. native.c gives it one, and so does the simulation,
 * over a ZooKeeper and a clock of its own.
 */
#pragma once

#include "topofs/core/state.h"
#include "topofs/model/backend.h"
#include "topofs/zk/zk.h"

enum engine_message_kind {
    MESSAGE_COMMAND,
    MESSAGE_READ_LOG,
    MESSAGE_CANCEL,
    MESSAGE_NOTICE,        /* from ZooKeeper */
    MESSAGE_DELAYED_EVENT, /* these two from the timer */
    MESSAGE_TICK,
    MESSAGE_STORED_IDS, /* from the cleanup */
    MESSAGE_STOP,       /* for the engine's thread itself */
};

/* The ids that have a record in ZooKeeper, as sets. */
struct stored_ids {
    GHashTable *topologies;
    GHashTable *assignments;
    GHashTable *supervisors;
};

struct engine_message {
    enum engine_message_kind kind;

    uint64_t ticket;
    msec deadline;
    struct command *command;
    char *topology_id; /* these three of a log */
    char *supervisor;
    int worker;

    enum zk_notice notice;
    char *path;

    struct delayed_event *delayed_event;
    struct stored_ids stored_ids;
};

struct engine_message *engine_message_new(enum engine_message_kind kind);
void engine_message_free(struct engine_message *message);
DEFINE_SCOPED(engine_message)
/* A zk_notice_fn whose context is the mailbox of the engine's letters. */
void engine_message_post_notice(void *mailbox, enum zk_notice notice, const char *path);

/* What the leader asks of the cleanup, each cleanup-interval. */
struct cleanup_request {
    int term_version;   /* of the node `term`: a new leader's write fences this chore */
    int64_t first_kept; /* journal entry */
    msec audit_retention;
};

/* What these point to outlives the engine. */
struct engine_config {
    struct backend_config backend;
    const char *host;
    struct zk *zk;
    struct mailbox *delayed_events;   /* of struct alarm, for the timer */
    struct mailbox *cleanup_requests; /* of struct chore, for the cleanup */
};

struct engine;

struct engine *engine_new(const struct engine_config *config);
void engine_free(struct engine *engine);

/* Takes the letter, and only notes what it asks for. */
void engine_receive(struct engine *engine, struct engine_message *taken);
/* One round, with at most one commit. Returns when to call it again if no letter comes first. */
msec engine_work(struct engine *engine);
