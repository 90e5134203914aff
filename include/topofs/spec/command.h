/* The commands that `control` files take. Pure. */
#pragma once

#include "topofs/base/account.h"
#include "topofs/base/clock.h"
#include "topofs/base/error.h"
#include "topofs/base/scoped.h"
#include "topofs/spec/spec.h"

/*
 * A verb has a row in `forms` in src/spec/command.c, which gives its syntax and help. What it does
 * is in the table in src/core/transitions.c, or for a supervisor's verb in src/core/supervisors.c.
 */
enum verb {
    VERB_SUBMIT,
    VERB_ACTIVATE,
    VERB_DEACTIVATE,
    VERB_REBALANCE,
    VERB_KILL,
    VERB_APPLY,
    VERB_ROLLBACK,
    VERB_SCALE,
    VERB_RESTART,
    VERB_DRAIN,
    VERB_RESUME,
    VERB_FORGET,
    VERB_UPGRADE_FORMAT,
    VERB_PROMOTE,
    VERB_SIGNAL,
    VERB_MOVE,
    VERB_DISCARD,
    VERB_RUN,
    VERB_LOG_LEVEL,
    VERB_COUNT
};

#define VERB_BIT(verb) (1U << (verb))
#define ALL_VERBS (VERB_BIT(VERB_COUNT) - 1)
#define NATIVE_VERBS (ALL_VERBS & ~VERB_BIT(VERB_LOG_LEVEL))
#define VERBS_OF_FORMAT_1 (VERB_BIT(VERB_FORGET + 1) - 1) /* so a new verb goes last */
G_STATIC_ASSERT(VERB_COUNT < 32);

/* The kinds of `control` file. */
enum control {
    CONTROL_ROOT,
    CONTROL_TOPOLOGY,
    CONTROL_SUPERVISOR,
    CONTROL_COUNT
};

struct executor_count {
    char *component;
    int count;
};

struct command {
    char *line; /* as typed, without the spaces around it */
    enum control control;

    enum verb verb;
    char *name;           /* of the topology or supervisor; empty for the cluster */
    msec wait;            /* or UNKNOWN */
    int workers;          /* of scale; and of rebalance, or 0 if not given */
    GPtrArray *executors; /* of struct executor_count */
    int number;           /* a version, a worker or a format; -1 if not given */
    int signal;
    bool inactive;
    bool force;
    bool dry_run;
    bool without_data;
    char *to;          /* the supervisor that a move names, or NULL */
    char *topology;    /* whose data a discard deletes */
    const char *level; /* in upper case; NULL to reset the logger */
    char *logger;      /* NULL for the root logger */
    char *from;
    char *reason;
    int sender_format; /* the newest that the mount which took the command reads */

    /* The mount fills in the rest. */
    char *id; /* of the topology that the sender means; NULL for whichever has that name */
    char *user;
    char *host;

    /*
     * Or NULL: the commands of the next lines of the same write. The leader may run some of them,
     * in order, in this one's commit. It stops before any that it would refuse, and after a
     * warning.
     */
    GPtrArray *followers;

    /* Only submit and apply have these, from command_attach_files. */
    char *spec;    /* the topology file, which spec_parse has accepted */
    GBytes *files; /* the packed bundle, which may be empty, or a package */
    char *digest;  /* of those two; the core knows the files only by this */
    bool is_package;
    /* Each is NULL unless the package has one: see struct package. */
    char *object;
    char *format_1_digest;

    /*
     * Only on a Storm mount: who runs the jar's main. There `spec` is for jar_spec_parse, `files`
     * is a tar or is empty, and the others above are not set.
     */
    struct account *account;
};

/* Whether a line is blank or a comment. */
bool command_is_blank(const char *line, size_t length);

/*
 * Parses one line that was written to the `control` of `name`, which is NULL at the root. `verbs`
 * is a mask of VERB_BIT: any other verb fails with FAULT_UNSUPPORTED. The name is checked only for
 * the verbs that can create a topology.
 */
struct command *command_parse(const char *line, size_t length, enum control control,
                              const char *name, unsigned verbs, GError **error);
void command_free(struct command *command);
DEFINE_SCOPED(command)
/* Takes the follower. */
void command_add_follower(struct command *command, struct command *follower);

/*
 * Gives a submit or an apply its topology file, and its packed bundle or package. The caller keeps
 * both. It fails only for a damaged package, and then leaves the command as it was.
 */
bool command_attach_files(struct command *command, const char *spec, GBytes *files, GError **error);
/* The digest that a command with this bundle would have. The caller frees it. */
char *command_bundle_digest(const char *spec, GBytes *bundle);
/* Parses the command's topology file, and adds the key that its files need. */
struct spec *command_parse_spec(const struct command *command, GError **error);

/* Whether the command's files, with the topology file `spec` for its own, have this digest. */
bool command_files_match(const struct command *command, const char *spec, const char *digest);

const char *verb_name(enum verb verb);
bool verb_takes_files(enum verb verb);
bool verb_is_for_supervisor(enum verb verb);
bool verb_is_for_cluster(enum verb verb);

/* Appends a line of help for each of `verbs` that this control file takes. */
void command_describe(enum control control, unsigned verbs, GString *out);
