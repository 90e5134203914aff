/*
 * A stand-in for Nimbus on loopback, which records what a jar's main submits. It serves one user,
 * since the mount will pass on under its own identity whatever comes. Nothing here blocks.
 */
#pragma once

#include "../wire/submission.h"

#include <sys/types.h>

struct nimbus_stand_in {
    int port;
    int events; /* readable when nimbus_stand_in_serve has work */

    struct storm_submission *submission; /* the first, or NULL */
    GPtrArray *names;                    /* of all that were submitted */
    char *refused_method;                /* the last call that it does not take, or NULL */

    uid_t user;
    int listener;
    GPtrArray *clients;
    int jar; /* borrowed */
    int64_t jar_size;
};

/* The upload that goes with the first submission is written to the empty file `jar`. */
struct nimbus_stand_in *nimbus_stand_in_new(uid_t user, int jar, GError **error);
void nimbus_stand_in_free(struct nimbus_stand_in *stand_in);
DEFINE_SCOPED(nimbus_stand_in)

/* Fails if the jar cannot be stored, or if a call is too large. */
bool nimbus_stand_in_serve(struct nimbus_stand_in *stand_in, GError **error);
