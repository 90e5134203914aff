/*
 * All that a keeper needs to run one worker. The supervisor leaves it in the slot's folder, where
 * a later supervisor learns from it whose keeper that is. A keeper that has stopped its worker
 * removes it, so one that outlasts its keeper means that processes may be left.
 */
#pragma once

#include "topofs/keeper/account.h"

#include "topofs/records/records.h"

/* In a worker's folder. */
#define WORKER_FILES "files"
#define WORKER_STATUS "status"

struct worker_config {
    struct worker_report *report; /* who the worker is, and its failures so far */
    struct spec *spec;
    int version;
    enum status status;
    struct account *account;
    char *folder;
    bool has_files; /* its version ships some */
    char *log;
    char *token;        /* the value of FAMILY_VARIABLE */
    char **environment; /* all but the env-file's variables and the notify socket */
};

void worker_config_free(struct worker_config *config);
DEFINE_SCOPED(worker_config)

bool worker_config_write(const struct worker_config *config, const char *slot_folder,
                         GError **error);
struct worker_config *worker_config_read(const char *slot_folder, GError **error);
/* Whether the working folder is gone or closed, or has lost all the files that it had. */
bool worker_config_lacks_files(const struct worker_config *config);

bool worker_config_exists(const char *slot_folder);
void worker_config_remove(const char *slot_folder);
