#include "commands.h"

#include "names.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

/* Nimbus orders its timers by 32-bit milliseconds. A wait of 25 days stops every topology's. */
#define LONGEST_WAIT (24 * DAY)
#define USUAL_LOG_LEVEL_TIME (10 * MINUTE)

enum {
    LOG_LEVEL_UPDATE = 2, /* these two are Storm's LogLevelAction */
    LOG_LEVEL_REMOVE = 3,
    JVM_RESTART = 5, /* its ProfileAction */
};

msec nimbus_wait_of(const struct command *command)
{
    if (command->wait == UNKNOWN)
        return command->level ? USUAL_LOG_LEVEL_TIME : UNKNOWN;
    return (command->wait + SECOND - 1) / SECOND * SECOND;
}

const char *nimbus_logger_of(const struct command *command)
{
    bool is_root = !command->logger || g_ascii_strcasecmp(command->logger, "root") == 0;
    return is_root ? "ROOT" : command->logger;
}

/* Returns Storm's own name for the component that a command spells as `typed`. */
static const char *find_component(const struct storm_base *base, const char *typed, GError **error)
{
    g_autoptr(GString) choices = g_string_new(NULL);
    EACH (const char, component, base->components) {
        g_autofree char *escaped = storm_name_escape(component);
        if (g_str_equal(escaped, typed))
            return component;
        if (!storm_is_system_name(component))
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

static struct nimbus_request *request_with_wait(enum nimbus_method method,
                                                const struct command *command,
                                                const struct storm_base *base, GError **error)
{
    msec wait = nimbus_wait_of(command);
    if (wait > LONGEST_WAIT) {
        fail(error, FAULT_TOO_BIG, "a wait over %s would stop Nimbus's timer for the whole cluster",
             text_duration(LONGEST_WAIT).text);
        return NULL;
    }
    g_autoptr(GByteArray) out = nimbus_request_begin(method, base->name);
    thrift_put_field(out, FIELD(2, STRUCT));
    if (wait != UNKNOWN)
        thrift_put_i32_field(out, 1, (int32_t)(wait / SECOND));
    if (command->workers > 0)
        thrift_put_i32_field(out, 2, command->workers);
    if (command->executors->len > 0 && !put_executors(out, command->executors, base, error))
        return NULL;
    thrift_put_stop(out);
    return nimbus_request_end(method, g_steal_pointer(&out));
}

static struct nimbus_request *request_log_level(const struct command *command)
{
    GByteArray *out = nimbus_request_begin(NIMBUS_SET_LOG_CONFIG, command->id);
    thrift_put_field(out, FIELD(2, STRUCT));
    thrift_put_field(out, FIELD(2, MAP));
    thrift_put_map(out, THRIFT_STRING, THRIFT_STRUCT, 1);
    thrift_put_string(out, nimbus_logger_of(command));
    thrift_put_i32_field(out, 1, command->level ? LOG_LEVEL_UPDATE : LOG_LEVEL_REMOVE);
    if (command->level) {
        thrift_put_string_field(out, 2, command->level);
        thrift_put_i32_field(out, 3, (int32_t)(nimbus_wait_of(command) / SECOND));
    }
    thrift_put_stop(out);
    thrift_put_stop(out);
    return nimbus_request_end(NIMBUS_SET_LOG_CONFIG, out);
}

struct nimbus_request *nimbus_request_command(const struct command *command,
                                              const struct storm_base *base, GError **error)
{
    switch (command->verb) {
    case VERB_ACTIVATE:
        return nimbus_request_new(NIMBUS_ACTIVATE, base->name);
    case VERB_DEACTIVATE:
        return nimbus_request_new(NIMBUS_DEACTIVATE, base->name);
    case VERB_REBALANCE:
        return request_with_wait(NIMBUS_REBALANCE, command, base, error);
    case VERB_KILL:
    case VERB_APPLY:
        return request_with_wait(NIMBUS_KILL, command, base, error);
    case VERB_LOG_LEVEL:
        return request_log_level(command);
    default:
        g_assert_not_reached();
    }
}

struct nimbus_request *nimbus_request_restart(const char *id, const char *host, int port, msec wall)
{
    GByteArray *out = nimbus_request_begin(NIMBUS_SET_PROFILER, id);
    thrift_put_field(out, FIELD(2, STRUCT));
    /* This NodeInfo names a host, where an assignment's names a supervisor. */
    thrift_put_field(out, FIELD(1, STRUCT));
    thrift_put_string_field(out, 1, host);
    thrift_put_field(out, FIELD(2, SET));
    thrift_put_list(out, THRIFT_I64, 1);
    thrift_put_i64(out, port);
    thrift_put_stop(out);
    thrift_put_i32_field(out, 2, JVM_RESTART);
    thrift_put_field(out, FIELD(3, I64));
    thrift_put_i64(out, wall);
    thrift_put_stop(out);
    return nimbus_request_end(NIMBUS_SET_PROFILER, out);
}
