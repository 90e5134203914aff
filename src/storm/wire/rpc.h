/* Encodes the requests that a mount sends to Nimbus, and decodes the replies. Pure. */
#pragma once

#include "leader.h"
#include "summaries.h"

enum nimbus_method {
    NIMBUS_GET_LEADER,
    NIMBUS_GET_CLUSTER_INFO,
    NIMBUS_GET_TOPOLOGY_INFO,
    NIMBUS_GET_TOPOLOGY_PAGE,
    NIMBUS_GET_TOPOLOGY,
    NIMBUS_GET_CONF,
    NIMBUS_ACTIVATE,
    NIMBUS_DEACTIVATE,
    NIMBUS_REBALANCE,
    NIMBUS_KILL,
    NIMBUS_SET_PROFILER,
    NIMBUS_SET_LOG_CONFIG,
    NIMBUS_BEGIN_DOWNLOAD,
    NIMBUS_DOWNLOAD_CHUNK,
    NIMBUS_BEGIN_UPLOAD,
    NIMBUS_UPLOAD_CHUNK,
    NIMBUS_FINISH_UPLOAD,
    NIMBUS_SUBMIT,
    NIMBUS_METHOD_COUNT
};

const char *nimbus_method_name(enum nimbus_method method);

struct nimbus_request {
    enum nimbus_method method;
    GBytes *frame;
};

/*
 * Most methods take a text first, such as a topology's name or id. That may be NULL. The caller
 * writes any other arguments between these two calls.
 */
GByteArray *nimbus_request_begin(enum nimbus_method method, const char *subject);
struct nimbus_request *nimbus_request_end(enum nimbus_method method, GByteArray *out);
/* For a method that has no other arguments. */
struct nimbus_request *nimbus_request_new(enum nimbus_method method, const char *subject);
void nimbus_request_free(struct nimbus_request *request);
DEFINE_SCOPED(nimbus_request)

/* This is not Thrift. It offers a SASL mechanism that no server has, and a SASL server declines. */
struct nimbus_request *nimbus_request_sasl_greeting(void);
struct nimbus_request *nimbus_request_topology_info(const char *id, bool with_errors);
struct nimbus_request *nimbus_request_topology_page(const char *id);
struct nimbus_request *nimbus_request_upload_chunk(const char *location, const void *bytes,
                                                   size_t length);

struct nimbus_reply {
    /*
     * FAULT_DENIED, FAULT_INVALID and FAULT_EXISTS mean what they say. Any other refusal is
     * FAULT_UNAVAILABLE, since Nimbus answers an illegal transition just as it does when it is not
     * the leader.
     */
    enum fault refusal;
    char *message;  /* of a refusal */
    bool is_absent; /* the refusal says that there is no such topology or blob */

    /* Without a refusal, the method's own result is set. Only a leader may still be NULL. */
    struct storm_leader *leader;
    struct storm_cluster_summary *cluster;
    struct storm_topology_info *info;
    GPtrArray *workers; /* of a page */
    GBytes *bytes;      /* a chunk, or a StormTopology */
    char *text;         /* a configuration, an upload's location or a download's session */
};

/* `frame` excludes its length. This fails only if the frame is not a valid reply to `method`. */
struct nimbus_reply *nimbus_reply_decode(enum nimbus_method method, GBytes *frame, GError **error);
void nimbus_reply_free(struct nimbus_reply *reply);
DEFINE_SCOPED(nimbus_reply)
