/*
 * The scheduler at work: it follows the journal, stands for leader, and commits what the core
 * decides. It owns no thread and never sleeps. native.c gives it one, and so does the simulation,
 * over a ZooKeeper and a clock of its own.
 */
#pragma once

#include "topofs/core/state.h"
#include "topofs/model/backend.h"
#include "topofs/zk/zk.h"

enum letter_kind {
    LETTER_COMMAND,
    LETTER_READ_LOG,
    LETTER_CANCEL,
    LETTER_NOTICE, /* from ZooKeeper */
    LETTER_ALARM,  /* these two from the timer */
    LETTER_TICK,
    LETTER_CENSUS, /* from the cleanup */
    LETTER_STOP,   /* for the engine's thread itself */
};

/* The ids that have a record in ZooKeeper, as sets. */
struct census {
    GHashTable *topologies;
    GHashTable *assignments;
    GHashTable *supervisors;
};

struct letter {
    enum letter_kind kind;

    uint64_t ticket;
    msec deadline;
    struct command *command;
    char *topology_id; /* these three of a log */
    char *supervisor;
    int worker;

    enum zk_notice notice;
    char *path;

    struct alarm *alarm;
    struct census census;
};

struct letter *letter_new(enum letter_kind kind);
void letter_free(struct letter *letter);
DEFINE_SCOPED(letter)
/* A zk_notice_fn whose context is the mailbox of the engine's letters. */
void letter_post_notice(void *mailbox, enum zk_notice notice, const char *path);

/* What the leader asks of the cleanup, each cleanup-interval. */
struct chore {
    int term_version;   /* of the node `term`: a new leader's write fences this chore */
    int64_t first_kept; /* journal entry */
    msec audit_retention;
};

/* What these point to outlives the engine. */
struct engine_config {
    struct backend_config backend;
    const char *host;
    struct zk *zk;
    struct mailbox *alarms; /* of struct alarm, for the timer */
    struct mailbox *chores; /* of struct chore, for the cleanup */
};

struct engine;

struct engine *engine_new(const struct engine_config *config);
void engine_free(struct engine *engine);

/* Takes the letter, and only notes what it asks for. */
void engine_receive(struct engine *engine, struct letter *taken);
/* One round, with at most one commit. Returns when to call it again if no letter comes first. */
msec engine_work(struct engine *engine);
