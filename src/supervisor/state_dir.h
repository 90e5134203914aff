/*
 * The supervisor's state-dir: its layout, its lock and the identity saved in it. The struct also
 * has what is looked up once at start, such as the workers' user.
 */
#pragma once

#include "folder_remover.h"
#include "topofs/base/account.h"

#include "topofs/base/settings.h"

/* The name of the assignment file in a topology's folder. */
#define TOPOLOGY_ASSIGNMENT "assignment"

struct state_dir {
    const struct settings *settings;
    struct account *account;
    struct folder_remover *remover;
    char *id;
    bool id_unsaved;
    char *instance;     /* random; tells apart two state-dirs that use the same id */
    char *warning;      /* about a mistake in the host's set-up, or NULL */
    char *workers_path; /* their PATH variable */
    char *labels;       /* with those that every host has */
    struct resources capacity;
    char *data_dir;
    int lock;
};

/* Locks the state-dir, and starts a thread. Borrows the settings. */
struct state_dir *state_dir_open(const struct settings *settings, GError **error);
void state_dir_free(struct state_dir *state_dir);
DEFINE_SCOPED(state_dir)
/* Saves an id that came from the host's name, so that renaming the host does not change it. */
bool state_dir_save_id(struct state_dir *state_dir, GError **error);

/* The caller frees these paths. Workers cannot reach the first two. */
char *state_dir_private_path(const struct state_dir *state_dir, const char *name);
char *state_dir_slot_folder(const struct state_dir *state_dir, int port);
char *state_dir_topology_folder(const struct state_dir *state_dir, const char *topology_id);
char *state_dir_worker_folder(const struct state_dir *state_dir, const char *topology_id, int port);
char *state_dir_log_path(const struct state_dir *state_dir, const char *topology_id, int worker);

/*
 * A new name in the private folder for what must not outlast this supervisor, such as half a fetch.
 * The caller frees it, and makes its parent.
 */
char *state_dir_new_scratch_path(const struct state_dir *state_dir);
void state_dir_clear_scratch(const struct state_dir *state_dir);

/* The ports (an array of int) and the topology ids that have folders. */
GArray *state_dir_list_slots(const struct state_dir *state_dir);
GPtrArray *state_dir_list_topologies(const struct state_dir *state_dir);
