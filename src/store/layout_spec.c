/*
 * The stored form of a topology file. Format 1 has only its text, which each reader parses. Format
 * 2 adds `config`, the values that the leader has resolved from the text, defaults included. So a
 * reader needs no parser, and can use the record of a later release that has more keys.
 */
#include "topofs/store/layout.h"

#include "schemas.h"

#include "topofs/base/each.h"
#include "topofs/base/shared_text.h"
#include "topofs/base/timezone.h"
#include "topofs/spec/cron.h"
#include "topofs/spec/package.h"

#include <signal.h>

static const struct codec_field component_fields[] = {
    { "name", AT(struct component, name), SHARED_WORD(component_name_is_valid), .required = true },
    { "executors", AT(struct component, executors), INT(0, LIMIT_TASKS) },
    { "tasks", AT(struct component, tasks), INT(0, LIMIT_TASKS) },
};

const struct codec_schema component_schema = { SCHEMA(struct component, component_fields) };

bool check_components(const GPtrArray *components, GError **error)
{
    const char *previous = "";
    int tasks = 0;
    EACH (const struct component, component, components) {
        if (g_ascii_strcasecmp(previous, component->name) >= 0)
            return fail(error, FAULT_INVALID, "components: %s is a repeat or out of order",
                        component->name);
        if (component->executors > component->tasks ||
            (component->tasks > 0 && component->executors == 0))
            return fail(error, FAULT_INVALID, "components: %s has %d executors for %d tasks",
                        component->name, component->executors, component->tasks);
        previous = component->name;
        tasks += component->tasks;
    }
    if (components->len > 0 && (tasks == 0 || tasks > LIMIT_TASKS))
        return fail(error, FAULT_INVALID, "components: %d tasks is not from 1 to %d", tasks,
                    LIMIT_TASKS);
    return true;
}

/* Signals' numbers differ between processors, so a signal that has a name is stored by that. */
static json_t *write_signal(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    int number = *(const int *)member;
    if (number == 0)
        return NULL;
    return sigabbrev_np(number) ? json_string(sigabbrev_np(number)) : json_integer(number);
}

static bool read_signal(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                        void *member, GError **error)
{
    json_int_t number =
        json_is_string(json) ? signal_by_name(json_string_value(json)) : json_integer_value(json);
    if (json && (number < 1 || number >= NSIG))
        return fail(error, FAULT_INVALID, "not a signal");
    *(int *)member = (int)number;
    return true;
}

const struct codec_type signal_type = { .write = write_signal, .read = read_signal };

static bool read_stop_signal(const struct codec_field *field, const json_t *json, void *member,
                             GError **error)
{
    *(int *)member = SIGTERM;
    return !json || read_signal(field, json, member, error);
}

static const struct codec_type stop_signal_type = { .write = write_signal,
                                                    .read = read_stop_signal };

static json_t *write_texts(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    const GPtrArray *texts = *(GPtrArray *const *)member;
    json_t *list = texts->len > 0 ? json_array() : NULL;
    EACH (const char, text, texts)
        json_array_append_new(list, json_string(text));
    return list;
}

static bool read_variables(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                           void *member, GError **error)
{
    if (json && !json_is_array(json))
        return fail(error, FAULT_INVALID, "not a list");
    for (size_t i = 0; i < json_array_size(json); i++) {
        const char *variable = json_string_value(json_array_get(json, i));
        if (!variable || variable[0] == '=' || !strchr(variable, '='))
            return fail(error, FAULT_INVALID, "one is not NAME=VALUE");
        g_ptr_array_add(*(GPtrArray **)member, g_strdup(variable));
    }
    return true;
}

static const struct codec_type variables_type = { .write = write_texts, .read = read_variables };

static bool read_uses(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                      void *member, GError **error)
{
    if (json && (!json_is_array(json) || json_array_size(json) > LIMIT_USES))
        return fail(error, FAULT_INVALID, "not a list of up to %d names", LIMIT_USES);
    for (size_t i = 0; i < json_array_size(json); i++) {
        const char *name = json_string_value(json_array_get(json, i));
        if (!topology_name_check(name ? name : "", error))
            return false;
        g_ptr_array_add(*(GPtrArray **)member, g_strdup(name));
    }
    return true;
}

static const struct codec_type uses_type = { .write = write_texts, .read = read_uses };

static const struct codec_field download_fields[] = {
    { "path", AT(struct download, path), WORD(download_path_is_valid), .required = true },
    { "url", AT(struct download, url), WORD(download_url_is_valid), .required = true },
    { "sha256", AT(struct download, sha256), WORD(sha256_is_valid), .required = true },
};

