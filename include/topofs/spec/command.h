/* The commands that `control` files take. Pure. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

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
    VERB_COUNT
};

#define VERB_BIT(verb) (1U << (verb))
#define ALL_VERBS (VERB_BIT(VERB_COUNT) - 1)

/* Which `control` file. */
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
    char *name;           /* of the topology or supervisor */
    msec wait;            /* or UNKNOWN */
    int workers;          /* of rebalance and scale; 0 if not given */
    GPtrArray *executors; /* of struct executor_count */
    int number;           /* rollback's version or restart's worker; -1 if not given */
    bool inactive;
    bool force;
    char *from;
    char *reason;

    /* The mount fills in the rest. */
    char *id; /* of the topology that the sender means; NULL for whichever has the name */
    char *user;
    char *host;

    /* Only submit and apply have these, from command_attach_files. */
    char *spec;    /* the topology file, which spec_parse has accepted */
    GBytes *files; /* the packed bundle, which may hold no file */
    char *digest;  /* of both. The core knows the files by this alone */
};

/* Whether a line holds no command: it is blank or a comment. */
bool command_is_blank(const char *line, size_t length);

/*
 * Parses one line, written to the `control` of `name` (NULL at the root). A verb outside `verbs`
 * is FAULT_UNSUPPORTED. Only a name that may become a topology's is checked.
 */
struct command *command_parse(const char *line, size_t length, enum control control,
                              const char *name, unsigned verbs, GError **error);
void command_free(struct command *command);
DEFINE_SCOPED(command)

/* Gives a submit or an apply its topology file and packed bundle. The caller keeps both. */
void command_attach_files(struct command *command, const char *spec, GBytes *files);

const char *verb_name(enum verb verb);
bool verb_takes_files(enum verb verb);
bool verb_is_for_supervisor(enum verb verb);

/* A line for each of `verbs` that this control file takes: its form and its meaning. */
void command_describe(enum control control, unsigned verbs, GString *out);

bool topology_name_check(const char *name, GError **error);
