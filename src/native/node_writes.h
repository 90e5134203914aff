/* The writes that a commit is planned from. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct node_write {
    char *path;
    GBytes *data; /* NULL deletes the node */
    bool existed; /* as far as we know */
    bool journaled;
};

void node_write_free(struct node_write *write);
GPtrArray *node_writes_new(void);
/* Takes `path` and `data`. */
void node_writes_add(GPtrArray *writes, char *path, GBytes *data, bool existed, bool journaled);
/* Makes a folder that a cluster lacks until its first use, if it is missing. */
void node_writes_add_folder(GPtrArray *writes, const char *folder);
