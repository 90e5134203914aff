#include "rpc.h"

#include "names.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

#define MESSAGE(type) ((int32_t)(0x80010000U | (type)))
#define CALL MESSAGE(1)
#define REPLY MESSAGE(2)
#define EXCEPTION MESSAGE(3)

/* Nimbus orders its timers by 32-bit milliseconds. A wait of 25 days stops every topology's. */
#define LONGEST_WAIT (24 * DAY)

enum {
    SEQUENCE = 1,  /* we send one request at a time, so its reply needs no number */
    NO_ERRORS = 1, /* Storm's NumErrorsChoice */
};

/* `denied` and `invalid` are the field ids of the exceptions that a method declares, or 0. */
static const struct method {
    const char *name;
    int denied;
    int invalid;
} methods[NIMBUS_METHOD_COUNT] = {
    [NIMBUS_GET_LEADER] = { "getLeader", .denied = 1 },
    [NIMBUS_GET_TOPOLOGY_INFO] = { "getTopologyInfoWithOpts", .denied = 2 },
    [NIMBUS_ACTIVATE] = { "activate", .denied = 2 },
    [NIMBUS_DEACTIVATE] = { "deactivate", .denied = 2 },
    [NIMBUS_REBALANCE] = { "rebalance", .denied = 3, .invalid = 2 },
    [NIMBUS_KILL] = { "killTopologyWithOpts", .denied = 2 },
};

static const enum nimbus_method verb_methods[VERB_COUNT] = {
    [VERB_ACTIVATE] = NIMBUS_ACTIVATE,
    [VERB_DEACTIVATE] = NIMBUS_DEACTIVATE,
    [VERB_REBALANCE] = NIMBUS_REBALANCE,
    [VERB_KILL] = NIMBUS_KILL,
};

/* The arguments are a topology's name or id, and a struct of `options`. Either may be NULL. */
static struct nimbus_request *request_new(enum nimbus_method method, const char *topology,
                                          const GByteArray *options)
{
    g_autoptr(GByteArray) body = g_byte_array_new();
    thrift_put_i32(body, CALL);
    thrift_put_string(body, methods[method].name);
    thrift_put_i32(body, SEQUENCE);
    if (topology) {
        thrift_put_field(body, FIELD(1, STRING));
        thrift_put_string(body, topology);
    }
    if (options) {
        thrift_put_field(body, FIELD(2, STRUCT));
        g_byte_array_append(body, options->data, options->len);
        thrift_put_stop(body);
    }
    thrift_put_stop(body);

    GByteArray *frame = g_byte_array_new();
    thrift_put_i32(frame, (int32_t)body->len);
    g_byte_array_append(frame, body->data, body->len);
    struct nimbus_request *request = g_new(struct nimbus_request, 1);
    *request = (struct nimbus_request){ method, g_byte_array_free_to_bytes(frame) };
    return request;
}

void nimbus_request_free(struct nimbus_request *request)
{
    g_bytes_unref(request->frame);
    g_free(request);
}

static void put_number_field(GByteArray *out, int id, int32_t value)
{
    thrift_put_field(out, FIELD(id, I32));
    thrift_put_i32(out, value);
}

struct nimbus_request *nimbus_request_probe(void)
{
    return request_new(NIMBUS_GET_LEADER, NULL, NULL);
}

struct nimbus_request *nimbus_request_sasl_greeting(void)
{
    static const char start[] = "\1\0\0\0\4NONE";
    struct nimbus_request *request = g_new(struct nimbus_request, 1);
    *request =
        (struct nimbus_request){ NIMBUS_GET_LEADER, g_bytes_new_static(start, sizeof start - 1) };
    return request;
}

struct nimbus_request *nimbus_request_topology_info(const char *id)
{
    g_autoptr(GByteArray) options = g_byte_array_new();
    put_number_field(options, 1, NO_ERRORS);
    return request_new(NIMBUS_GET_TOPOLOGY_INFO, id, options);
}

msec nimbus_wait_of(const struct command *command)
{
    return command->wait == UNKNOWN ? UNKNOWN : (command->wait + SECOND - 1) / SECOND * SECOND;
}

/* Returns Storm's own name for the component that a command spells as `typed`. */
static const char *find_component(const struct storm_base *base, const char *typed, GError **error)
{
    g_autoptr(GString) choices = g_string_new(NULL);
    EACH (const char, component, base->components) {
        g_autofree char *escaped = storm_name_escape(component);
        if (g_str_equal(escaped, typed))
            return component;
        if (!g_str_has_prefix(component, "__"))
            g_string_append_printf(choices, "%s%s", choices->len ? ", " : "", escaped);
    }
    fail(error, FAULT_INVALID, "there is no component \"%s\": it has %s", typed, choices->str);
    return NULL;
}

