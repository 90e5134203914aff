/*
 * The call that submits a topology, and the stand-in for Nimbus that takes it from a jar's main.
 * Pure.
 */
#pragma once

#include "rpc.h"

struct storm_submission {
    char *name;
    char *conf;          /* JSON */
    GBytes *topology;    /* an encoded StormTopology */
    GBytes *credentials; /* an encoded Credentials, or NULL */
    bool is_inactive;
};

void storm_submission_free(struct storm_submission *submission);
DEFINE_SCOPED(storm_submission)

/* `location` is where Nimbus has the uploaded jar. */
struct nimbus_request *nimbus_request_submit(const struct storm_submission *submission,
                                             const char *location);

/* A call that the stand-in has answered. */
struct stand_in_call {
    GBytes *reply; /* a whole frame */
    /* At most one of these is set. */
    bool begins_upload;
    GBytes *chunk;
    struct storm_submission *submission;
    char *refused_method;
};

/* `frame` excludes its length, and `port` is the stand-in's. Returns NULL for what is no call. */
struct stand_in_call *stand_in_answer(GBytes *frame, int port);
void stand_in_call_free(struct stand_in_call *call);
DEFINE_SCOPED(stand_in_call)
