#include "submission.h"

#include "topofs/base/settings.h"

enum {
    INITIALLY_ACTIVE = 1, /* these two are Storm's TopologyInitialStatus */
    INITIALLY_INACTIVE = 2,
    UNKNOWN_METHOD = 1, /* a type of Thrift's own exception */
};

void storm_submission_free(struct storm_submission *submission)
{
    g_free(submission->name);
    g_free(submission->conf);
    g_bytes_unref(submission->topology);
    g_bytes_unref(submission->credentials);
    g_free(submission);
}

struct nimbus_request *nimbus_request_submit(const struct storm_submission *submission,
                                             const char *location)
{
    GByteArray *out = nimbus_request_begin(NIMBUS_SUBMIT, submission->name);
    thrift_put_string_field(out, 2, location);
    thrift_put_string_field(out, 3, submission->conf);
    thrift_put_raw_struct_field(out, 4, submission->topology);
    thrift_put_field(out, FIELD(5, STRUCT));
    thrift_put_i32_field(out, 1, submission->is_inactive ? INITIALLY_INACTIVE : INITIALLY_ACTIVE);
    if (submission->credentials)
        thrift_put_raw_struct_field(out, 2, submission->credentials);
    thrift_put_stop(out);
    return nimbus_request_end(NIMBUS_SUBMIT, out);
}

/* One call, as the stand-in works on it. */
struct stand_in_exchange {
    struct thrift in; /* at the arguments */
    GByteArray *out;  /* at the result */
    struct stand_in_call *call;
    int port;
};

static void read_submit_options(struct thrift *in, struct storm_submission *submission)
{
    EACH_FIELD (field, in) {
        if (field == FIELD(1, I32))
            submission->is_inactive = thrift_i32(in) == INITIALLY_INACTIVE;
        else if (field == FIELD(2, STRUCT))
            thrift_raw_struct(in, &submission->credentials);
        else
            thrift_skip(in, field);
    }
}

static void take_submit(struct stand_in_exchange *exchange)
{
    struct thrift *in = &exchange->in;
    struct storm_submission *submission = g_new0(struct storm_submission, 1);
    exchange->call->submission = submission;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRING))
            thrift_string(in, &submission->name);
        else if (field == FIELD(3, STRING))
            thrift_string(in, &submission->conf);
        else if (field == FIELD(4, STRUCT))
            thrift_raw_struct(in, &submission->topology);
        else if (field == FIELD(5, STRUCT))
            read_submit_options(in, submission);
        else
            thrift_skip(in, field);
    }
    thrift_require(in, submission->name && submission->conf && submission->topology,
                   "it lacks an argument");
}

static void take_chunk(struct stand_in_exchange *exchange)
{
    EACH_FIELD (field, &exchange->in) {
        if (field == FIELD(2, STRING))
            thrift_binary(&exchange->in, &exchange->call->chunk);
        else
            thrift_skip(&exchange->in, field);
    }
}

static void begin_upload(struct stand_in_exchange *exchange)
{
    exchange->call->begins_upload = true;
    thrift_put_string_field(exchange->out, 0, "topofs");
}

static void name_self_as_leader(struct stand_in_exchange *exchange)
{
    GByteArray *out = exchange->out;
    thrift_put_field(out, FIELD(0, STRUCT));
    thrift_put_string_field(out, 1, "127.0.0.1");
    thrift_put_i32_field(out, 2, exchange->port);
    thrift_put_i32_field(out, 3, 0);
    thrift_put_field(out, FIELD(4, BOOL));
    thrift_put_bool(out, true);
    thrift_put_string_field(out, 5, "topofs " TOPOFS_VERSION);
    thrift_put_stop(out);
}

static void allow_name(struct stand_in_exchange *exchange)
{
    thrift_put_field(exchange->out, FIELD(0, BOOL));
    thrift_put_bool(exchange->out, true);
}

/* The client asks only to learn that a blob exists, and the real Nimbus checks that again. */
static void describe_any_blob(struct stand_in_exchange *exchange)
{
    GByteArray *out = exchange->out;
    thrift_put_field(out, FIELD(0, STRUCT));
    thrift_put_field(out, FIELD(1, STRUCT));
    thrift_put_field(out, FIELD(1, LIST));
    thrift_put_list(out, THRIFT_STRUCT, 0);
    thrift_put_stop(out);
    thrift_put_field(out, FIELD(2, I64));
    thrift_put_i64(out, 1);
    thrift_put_stop(out);
}

static void do_nothing(G_GNUC_UNUSED struct stand_in_exchange *exchange)
{
}

/* What StormSubmitter calls. */
static const struct stand_in_method {
    const char *name;
    void (*answer)(struct stand_in_exchange *exchange);
} stand_in_methods[] = {
    { "getLeader", name_self_as_leader }, { "isTopologyNameAllowed", allow_name },
    { "getBlobMeta", describe_any_blob }, { "beginFileUpload", begin_upload },
    { "uploadChunk", take_chunk },        { "finishFileUpload", do_nothing },
    { "submitTopology", take_submit },    { "submitTopologyWithOpts", take_submit },
};

static const struct stand_in_method *find_method(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(stand_in_methods); i++) {
        if (g_str_equal(name, stand_in_methods[i].name))
            return &stand_in_methods[i];
    }
    return NULL;
}

struct stand_in_call *stand_in_answer(GBytes *frame, int port)
{
    SCOPED(stand_in_call) *call = g_new0(struct stand_in_call, 1);
    struct stand_in_exchange exchange = { thrift_open(frame), .call = call, .port = port };
    struct thrift *in = &exchange.in;
    thrift_require(in, thrift_i32(in) == THRIFT_CALL, "it is no call");
    g_autofree char *name = NULL;
    thrift_string(in, &name);
    const struct stand_in_method *method = find_method(name);

    exchange.out =
        thrift_frame_begin(method ? THRIFT_REPLY : THRIFT_EXCEPTION, name, thrift_i32(in));
    if (method) {
        method->answer(&exchange);
    } else {
        call->refused_method = g_steal_pointer(&name);
        thrift_put_string_field(exchange.out, 1,
                                "topofs runs a main against a stand-in for Nimbus, which takes "
                                "only a submit");
        thrift_put_i32_field(exchange.out, 2, UNKNOWN_METHOD);
    }
    call->reply = thrift_frame_end(exchange.out);
    return in->flaw ? NULL : g_steal_pointer(&call);
}

void stand_in_call_free(struct stand_in_call *call)
{
    g_bytes_unref(call->reply);
    g_bytes_unref(call->chunk);
    g_clear_pointer(&call->submission, storm_submission_free);
    g_free(call->refused_method);
    g_free(call);
}
