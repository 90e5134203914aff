#include "rpc.h"

enum {
    SEQUENCE = 1,   /* we send one request at a time, so its reply needs no number */
    ALL_ERRORS = 0, /* these two are Storm's NumErrorsChoice */
    NO_ERRORS = 1,
};

static void read_leader(struct thrift *in, struct nimbus_reply *reply)
{
    reply->leader = storm_leader_read(in);
}

static void read_cluster(struct thrift *in, struct nimbus_reply *reply)
{
    reply->cluster = storm_cluster_summary_read(in);
}

static void read_info(struct thrift *in, struct nimbus_reply *reply)
{
    reply->info = storm_topology_info_read(in);
}

static void read_page(struct thrift *in, struct nimbus_reply *reply)
{
    reply->workers = storm_page_workers_read(in);
}

static void read_topology(struct thrift *in, struct nimbus_reply *reply)
{
    thrift_raw_struct(in, &reply->bytes);
}

static void read_text(struct thrift *in, struct nimbus_reply *reply)
{
    thrift_string(in, &reply->text);
}

static void read_chunk(struct thrift *in, struct nimbus_reply *reply)
{
    thrift_binary(in, &reply->bytes);
}

static void read_download(struct thrift *in, struct nimbus_reply *reply)
{
    EACH_FIELD (field, in) {
        if (field == FIELD(2, STRING))
            thrift_string(in, &reply->text);
        else
            thrift_skip(in, field);
    }
    thrift_require(in, reply->text, "a download has no session");
}

static const struct method {
    const char *name;
    void (*read)(struct thrift *in, struct nimbus_reply *reply); /* NULL if it has no result */
    enum thrift_type result;
    /* The field ids of the exceptions that it declares, or 0. */
    int denied;
    int invalid;
    int absent;
    int exists;
} methods[NIMBUS_METHOD_COUNT] = {
    /* clang-format off */
    [NIMBUS_GET_LEADER]        = { "getLeader",               read_leader,   THRIFT_STRUCT, .denied = 1 },
    [NIMBUS_GET_CLUSTER_INFO]  = { "getClusterInfo",          read_cluster,  THRIFT_STRUCT, .denied = 1 },
    [NIMBUS_GET_TOPOLOGY_INFO] = { "getTopologyInfoWithOpts", read_info,     THRIFT_STRUCT, .denied = 2, .absent = 1 },
    [NIMBUS_GET_TOPOLOGY_PAGE] = { "getTopologyPageInfo",     read_page,     THRIFT_STRUCT, .denied = 2, .absent = 1 },
    [NIMBUS_GET_TOPOLOGY]      = { "getUserTopology",         read_topology, THRIFT_STRUCT, .denied = 2, .absent = 1 },
    [NIMBUS_GET_CONF]          = { "getTopologyConf",         read_text,     THRIFT_STRING, .denied = 2, .absent = 1 },
    [NIMBUS_BEGIN_DOWNLOAD]    = { "beginBlobDownload",       read_download, THRIFT_STRUCT, .denied = 1, .absent = 2 },
    [NIMBUS_DOWNLOAD_CHUNK]    = { "downloadBlobChunk",       read_chunk,    THRIFT_STRING, .denied = 1 },
    [NIMBUS_BEGIN_UPLOAD]      = { "beginFileUpload",         read_text,     THRIFT_STRING, .denied = 1 },
    [NIMBUS_UPLOAD_CHUNK]      = { "uploadChunk",             .denied = 1 },
    [NIMBUS_FINISH_UPLOAD]     = { "finishFileUpload",        .denied = 1 },
    [NIMBUS_SUBMIT]            = { "submitTopologyWithOpts",  .denied = 3, .invalid = 2, .exists = 1 },
    [NIMBUS_ACTIVATE]          = { "activate",                .denied = 2 },
    [NIMBUS_DEACTIVATE]        = { "deactivate",              .denied = 2 },
    [NIMBUS_REBALANCE]         = { "rebalance",               .denied = 3, .invalid = 2 },
    [NIMBUS_KILL]              = { "killTopologyWithOpts",    .denied = 2 },
    [NIMBUS_SET_PROFILER]      = { .name = "setWorkerProfiler" },
    [NIMBUS_SET_LOG_CONFIG]    = { .name = "setLogConfig" },
    /* clang-format on */
};

const char *nimbus_method_name(enum nimbus_method method)
{
    return methods[method].name;
}

GByteArray *nimbus_request_begin(enum nimbus_method method, const char *subject)
{
    GByteArray *out = thrift_frame_begin(THRIFT_CALL, methods[method].name, SEQUENCE);
    if (subject)
        thrift_put_string_field(out, 1, subject);
    return out;
}

struct nimbus_request *nimbus_request_end(enum nimbus_method method, GByteArray *out)
{
    struct nimbus_request *request = g_new(struct nimbus_request, 1);
    *request = (struct nimbus_request){ method, thrift_frame_end(out) };
    return request;
}

