/*
 * The interface between the mount and a kind of cluster. The mount calls a back end from its loop,
 * and only `stop` may block. The back end answers by posting updates to a mailbox.
 *
 * The mount is ready once it has had a reset and a link that is connected. A back end that cannot
 * get that far either keeps trying, and says why in a link's `message`, or posts a fatal update.
 */
#pragma once

#include "topofs/base/mailbox.h"
#include "topofs/base/settings.h"
#include "topofs/model/log_fetch.h"
#include "topofs/model/model.h"
#include "topofs/spec/command.h"

/* The parts of the tree that a kind of cluster may lack. It may lack verbs too. */
enum feature {
    FEATURE_SPECS = 1,      /* spec; and submit takes a topology file that has a command */
    FEATURE_VERSIONS = 2,   /* versions, specs/, and the conditions canary and deployed */
    FEATURE_USAGE = 4,      /* usage */
    FEATURE_DRAIN = 8,      /* a supervisor's control, and the conditions draining and drained */
    FEATURE_AUDIT = 16,     /* audit */
    FEATURE_ENDPOINTS = 32, /* endpoints */
    FEATURE_DATA = 64,      /* a supervisor's data */
    FEATURE_JOBS = 128,     /* runs, and the condition finished */
    FEATURE_JARS = 256,     /* components and config; and submit takes a jar */
};

enum update_kind {
    UPDATE_RESET, /* all topologies and supervisors: any other is gone. Its events are new */
    UPDATE_DELTA, /* the whole records that changed. Apply removals first, as names are reused */
    UPDATE_BEATS, /* supervisors that sent a heartbeat, and nothing new */
    UPDATE_LINK,
    UPDATE_DONE,  /* the one answer to a command or a log read, after the delta that it caused */
    UPDATE_FATAL, /* the mount cannot start, for the reason in `message` */
};

struct update {
    enum update_kind kind;

    /* Reset and delta. The mount steals the records that it keeps. */
    int64_t seq;
    int64_t format;              /* in which the cluster is stored, or UNKNOWN */
    GPtrArray *topologies;       /* of struct model_topology */
    GPtrArray *supervisors;      /* of struct model_supervisor */
    GPtrArray *gone_topologies;  /* names */
    GPtrArray *gone_supervisors; /* ids */
    GPtrArray *events;           /* of struct event, in order */
    int64_t commit_micros;       /* how long this mount took to commit the delta, or UNKNOWN */

    GPtrArray *beats; /* ids */
    msec heard;

    struct link link;

    uint64_t call_id;
    enum fault fault;
    char *message; /* "removal in 30s", or a failure's cause and remedy; omits the command */
    char *warning; /* about a command that was accepted, or NULL */
    char *details; /* whole lines, such as a dry run's plan or a program's output; or NULL */
    int followers; /* how many of the command's have run too; the texts are of the last one */
    struct fetch_answer *log;
};

/* The new update's arrays are empty, and not NULL. */
struct update *update_new(enum update_kind kind);
struct update *update_new_done(uint64_t call_id, enum fault fault, const char *message);
void update_free(struct update *update);
DEFINE_SCOPED(update)

/* Everything that this points to must outlive the back end. */
struct backend_config {
    const char *source; /* NULL for a Storm mount that has only the setting `nimbus` */
    const struct settings *settings;
    const char *mount_identity; /* the same for every daemon at one mountpoint of one host */
    bool owns_server;           /* the ZooKeeper is private, so deny others access to all of it */
    int least_chained_workers;  /* 0 for CHAIN_LEAST_WORKERS; the simulation has smaller records */
    struct mailbox *updates;
};

struct backend;

struct backend_kind {
    const char *default_root;
    const char *const *presets; /* for settings_preset; ends with NULL */
    unsigned verbs;
    unsigned features;

    /* Starts the back end's threads. It fails only for local causes, such as a bad source. */
    struct backend *(*start)(const struct backend_config *config, GError **error);
    /* Gives up any leadership, and frees the back end. Calls still open get no answer. */
    void (*stop)(struct backend *backend);

    /* Takes ownership of the command. The mount picks each call_id, and never reuses one. */
    void (*command)(struct backend *backend, uint64_t call_id, struct command *command,
                    msec deadline);
    /*
     * Comes before the PUT of a command's object, and takes ownership of the command. The answer is
     * the refusal that the command would get, or has the name of an object in `message`. That is
     * the command's own, which is now recorded. With `may_reuse`, it can instead be an object that
     * should have the same bytes already. A dry run records nothing. NULL without
     * FEATURE_SPECS, as is end_upload.
     */
    void (*begin_upload)(struct backend *backend, uint64_t call_id, struct command *command,
                         bool may_reuse, msec deadline);
    /* Follows all but a dry run's begin_upload. If no command has taken the object by now, none
     * ever will. */
    void (*end_upload)(struct backend *backend, const char *object);
    /* Also reads usage, with FEATURE_USAGE. It has no deadline: the mount cancels it. */
    void (*read_log)(struct backend *backend, uint64_t call_id, const char *supervisor,
                     const struct fetch_request *request);
    /* The answer has the lines of `config` in its details. NULL without FEATURE_JARS. */
    void (*read_config)(struct backend *backend, uint64_t call_id, const char *topology_id,
                        msec deadline);
    /*
     * Asks for an early answer, which is FAULT_INTERRUPTED if nothing was done. Any answer can be
     * late while the back end waits for the network, so the mount keeps deadlines of its own.
     */
    void (*cancel)(struct backend *backend, uint64_t call_id);
};

extern const struct backend_kind native_backend;
extern const struct backend_kind storm_backend;
