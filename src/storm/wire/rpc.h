/* Encodes the requests that a mount sends to Nimbus, and decodes the replies. Pure. */
#pragma once

#include "structs.h"
#include "topofs/spec/command.h"

enum nimbus_method {
    NIMBUS_GET_LEADER,
    NIMBUS_GET_TOPOLOGY_INFO,
    NIMBUS_ACTIVATE,
    NIMBUS_DEACTIVATE,
    NIMBUS_REBALANCE,
    NIMBUS_KILL,
    NIMBUS_METHOD_COUNT
};

struct nimbus_request {
    enum nimbus_method method;
    GBytes *frame;
};

void nimbus_request_free(struct nimbus_request *request);
DEFINE_SCOPED(nimbus_request)

/* A cheap read, which shows that Nimbus is answering. */
struct nimbus_request *nimbus_request_probe(void);
/* This is not Thrift. It offers a SASL mechanism that no server has, and a SASL server declines. */
struct nimbus_request *nimbus_request_sasl_greeting(void);
struct nimbus_request *nimbus_request_topology_info(const char *id);
/* Fails if the command does not fit the topology, or would harm Nimbus, which checks too little. */
struct nimbus_request *nimbus_request_command(const struct command *command,
                                              const struct storm_base *base, GError **error);

/* Returns a command's wait as Nimbus gets it, rounded up to whole seconds, or UNKNOWN. */
msec nimbus_wait_of(const struct command *command);

struct storm_task_range {
    struct storm_executor tasks; /* first, so that storm_executor_compare can sort ranges */
    char *component;             /* escaped */
};

struct nimbus_reply {
    /*
     * FAULT_DENIED and FAULT_INVALID mean what they say. Any other refusal is FAULT_UNAVAILABLE,
     * since Nimbus answers an illegal transition just as it does when it is not the leader.
     */
    enum fault refusal;
    char *message;       /* of a refusal */
    GArray *task_ranges; /* of struct storm_task_range, sorted; only a topology's info has any */
};

/* `frame` excludes its length. This fails only if the frame is not a valid reply to `method`. */
struct nimbus_reply *nimbus_reply_decode(enum nimbus_method method, GBytes *frame, GError **error);
void nimbus_reply_free(struct nimbus_reply *reply);
DEFINE_SCOPED(nimbus_reply)

/* Returns the component of a task, or NULL if it is unknown. `task_ranges` may be NULL. */
const char *storm_component_of(const GArray *task_ranges, int32_t task);
