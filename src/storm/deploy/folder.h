/*
 * The folder in state-dir in which a submit or an apply keeps its files. Before an apply kills a
 * topology, it writes a plan there with both jars, from which a later mount can finish it.
 */
#pragma once

#include "../nimbus/access.h"
#include "../wire/submission.h"
#include "topofs/spec/command.h"

/* Files in the folder. */
#define NEW_JAR "new.jar"
#define OLD_JAR "old.jar"
#define ENTRY_TAR "entry.tar"

struct deploy_folder {
    char *path;
    int lock;   /* the folder's descriptor, which keeps other mounts out */
    char *work; /* the folder in which main runs, or NULL */
};

/* FAULT_BUSY means that the name has a submit or an apply under way. */
struct deploy_folder *deploy_folder_open(const struct storm_access *access, const char *name,
                                         GError **error);
/* Removes the folder, unless it has a plan. */
void deploy_folder_close(struct deploy_folder *folder);
/* Returns the names of the topologies that have a folder. */
GPtrArray *deploy_folder_list(const struct storm_access *access);

/* The caller frees the path. */
char *deploy_folder_path(const struct deploy_folder *folder, const char *file);
/* Each returns a descriptor, or -1. The first makes the file empty. */
int deploy_folder_create(const struct deploy_folder *folder, const char *file, GError **error);
int deploy_folder_read(const struct deploy_folder *folder, const char *file, GError **error);

/* Makes `work` in /tmp, because the user may not be able to reach state-dir. */
bool deploy_folder_make_work(struct deploy_folder *folder, GError **error);
void deploy_folder_remove_work(struct deploy_folder *folder);

struct deploy_plan {
    char *old_id;
    char *token;   /* random. It goes into both configurations, so that we can know our own */
    msec time;     /* wall; when the plan was last written */
    bool has_sent; /* a submit, which may have run */
    struct storm_submission *old; /* these two go with OLD_JAR and NEW_JAR */
    struct storm_submission *new;
    char *refusal; /* why Nimbus did not take the new one, once it has not; or NULL */
};

void deploy_plan_clear(struct deploy_plan *plan);

bool deploy_folder_has_plan(const struct deploy_folder *folder);
/* Once this has returned, the plan and the jars outlast a power cut. `command` is its author's. */
bool deploy_folder_write_plan(const struct deploy_folder *folder, struct deploy_plan *plan,
                              const struct command *command, GError **error);
/* Also gives `command` its user, host and reason. */
bool deploy_folder_read_plan(const struct deploy_folder *folder, struct deploy_plan *plan,
                             struct command *command, GError **error);
void deploy_folder_drop_plan(const struct deploy_folder *folder);
/* Renames the folder, so that it stays for an operator and no mount acts on it. */
void deploy_folder_set_aside(struct deploy_folder *folder);