static const struct codec_schema download_schema = { SCHEMA(struct download, download_fields) };

static bool check_downloads(const struct spec *spec, GError **error)
{
    const GPtrArray *downloads = spec->downloads;
    if (downloads->len > 0 && !(spec->keys & KEY_DOWNLOAD))
        return fail(error, FAULT_INVALID, "downloads: keys lacks [download]");
    for (guint i = 0; i < downloads->len; i++) {
        for (guint k = 0; k < i; k++) {
            if (download_clashes(downloads->pdata[i], downloads->pdata[k]))
                return fail(error, FAULT_INVALID, "downloads: items %u and %u clash", k, i);
        }
    }
    return true;
}

#define VALUE TEXT(LIMIT_SPEC_BYTES)
#define DURATION(least) INT64(least, LIMIT_WAIT), .required = true

/* A key that is added later must not be required, since older records lack it. */
static const struct codec_field config_fields[] = {
    { "command", AT(struct spec, command), VALUE, .required = true },
    { "workers", AT(struct spec, workers), INT(1, LIMIT_WORKERS), .required = true },
    { "message-timeout", AT(struct spec, message_timeout), DURATION(0) },
    { "directory", AT(struct spec, directory), VALUE },
    { "env-file", AT(struct spec, env_file), VALUE },
    { "heartbeat", AT(struct spec, heartbeat), ENUM(heartbeat_names, HEARTBEAT_COUNT) },
    { "watchdog", AT(struct spec, watchdog), DURATION(1) },
    { "ready-after", AT(struct spec, ready_after), DURATION(0) },
    { "stable-after", AT(struct spec, stable_after), DURATION(0) },
    { "pause-signal", AT(struct spec, pause_signal), SIGNAL },
    { "resume-signal", AT(struct spec, resume_signal), SIGNAL },
    { "stop-timeout", AT(struct spec, stop_timeout), DURATION(0) },
    { "max-unavailable", AT(struct spec, max_unavailable), INT(0, LIMIT_WORKERS),
      .required = true },
    { "log-size", AT(struct spec, log_size), INT64(KIB, LIMIT_LOG_SIZE),
      .absent = LIMIT_LOG_BYTES },
    { "journald", AT(struct spec, journald), BOOL },
    { "check", AT(struct spec, check_target), VALUE },
    { "check-interval", AT(struct spec, check_interval), INT64(1, LIMIT_WAIT),
      .absent = 2 * SECOND },
    { "check-timeout", AT(struct spec, check_timeout), INT64(1, LIMIT_WAIT), .absent = 2 * SECOND },
    { "launch-timeout", AT(struct spec, launch_timeout), INT64(0, LIMIT_WAIT) },
    { "stop-signal", AT(struct spec, stop_signal), .type = &stop_signal_type },
    { "stop-delay", AT(struct spec, stop_delay), INT64(0, LIMIT_WAIT) },
    { "max-surge", AT(struct spec, max_surge), INT(0, LIMIT_WORKERS) },
    { "canary", AT(struct spec, canary), INT(0, LIMIT_WORKERS) },
    { "promote", AT(struct spec, promote), ENUM(promotion_names, PROMOTION_COUNT) },
    { "auto-rollback", AT(struct spec, auto_rollback), BOOL },
    { "uses", AT(struct spec, uses), .type = &uses_type },
    { "each", AT(struct spec, each), BOOL },
    { "where", AT(struct spec, where), VALUE },
    { "spread", AT(struct spec, spread), VALUE },
    { "memory", AT(struct spec, reserves.memory), MEMORY },
    { "cpu", AT(struct spec, reserves.cpu), CPU },
    { "ports", AT(struct spec, ports), WORD(port_names_are_valid) },
    { "data", AT(struct spec, data), BOOL },
    { "exclusive", AT(struct spec, exclusive), BOOL },
    { "kind", AT(struct spec, kind), ENUM(kind_names, KIND_COUNT) },
    { "retries", AT(struct spec, retries), INT(0, LIMIT_RETRIES) },
    { "timeout", AT(struct spec, timeout), INT64(0, LIMIT_WAIT) },
    { "schedule", AT(struct spec, schedule), WORD(cron_is_valid) },
    { "timezone", AT(struct spec, timezone), WORD(timezone_name_is_valid) },
    { "components", AT(struct spec, components), COMPONENTS },
    { "env", AT(struct spec, env), .type = &variables_type },
    { "downloads", AT(struct spec, downloads), POINTERS(download_schema, LIMIT_DOWNLOADS) },
    { "keys", AT(struct spec, keys), KEYS, .required = true },
};

