/*
 * The engine's parts. A function that returns bool and talks to ZooKeeper gives false when the
 * round cannot go on; it has then called engine_detach, and the next attach starts afresh.
 */
#pragma once

#include "engine.h"
#include "topofs/store/journal.h"

#include "topofs/core/core.h"

/* Outside the 32 bits that a node's version can have. */
#define NO_NODE_VERSION INT64_MIN

/* This mount's copy of the cluster, and how far into the journal it is. */
struct replica {
    struct state *state; /* NULL before the first load */
    char *cluster;
    struct head head;
    int64_t head_version; /* of its node, or NO_NODE_VERSION */
    GQueue entry_sizes;   /* of the entries that are worth keeping, oldest first */
    size_t journal_bytes;
    bool behind; /* `head` may have changed */
};

struct election {
    bool leading;
    bool in_question; /* `leader` may have changed */
    char *leader_host;
    int64_t own_session; /* the last in which we made `leader` */
    bool checked_predecessor;
    int term_version;
};

struct reports {
    GHashTable *last; /* the bytes of each that we watch, by id */
    struct worklist changed;
    bool list_changed;
    msec rest_until; /* before which changes are left to gather */
};

/* A command from another mount. */
struct request {
    char *name;
    int64_t created;
    struct command *command; /* or else */
    GError *error;
};

struct repair {
    char *id;
    struct record_damage damage;
};

/* What waits for the leader's next commit, beside this mount's commands and the core's agenda. */
struct backlog {
    GQueue requests;
    bool requests_changed;
    GQueue delayed_events;
    GQueue repairs;
    struct stored_ids stored_ids;
    GQueue
        unchecked; /* ids of topologies that the search for overwritten records has yet to read */
    GQueue unchecked_supervisors;
    char *no_room;       /* why the next commit refuses new versions, or NULL */
    bool is_urgent_only; /* the next commit has no reviews or repairs, since the last had no room */
    msec next_cleanup;
    int64_t first_kept; /* the journal entry from which that cleanup is to keep them */
};

enum ticket_stage {
    TICKET_QUEUED,     /* nothing has been done */
    TICKET_FORWARDED,  /* a request node may exist */
    TICKET_COMMITTING, /* it is in a commit of ours */
};

/* A command from this mount. */
struct ticket {
    uint64_t number;
    struct command *command;
    msec deadline;
    bool canceled;
    bool abandoned; /* the mount has its answer, but the request is still to be withdrawn */

    enum ticket_stage stage;
    char *request;   /* its name in the journal's answers: new for each attempt */
    int64_t commit;  /* that it is in */
    int64_t session; /* in which its node was made without a reply, or 0 */
    bool suspect;    /* its node may be gone without an answer */
    bool blind;      /* its answer may have been in an entry that we never read */
};

struct engine {
    struct engine_config config;
    const struct settings *settings;
    struct token token;
    uint64_t names_made;

    int64_t session; /* that we are attached in, or 0 */
    msec retry_at;
    char *trouble; /* why we are not attached */
    bool fatal;
    msec unserved_since; /* without ZooKeeper or a leader; or NEVER */
    struct link link;    /* as last posted */
    char *posted_trouble;

    bool tick_due;
    msec last_tick;

    struct replica replica;
    struct election election;
    struct reports reports;
    struct backlog backlog;
    GQueue tickets;
    GQueue fetches;

    struct update *update; /* in the making */
    GPtrArray *answers;    /* to give once it is posted */
};