static bool put_executors(GByteArray *out, const GPtrArray *counts, const struct storm_base *base,
                          GError **error)
{
    thrift_put_field(out, FIELD(3, MAP));
    thrift_put_map(out, THRIFT_STRING, THRIFT_I32, counts->len);
    EACH (const struct executor_count, count, counts) {
        const char *component = find_component(base, count->component, error);
        if (!component)
            return false;
        thrift_put_string(out, component);
        thrift_put_i32(out, count->count);
    }
    return true;
}

struct nimbus_request *nimbus_request_command(const struct command *command,
                                              const struct storm_base *base, GError **error)
{
    enum nimbus_method method = verb_methods[command->verb];
    if (method == NIMBUS_ACTIVATE || method == NIMBUS_DEACTIVATE)
        return request_new(method, base->name, NULL);

    msec wait = nimbus_wait_of(command);
    if (wait > LONGEST_WAIT) {
        fail(error, FAULT_TOO_BIG, "a wait over %s would stop Nimbus's timer for the whole cluster",
             text_duration(LONGEST_WAIT).text);
        return NULL;
    }
    g_autoptr(GByteArray) options = g_byte_array_new();
    if (wait != UNKNOWN)
        put_number_field(options, 1, (int32_t)(wait / SECOND));
    if (command->workers > 0)
        put_number_field(options, 2, command->workers);
    if (command->executors->len > 0 && !put_executors(options, command->executors, base, error))
        return NULL;
    return request_new(method, base->name, options);
}

static void read_executor_summary(struct thrift *in, GArray *task_ranges)
{
    struct storm_task_range range = { 0 };
    g_autofree char *component = NULL;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRUCT))
            range.tasks = storm_executor_read(in);
        else if (field == FIELD(2, STRING))
            thrift_string(in, &component);
        else
            thrift_skip(in, field);
    }
    if (component) {
        range.component = storm_name_escape(component);
        g_array_append_val(task_ranges, range);
    }
}

static void read_topology_info(struct thrift *in, GArray *task_ranges)
{
    EACH_FIELD (field, in) {
        if (field == FIELD(4, LIST)) {
            EACH_ITEM (in, thrift_list(in, THRIFT_STRUCT))
                read_executor_summary(in, task_ranges);
        } else {
            thrift_skip(in, field);
        }
    }
    g_array_sort(task_ranges, storm_executor_compare);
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
    return field == FIELD(method->invalid, STRUCT) ? FAULT_INVALID : FAULT_UNAVAILABLE;
}

static void read_result(struct thrift *in, enum nimbus_method method, struct nimbus_reply *reply)
{
    EACH_FIELD (field, in) {
        if (field == FIELD(0, STRUCT) && method == NIMBUS_GET_TOPOLOGY_INFO)
            read_topology_info(in, reply->task_ranges);
        else if (field >= FIELD(1, STOP) && (uint8_t)field == THRIFT_STRUCT)
            read_refusal(in, fault_of_exception(&methods[method], field), reply);
        else
            thrift_skip(in, field);
    }
}

static void clear_task_range(void *range)
{
    g_free(((struct storm_task_range *)range)->component);
}

struct nimbus_reply *nimbus_reply_decode(enum nimbus_method method, GBytes *frame, GError **error)
{
    SCOPED(nimbus_reply) *reply = g_new0(struct nimbus_reply, 1);
    reply->task_ranges = g_array_new(false, false, sizeof(struct storm_task_range));
    g_array_set_clear_func(reply->task_ranges, clear_task_range);

    struct thrift in = thrift_open(frame);
    int32_t type = thrift_i32(&in);
    g_autofree char *name = NULL;
    thrift_string(&in, &name);
    if (thrift_i32(&in) != SEQUENCE || !g_str_equal(name, methods[method].name))
        thrift_reject(&in, "it answers another call");
    else if (type == REPLY)
        read_result(&in, method, reply);
    else if (type == EXCEPTION)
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
    g_array_unref(reply->task_ranges);
    g_free(reply);
}

static int compare_task_to_range(const void *task, const void *range)
{
    const struct storm_executor *tasks = range;
    return (*(const int32_t *)task > tasks->last) - (*(const int32_t *)task < tasks->first);
}

const char *storm_component_of(const GArray *task_ranges, int32_t task)
{
    if (!task_ranges || task_ranges->len == 0)
        return NULL;
    const struct storm_task_range *range =
        bsearch(&task, task_ranges->data, task_ranges->len, sizeof *range, compare_task_to_range);
    return range ? range->component : NULL;
}