static bool check_config(const void *record, GError **error)
{
    const struct spec *spec = record;
    if (spec->max_unavailable == 0 && spec->max_surge == 0)
        return fail(error, FAULT_INVALID, "max-unavailable: 0 with no max-surge");
    if (spec->max_surge > 0 && spec->components->len > 0)
        return fail(error, FAULT_INVALID, "max-surge: not with components");
    if (spec->max_surge > 0 && (spec->data || spec->exclusive))
        return fail(error, FAULT_INVALID, "max-surge: not with data or exclusive");
    if ((spec->each || spec->data) && spec->components->len > 0)
        return fail(error, FAULT_INVALID, "components: not with each or data");
    if (spec_is_job(spec) ? spec->pause_signal || spec->resume_signal : spec->timeout > 0)
        return fail(error, FAULT_INVALID, "kind: a job has no pause, and a service no timeout");
    if (spec->heartbeat >= HEARTBEAT_HTTP && !spec->check_target)
        return fail(error, FAULT_INVALID, "check: missing");
    if (spec->heartbeat == HEARTBEAT_HTTP && !check_path_is_valid(spec->check_target))
        return fail(error, FAULT_INVALID, "check: not a path");
    return check_components(spec->components, error) && check_downloads(spec, error);
}

static const struct codec_schema config_schema = { SCHEMA(struct spec, config_fields),
                                                   .check = check_config };

static json_t *write_config(G_GNUC_UNUSED const struct codec_field *field, const void *record)
{
    const struct spec *spec = record;
    return spec->is_resolved ? codec_to_json(&config_schema, spec) : NULL;
}

static bool read_config(const struct codec_field *field, const json_t *json, void *record,
                        GError **error)
{
    ((struct spec *)record)->is_resolved = json != NULL;
    return !json || codec_struct.read(field, json, record, error);
}

static const struct codec_type config_type = { .write = write_config, .read = read_config };

static json_t *write_shared_text(const struct codec_field *field, const void *member)
{
    return codec_text.write(field, member);
}

static bool read_shared_text(const struct codec_field *field, const json_t *json, void *member,
                             GError **error)
{
    g_autofree char *text = NULL;
    if (!codec_text.read(field, json, &text, error))
        return false;
    *(const char **)member = shared_text_of(text);
    return true;
}

static const struct codec_type shared_text_type = { .write = write_shared_text,
                                                    .read = read_shared_text };
#define SPEC_TEXT .type = &shared_text_type, .most = LIMIT_SPEC_BYTES, .required = true

static const struct codec_field spec_fields[] = {
    { "text", AT(struct spec, text), SPEC_TEXT },
    { "config", .offset = 0, .type = &config_type, .schema = &config_schema },
};

static void *create_spec(void)
{
    return spec_new();
}

static const struct codec_schema spec_schema = {
    SCHEMA(struct spec, spec_fields),
    .create = create_spec,
    .destroy = (GDestroyNotify)spec_free,
};

GBytes *spec_encode(const struct spec *spec)
{
    return codec_encode(&spec_schema, spec);
}

/* What a mount can still use of a config whose other values it cannot read. */
static const struct codec_field later_config_fields[] = {
    { "message-timeout", AT(struct spec, message_timeout), DURATION(0) },
    { "keys", AT(struct spec, keys), KEYS, .required = true },
};

static const struct codec_schema later_config_schema = { SCHEMA(struct spec, later_config_fields) };

static const struct codec_field later_spec_fields[] = {
    { "text", AT(struct spec, text), SPEC_TEXT },
    { "config", .offset = 0, .type = &config_type, .schema = &later_config_schema },
};

static void *create_with_defaults(void)
{
    static const char text[] = "command = false";
    struct spec *spec = spec_parse("", text, strlen(text), NULL);
    g_clear_pointer(&spec->text, shared_text_unref);
    return spec;
}

static const struct codec_schema later_spec_schema = {
    SCHEMA(struct spec, later_spec_fields),
    .create = create_with_defaults,
    .destroy = (GDestroyNotify)spec_free,
};

struct spec *spec_decode(GBytes *bytes, GError **error)
{
    g_autoptr(GError) failure = NULL;
    SCOPED(spec) *stored = codec_decode(&spec_schema, bytes, &failure);
    if (stored && !stored->is_resolved)
        return spec_parse("text", stored->text, strlen(stored->text), error);
    if (stored)
        return g_steal_pointer(&stored);

    /* A later release that gives an old key a new kind of value also says so in `keys`. */
    SCOPED(spec) *later = codec_decode(&later_spec_schema, bytes, NULL);
    if (later && later->keys & KEY_UNKNOWN)
        return g_steal_pointer(&later);
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}
