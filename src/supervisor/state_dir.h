/* This host's side of a supervisor: its state-dir and the workers' user. */
#pragma once

#include "folder_remover.h"
#include "topofs/keeper/account.h"

#include "topofs/base/settings.h"

/* In a topology's folder. */
#define TOPOLOGY_ASSIGNMENT "assignment"

struct site {
    const struct settings *settings;
    struct account *account;
    struct janitor *janitor;
    char *id;
    bool id_unsaved;
    char *instance; /* tells this state-dir's supervisors from another's of the same id */
    char *warning;  /* about the set-up, or NULL */
    char *path;     /* the workers' PATH */
    int lock;
};

/* Locks the state-dir, and starts a thread. Borrows the settings. */
struct site *site_open(const struct settings *settings, GError **error);
void site_free(struct site *site);
DEFINE_SCOPED(site)
/* Keeps an id that came from the host's name, so that it outlasts that name. */
bool site_save_id(struct site *site, GError **error);

/* The caller frees these paths. Workers cannot reach the first two. */
char *site_private_path(const struct site *site, const char *name);
char *site_slot_folder(const struct site *site, int port);
char *site_topology_folder(const struct site *site, const char *topology_id);
char *site_worker_folder(const struct site *site, const char *topology_id, int port);
char *site_log_path(const struct site *site, const char *topology_id, int worker);

/* The ports (of int) and the topology ids that have folders. */
GArray *site_list_slots(const struct site *site);
GPtrArray *site_list_topologies(const struct site *site);
