/*
 * Only a jar's main can build its topology, and it then submits that itself. This runs it against a
 * stand-in for Nimbus, so that the mount knows that it works before anything in the cluster
 * changes.
 */
#pragma once

#include "folder.h"

struct jar_main {
    const struct settings *settings;
    const struct command *command;
    struct deploy_folder *folder;
    int cancel_fd;

    char *last_lines; /* of main's output, or NULL if it has not run; the caller frees them */
};

/* Returns the one topology that main has submitted. Its jar is then the folder's NEW_JAR. */
struct storm_submission *jar_main_run(struct jar_main *run, GError **error);
