/* The workers' lasting folders on this host: DATA-DIR/NAME/WORKER/files, with its id beside it. */
#pragma once

#include "state_dir.h"

#include "topofs/records/records.h"

struct data_dir {
    const struct state_dir *state_dir;
    GPtrArray *folders;             /* of struct data_folder: what the last look found */
    GPtrArray *ordered;             /* the same: those to make, and those to delete */
    char *trouble;                  /* why one of those could not be done, or NULL */
    bool has_changed;               /* the owner clears it */
    struct folder_remover *remover; /* NULL until there is something to delete */
};

/* Borrows the state-dir. It makes nothing on the disk until a folder is ordered. */
struct data_dir *data_dir_new(const struct state_dir *state_dir);
void data_dir_free(struct data_dir *data_dir);

/* Copies the orders' folders, or takes NULL for none, and acts on them. */
void data_dir_set_orders(struct data_dir *data_dir, const GPtrArray *ordered);
/* Looks at the disk again, and retries what has failed. */
void data_dir_update(struct data_dir *data_dir);
/* Whether the order needs no folder, or its own is there. */
bool data_dir_serves(const struct data_dir *data_dir, const struct order *order);