/* engine.c */
void engine_post(const struct engine *engine, struct update *update);
/* Settles the state, and posts what has changed and then the answers that waited for it. */
void engine_publish(struct engine *engine);
/* All return false. A refusal ends a mount that is starting, and leaves a running one stale. */
bool engine_detach(struct engine *engine, enum zk_result cause);
bool engine_await(struct engine *engine, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool engine_refuse(struct engine *engine, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Whether `result` is ZK_OK, or a node that is absent. Detaches for anything else. */
bool engine_reached(struct engine *engine, enum zk_result result);
/* The children of a folder, of which an absent one has none. NULL after detaching. */
GPtrArray *engine_list(struct engine *engine, const char *folder, bool watch);
/* Of struct zk_node, each found or absent. NULL after detaching. */
GArray *engine_get_many(struct engine *engine, const GPtrArray *paths, bool watch);
bool engine_may_lead(const struct engine *engine);
/* A name that no other node has had, for the caller to free. */
char *engine_new_name(struct engine *engine);

/* root.c: checks the root, making it if need be, and gives the cluster's id. */
char *root_prepare(struct engine *engine);
bool root_restore_folders(struct engine *engine);

/* replica.c */
bool replica_attach(struct engine *engine, const char *cluster);
bool replica_follow(struct engine *engine);
/* Shows the next entry, if there is one, a round trip sooner than replica_follow would. */
bool replica_peek(struct engine *engine);
/* Moves on past an entry whose records are in the state, and takes its events and answers. */
void replica_advance(struct engine *engine, struct journal_entry *entry, size_t size);
void replica_count_entry(struct replica *replica, size_t size);
bool replica_read_head(struct engine *engine, bool watch, struct head *head, int64_t *version);
/* Of struct zk_node, for the commits from `first` to `last`. NULL after detaching. */
GArray *replica_read_entries(struct engine *engine, int64_t first, int64_t last);
/* NULL if the entry is missing or damaged. */
struct journal_entry *replica_decode_entry(const struct zk_node *node, int64_t commit);

/* load.c */
bool replica_load(struct engine *engine, const char *cluster);
/* Puts one record into the state. A damaged one is logged, and a topology gets a stand-in. */
void replica_put(struct state *state, const char *path, GBytes *data);

/* election.c */
bool election_review(struct engine *engine);
/* Detaches, so as to begin a new term, if `term` was written by hand: that fences our cleanup. */
bool election_check_term(struct engine *engine);
void election_resign(struct engine *engine);

/* reports.c */
void reports_init(struct reports *reports);
void reports_destroy(struct reports *reports);
/* After a time in which watches may have been lost. */
void reports_doubt(struct reports *reports);
/* For a new state, which knows none of them. */
void reports_forget(struct reports *reports);
/* When they should next be read, or NEVER. */
msec reports_due(const struct reports *reports);
bool reports_read(struct engine *engine);

/* lead.c */
void lead_plan_cleanup(struct engine *engine);
bool lead_has_work(const struct engine *engine);
bool lead_work(struct engine *engine);
void backlog_clear(struct backlog *backlog);
void stored_ids_clear(struct stored_ids *stored_ids);

/* repairs.c */
/* After a census: queues a repair for each record that was deleted or overwritten by hand. */
bool repairs_find(struct engine *engine);
void repair_free(struct repair *repair);

/* tickets.c */
void tickets_add(struct engine *engine, struct engine_message *message);
void tickets_cancel(struct engine *engine, uint64_t number);
void tickets_answer(struct engine *engine, const struct answer *answer);
/* After a time in which their nodes may have vanished; `blind` if entries were skipped too. */
void tickets_doubt(struct engine *engine, bool blind);
/* Settles those whose fate is in doubt, or that are overdue or canceled. */
void tickets_review(struct engine *engine);
bool tickets_forward(struct engine *engine);
msec tickets_deadline(const struct engine *engine);
void ticket_name(struct engine *engine, struct ticket *ticket);
void ticket_free(struct ticket *ticket);

/* fetches.c */
struct fetch;
void fetches_add(struct engine *engine, struct engine_message *message);
void fetches_cancel(struct engine *engine, uint64_t ticket);
void fetches_notice(struct engine *engine, const char *path);
void fetches_review(struct engine *engine);
msec fetches_deadline(const struct engine *engine);
void fetch_free(struct fetch *fetch);
