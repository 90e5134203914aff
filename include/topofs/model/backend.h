/*
 * The seam between the mount and a kind of cluster. The mount calls these from its loop, and none
 * but `stop` blocks. The back end answers with updates in a mailbox.
 *
 * The mount is ready once it has had a reset and a link that is connected. A back end that cannot
 * get that far keeps trying, and says why in a link's `message`, or gives up with a fatal update.
 */
#pragma once

#include "topofs/base/mailbox.h"
#include "topofs/base/settings.h"
#include "topofs/model/model.h"
#include "topofs/spec/command.h"

/* What a kind of cluster may lack, besides verbs. */
enum feature {
    FEATURE_SUBMIT = 1,   /* inbox/ and spec */
    FEATURE_VERSIONS = 2, /* versions, and the condition deployed */
    FEATURE_LOGS = 4,     /* logs/ */
    FEATURE_DRAIN = 8,    /* a supervisor's control, and the conditions draining and drained */
    FEATURE_AUDIT = 16,   /* audit */
};

enum update_kind {
    UPDATE_RESET, /* every topology and supervisor: any other is gone. Its events are new ones */
    UPDATE_DELTA, /* those that changed, whole. Removals come first, as a name may be used again */
    UPDATE_BEATS, /* supervisors that were heard, with nothing new to say */
    UPDATE_LINK,
    UPDATE_DONE,  /* the one answer to a command or a log read, after the delta that it caused */
    UPDATE_FATAL, /* the mount cannot start, for the reason in `message` */
};

struct update {
    enum update_kind kind;

    /* Reset and delta. The mount steals the records that it keeps. */
    int64_t seq;
    GPtrArray *topologies;       /* of struct model_topology */
    GPtrArray *supervisors;      /* of struct model_supervisor */
    GPtrArray *gone_topologies;  /* names */
    GPtrArray *gone_supervisors; /* ids */
    GPtrArray *events;           /* of struct event, in order */
    int64_t commit_micros;       /* what it took this mount to commit the delta, or UNKNOWN */

    GPtrArray *beats; /* ids */
    msec heard;

    struct link link;

    uint64_t call_id;
    enum fault fault;
    char *message; /* "removal in 30s", or the cause and the mend; without the command */
    char *warning; /* about a command that was accepted, or NULL */
    GBytes *log;
};

/* With empty arrays. */
struct update *update_new(enum update_kind kind);
struct update *update_new_done(uint64_t call_id, enum fault fault, const char *message);
void update_free(struct update *update);
DEFINE_SCOPED(update)

struct log_request {
    const char *topology_id;
    int worker;
    const char *supervisor;
};

/* What it points to outlives the back end. */
struct backend_config {
    const char *source;
    const struct settings *settings;
    const char *mount_identity; /* the same for each daemon in turn at one mountpoint of one host */
    bool owns_server;           /* the ZooKeeper is private: close all of it to others */
    struct mailbox *updates;
};

struct backend;

struct backend_kind {
    const char *default_root;
    const char *const *presets; /* for settings_preset; ends with NULL */
    unsigned verbs;
    unsigned features;

    /* Starts threads. Fails only for what needs no network, such as a bad source. */
    struct backend *(*start)(const struct backend_config *config, GError **error);
    /* Hands over and frees. Tickets that are still open get no answer. */
    void (*stop)(struct backend *backend);

    /* The mount picks each ticket, and never the same twice. Takes the command. */
    void (*command)(struct backend *backend, uint64_t call_id, struct command *command,
                    msec deadline);
    /* NULL without FEATURE_LOGS. */
    void (*read_log)(struct backend *backend, uint64_t call_id, const struct log_request *request,
                     msec deadline);
    /*
     * Asks for an early answer: FAULT_INTERRUPTED if nothing was done. Any answer can be late while
     * the network holds the back end, so the mount keeps deadlines of its own.
     */
    void (*cancel)(struct backend *backend, uint64_t call_id);
};

extern const struct backend_kind native_backend;
extern const struct backend_kind storm_backend;
