/*
 * The record of an object in the store, at objects/NAME. A mount makes it before the PUT, and the
 * cleanup deletes it after the DELETE. So every object that this cluster wrote has one. Each write
 * names the version that it read, so an object is never both taken and discarded. Pure.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

#define FOLDER_OBJECTS "objects"
/* Has an ephemeral node for each object whose upload is under way. */
#define FOLDER_UPLOADS "uploads"

struct object_record {
    char *files;    /* the path of the node that names the object, once a command has taken it */
    bool discarded; /* no command may take it, and the cleanup is to delete it */
};

GBytes *object_record_encode(const struct object_record *record);
struct object_record *object_record_decode(GBytes *bytes, GError **error);
void object_record_free(struct object_record *record);
DEFINE_SCOPED(object_record)
