/* Records an object in the cluster, and then puts a packed archive into the store under its name.
 */
#pragma once

#include "../mount.h"

#include "topofs/spec/package.h"

/* All that this points to must last until on_end. */
struct upload_config {
    struct mount *mount;
    const struct command *command; /* that is to carry the package */
    const char *spec;
    struct package *package; /* the upload sets its `object` */
    int archive;
    /* Runs once, never from within upload_begin. It may call upload_end. */
    void (*on_end)(void *context, const GError *error);
    void *context;
};

struct upload;

struct upload *upload_begin(const struct upload_config *config);
/* Stops and frees the upload. Unless a command has taken the object, the cleanup then removes it.
 */
void upload_end(struct upload *upload);