struct nimbus_request *nimbus_request_new(enum nimbus_method method, const char *subject)
{
    return nimbus_request_end(method, nimbus_request_begin(method, subject));
}

void nimbus_request_free(struct nimbus_request *request)
{
    g_bytes_unref(request->frame);
    g_free(request);
}

struct nimbus_request *nimbus_request_sasl_greeting(void)
{
    static const char start[] = "\1\0\0\0\4NONE";
    struct nimbus_request *request = g_new(struct nimbus_request, 1);
    *request =
        (struct nimbus_request){ NIMBUS_GET_LEADER, g_bytes_new_static(start, sizeof start - 1) };
    return request;
}

struct nimbus_request *nimbus_request_topology_info(const char *id, bool with_errors)
{
    GByteArray *out = nimbus_request_begin(NIMBUS_GET_TOPOLOGY_INFO, id);
    thrift_put_field(out, FIELD(2, STRUCT));
    thrift_put_i32_field(out, 1, with_errors ? ALL_ERRORS : NO_ERRORS);
    thrift_put_stop(out);
    return nimbus_request_end(NIMBUS_GET_TOPOLOGY_INFO, out);
}

struct nimbus_request *nimbus_request_topology_page(const char *id)
{
    GByteArray *out = nimbus_request_begin(NIMBUS_GET_TOPOLOGY_PAGE, id);
    thrift_put_string_field(out, 2, STORM_WINDOW);
    /* Without the system's components, a worker that has only an acker would be left out. */
    thrift_put_field(out, FIELD(3, BOOL));
    thrift_put_bool(out, true);
    return nimbus_request_end(NIMBUS_GET_TOPOLOGY_PAGE, out);
}

struct nimbus_request *nimbus_request_upload_chunk(const char *location, const void *bytes,
                                                   size_t length)
{
    GByteArray *out = nimbus_request_begin(NIMBUS_UPLOAD_CHUNK, location);
    thrift_put_field(out, FIELD(2, STRING));
    thrift_put_binary(out, bytes, length);
    return nimbus_request_end(NIMBUS_UPLOAD_CHUNK, out);
}

/* Thrift's own exception and all of Storm's have a message as their first field. */
static void read_refusal(struct thrift *in, enum fault fault, struct nimbus_reply *reply)
{
    reply->refusal = fault;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRING))
            thrift_string(in, &reply->message);
        else
            thrift_skip(in, field);
    }
    if (!reply->message)
        reply->message = g_strdup("no reason given");
}

static enum fault fault_of_exception(const struct method *method, int field)
{
    if (field == FIELD(method->denied, STRUCT))
        return FAULT_DENIED;
    if (field == FIELD(method->exists, STRUCT))
        return FAULT_EXISTS;
    return field == FIELD(method->invalid, STRUCT) ? FAULT_INVALID : FAULT_UNAVAILABLE;
}

static void read_result(struct thrift *in, const struct method *method, struct nimbus_reply *reply)
{
    bool lacks_result = method->read;
    EACH_FIELD (field, in) {
        if (field == (int)method->result && lacks_result) {
            method->read(in, reply);
            lacks_result = false;
        } else if (field >= FIELD(1, STOP) && (uint8_t)field == THRIFT_STRUCT) {
            reply->is_absent = field == FIELD(method->absent, STRUCT);
            read_refusal(in, fault_of_exception(method, field), reply);
        } else {
            thrift_skip(in, field);
        }
    }
    thrift_require(in, !lacks_result || reply->refusal || method->read == read_leader,
                   "it has no result");
}

struct nimbus_reply *nimbus_reply_decode(enum nimbus_method method, GBytes *frame, GError **error)
{
    SCOPED(nimbus_reply) *reply = g_new0(struct nimbus_reply, 1);
    struct thrift in = thrift_open(frame);
    int32_t type = thrift_i32(&in);
    g_autofree char *name = NULL;
    thrift_string(&in, &name);
    if (thrift_i32(&in) != SEQUENCE || !g_str_equal(name, methods[method].name))
        thrift_reject(&in, "it answers another call");
    else if (type == THRIFT_REPLY)
        read_result(&in, &methods[method], reply);
    else if (type == THRIFT_EXCEPTION)
        read_refusal(&in, FAULT_UNAVAILABLE, reply);
    else
        thrift_reject(&in, "it is not in Thrift's binary protocol");

    if (!in.flaw)
        return g_steal_pointer(&reply);
    fail(error, FAULT_UNAVAILABLE, "sent a damaged reply: %s", in.flaw);
    return NULL;
}

void nimbus_reply_free(struct nimbus_reply *reply)
{
    g_free(reply->message);
    g_clear_pointer(&reply->leader, storm_leader_free);
    g_clear_pointer(&reply->cluster, storm_cluster_summary_free);
    g_clear_pointer(&reply->info, storm_topology_info_free);
    g_clear_pointer(&reply->workers, g_ptr_array_unref);
    g_bytes_unref(reply->bytes);
    g_free(reply->text);
    g_free(reply);
}
