/*
 * All that a keeper needs to run one worker. The supervisor writes it to the file `charter` in the
 * slot's folder, and a later supervisor reads it to learn which worker that keeper runs. A keeper
 * removes the file once its worker is gone, so a file with no keeper means that processes may be
 * left. Keepers and supervisors of different releases share the file, so its format is fixed.
 */
#pragma once

#include "topofs/base/account.h"

#include "topofs/records/records.h"

/* In a worker's folder: its working folder, and its status file. */
#define WORKER_FILES "files"
#define WORKER_STATUS "status"

struct worker_config {
    struct worker_report *report; /* which worker this is, and its failures so far */
    struct spec *spec;
    int version;
    enum status status; /* the topology's, when the keeper starts */
    struct account *account;
    char *host; /* its address in `endpoints`; NULL from a supervisor that knows no checks */
    char *folder;
    bool has_files; /* whether its version ships any files */
    char *log;
    /* Each of these four may be NULL. */
    char *ports;        /* its further ones, as in its order */
    char *data;         /* the path of its data folder */
    char *data_id;      /* which that must have at each start */
    char *cgroup;       /* the folder in which it gets a cgroup */
    char *token;        /* the value of PROCESS_TREE_VARIABLE */
    char **environment; /* the keeper adds the env-file's variables and NOTIFY_SOCKET */
};

void worker_config_free(struct worker_config *config);
DEFINE_SCOPED(worker_config)

bool worker_config_write(const struct worker_config *config, const char *slot_folder,
                         GError **error);
struct worker_config *worker_config_read(const char *slot_folder, GError **error);
/* Whether the working folder is missing or unreadable, or is empty though it had files. */
bool worker_config_lacks_files(const struct worker_config *config);

bool worker_config_exists(const char *slot_folder);
void worker_config_remove(const char *slot_folder);
