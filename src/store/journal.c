/* The stored forms of the head, events, journal entries, the node `leader` and requests. */
#include "topofs/store/journal.h"

#include "schemas.h"

#include "topofs/base/each.h"
#include "topofs/base/text.h"

#include <inttypes.h>

/* Release 1 cuts a longer one in its answer. */
enum {
    LONGEST_REQUEST_NAME = 256
};

struct token token_new(void)
{
    struct token token;
    g_snprintf(token.text, sizeof token.text, "%08x%08x", g_random_int(), g_random_int());
    return token;
}

char *numbered_path(const char *folder, int64_t number)
{
    return g_strdup_printf("%s/%012" PRId64, folder, number);
}

static json_t *write_token(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    return json_string(((const struct token *)member)->text);
}

static bool read_token(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                       void *member, GError **error)
{
    if (!json_is_string(json) || json_string_length(json) >= TOKEN_SIZE)
        return fail(error, FAULT_INVALID, "not a writer's token");
    g_strlcpy(((struct token *)member)->text, json_string_value(json), TOKEN_SIZE);
    return true;
}

static const struct codec_type token_type = { .write = write_token, .read = read_token };

static const struct codec_field head_fields[] = {
    { "commit", AT(struct head, commit), SEQ, .required = true },
    { "seq", AT(struct head, seq), SEQ, .required = true },
    { "term", AT(struct head, term), SEQ, .required = true },
    { "writer", AT(struct head, writer), .type = &token_type, .required = true },
    { "format", AT(struct head, format), FORMAT },
};

static const struct codec_schema head_schema = { SCHEMA(struct head, head_fields),
                                                 .destroy = g_free };

GBytes *head_encode(const struct head *head)
{
    return codec_encode(&head_schema, head);
}

bool head_decode(GBytes *bytes, struct head *head, GError **error)
{
    g_autofree struct head *decoded = codec_decode(&head_schema, bytes, error);
    if (decoded)
        *head = *decoded;
    return decoded != NULL;
}

static json_t *write_pairs(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    const GPtrArray *pairs = *(GPtrArray *const *)member;
    json_t *object = json_object();
    for (guint i = 0; i + 1 < pairs->len; i += 2) {
        g_autofree char *value =
            pairs->pdata[i + 1] ? g_utf8_make_valid(pairs->pdata[i + 1], -1) : NULL;
        json_object_set_new(object, pairs->pdata[i], value ? json_string(value) : json_null());
    }
    return object;
}

/* An event's kind and keys are printed without quotes, so they must be plain words. */
static bool is_keyword(const char *text)
{
    return text_is_word(text, "-", LIMIT_NAME);
}

static bool read_pairs(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                       void *member, GError **error)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)json, key, value)
    {
        if (!is_keyword(key) || (!json_is_string(value) && !json_is_null(value)))
            return fail(error, FAULT_INVALID, "one is not a word with a text");
        g_ptr_array_add(*(GPtrArray **)member, g_strdup(key));
        g_ptr_array_add(*(GPtrArray **)member, g_strdup(json_string_value(value)));
    }
    return true;
}

static const struct codec_type pairs_type = { .write = write_pairs, .read = read_pairs };

static void *create_event(void)
{
    return event_new(0, 0, NULL, NULL, NULL);
}

static const struct codec_field event_fields[] = {
    { "seq", AT(struct event, seq), SEQ, .required = true },
    { "time", AT(struct event, time), TIME },
    { "event", AT(struct event, kind), WORD(is_keyword), .required = true },
    { "topology", AT(struct event, topology), WORD(is_keyword) },
    { "id", AT(struct event, topology_id), TOPOLOGY_ID },
    { "fields", AT(struct event, fields), .type = &pairs_type },
};

static const struct codec_schema event_schema = {
    SCHEMA(struct event, event_fields),
    .create = create_event,
    .destroy = (GDestroyNotify)event_free,
};

GBytes *event_encode(const struct event *event)
{
    return codec_encode(&event_schema, event);
}

struct event *event_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&event_schema, bytes, error);
}

static json_t *write_fault(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    return json_string(fault_name(*(const enum fault *)member));
}

static bool read_fault(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                       void *member, GError **error)
{
    if (!json_is_string(json))
        return fail(error, FAULT_INVALID, "not the name of an errno");
    *(enum fault *)member = fault_from_name(json_string_value(json));
    return true;
}

static const struct codec_type fault_type = { .write = write_fault, .read = read_fault };

static const struct codec_field answer_fields[] = {
    { "request", AT(struct answer, request), LABEL, .required = true },
    { "result", AT(struct answer, fault), .type = &fault_type, .required = true },
    { "message", AT(struct answer, message), TEXT_OR_EMPTY(4 * KIB) },
    { "warning", AT(struct answer, warning), SENTENCE },
    { "details", AT(struct answer, details), TEXT(LIMIT_DETAILS_BYTES) },
    { "followers", AT(struct answer, followers), INT(0, INT_MAX) },
};

static const struct codec_schema answer_schema = { SCHEMA(struct answer, answer_fields) };

static void answer_free(struct answer *answer)
{
    g_free(answer->request);
    g_free(answer->message);
    g_free(answer->warning);
    g_free(answer->details);
    g_free(answer);
}

GPtrArray *answers_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)answer_free);
}

static void stored_record_free(struct stored_record *record)
{
    g_free(record->path);
    g_bytes_unref(record->data);
    g_free(record);
}

struct journal_entry *journal_entry_new(void)
{
    struct journal_entry *entry = g_new0(struct journal_entry, 1);
    entry->events = events_new();
    entry->answers = answers_new();
    entry->records = g_ptr_array_new_with_free_func((GDestroyNotify)stored_record_free);
    return entry;
}

void journal_entry_free(struct journal_entry *entry)
{
    if (!entry)
        return;
    g_ptr_array_unref(entry->events);
    g_ptr_array_unref(entry->answers);
    g_ptr_array_unref(entry->records);
    g_free(entry);
}

void journal_entry_add_answer(struct journal_entry *entry, const struct answer *answer)
{
    struct answer copy = { g_strdup(answer->request), answer->fault,
                           g_strdup(answer->message), g_strdup(answer->warning),
                           g_strdup(answer->details), answer->followers };
    g_ptr_array_add(entry->answers, g_memdup2(&copy, sizeof copy));
}

void journal_entry_add_record(struct journal_entry *entry, const char *path, GBytes *data)
{
    struct stored_record *record = g_new(struct stored_record, 1);
    *record = (struct stored_record){ g_strdup(path), data ? g_bytes_ref(data) : NULL };
    g_ptr_array_add(entry->records, record);
}

static void *create_entry(void)
{
    return journal_entry_new();
}

/*
 * In format 2 every entry says "reload", and "partial" takes over that key's meaning. So a mount of
 * release 1 that sees any entry reads the root again, and stops at its format.
 */
static json_t *write_reload(G_GNUC_UNUSED const struct codec_field *field, const void *record)
{
    const struct journal_entry *entry = record;
    return entry->reload || entry->head.format > FORMAT_1 ? json_true() : NULL;
}

static json_t *write_partial(G_GNUC_UNUSED const struct codec_field *field, const void *record)
{
    const struct journal_entry *entry = record;
    return entry->reload && entry->head.format > FORMAT_1 ? json_true() : NULL;
}

static bool read_reload(const struct codec_field *field, const json_t *json, void *record,
                        GError **error)
{
    struct journal_entry *entry = record;
    return entry->head.format > FORMAT_1 || codec_bool.read(field, json, &entry->reload, error);
}

static bool read_partial(const struct codec_field *field, const json_t *json, void *record,
                         GError **error)
{
    struct journal_entry *entry = record;
    return entry->head.format == FORMAT_1 || codec_bool.read(field, json, &entry->reload, error);
}

static const struct codec_type reload_type = { .write = write_reload, .read = read_reload };
static const struct codec_type partial_type = { .write = write_partial, .read = read_partial };

static const struct codec_field entry_fields[] = {
    { "head", AT(struct journal_entry, head), STRUCT(head_schema), .required = true },
    { "previous", AT(struct journal_entry, previous), .type = &token_type, .required = true },
    { "reload", .offset = 0, .type = &reload_type },
    { "partial", .offset = 0, .type = &partial_type },
    { "events", AT(struct journal_entry, events), POINTERS(event_schema, INT_MAX) },
    { "answers", AT(struct journal_entry, answers), POINTERS(answer_schema, INT_MAX) },
};

static const struct codec_schema entry_schema = {
    SCHEMA(struct journal_entry, entry_fields),
    .create = create_entry,
    .destroy = (GDestroyNotify)journal_entry_free,
};

static void append_bytes(GString *out, char separator, GBytes *bytes)
{
    if (separator)
        g_string_append_c(out, separator);
    g_string_append_len(out, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

static GString *encode_first_line(const struct codec_schema *schema, const void *record)
{
    g_autoptr(GBytes) json = codec_encode(schema, record);
    GString *out = g_string_new(NULL);
    append_bytes(out, '\0', json);
    return out;
}

/* Splits `*rest` at its first separator, and returns the front. Without one, `*rest` is NULL. */
static GBytes *cut(GBytes **rest, char separator)
{
    size_t size = 0;
    const char *data = g_bytes_get_data(*rest, &size);
    const char *found = size > 0 ? memchr(data, separator, size) : NULL;
    if (!found)
        return g_steal_pointer(rest);
    g_autoptr(GBytes) whole = *rest;
    size_t length = (size_t)(found - data);
    *rest = g_bytes_new_from_bytes(whole, length + 1, size - length - 1);
    return g_bytes_new_from_bytes(whole, 0, length);
}

GBytes *journal_entry_encode(const struct journal_entry *entry)
{
    GString *out = encode_first_line(&entry_schema, entry);
    EACH (const struct stored_record, record, entry->records) {
        g_string_append_c(out, '\n');
        g_string_append(out, record->path);
        if (record->data)
            append_bytes(out, ' ', record->data);
    }
    return g_string_free_to_bytes(out);
}

struct journal_entry *journal_entry_decode(GBytes *bytes, GError **error)
{
    g_autoptr(GBytes) rest = g_bytes_ref(bytes);
    g_autoptr(GBytes) first = cut(&rest, '\n');
    struct journal_entry *entry = codec_decode(&entry_schema, first, error);
    while (entry && rest) {
        g_autoptr(GBytes) line = cut(&rest, '\n');
        g_autoptr(GBytes) name = cut(&line, ' ');
        g_autofree char *path = g_strndup(g_bytes_get_data(name, NULL), g_bytes_get_size(name));
        if (path && path[0])
            journal_entry_add_record(entry, path, line);
    }
    return entry;
}

void leader_node_free(struct leader_node *leader)
{
    g_free(leader->host);
    g_free(leader->mount_identity);
    g_free(leader);
}

static const struct codec_field leader_fields[] = {
    { "host", AT(struct leader_node, host), LABEL, .required = true },
    { "seat", AT(struct leader_node, mount_identity), SENTENCE },
    { "keys", AT(struct leader_node, keys), SUPPORTED_KEYS },
    { "verbs", AT(struct leader_node, verbs), SUPPORTED_VERBS },
    { "dry-run", AT(struct leader_node, dry_run), BOOL },
};

static const struct codec_schema leader_schema = { SCHEMA(struct leader_node, leader_fields),
                                                   .destroy = (GDestroyNotify)leader_node_free };

GBytes *leader_node_encode(const struct leader_node *leader)
{
    return codec_encode(&leader_schema, leader);
}

struct leader_node *leader_node_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&leader_schema, bytes, error);
}

static const char *const control_names[CONTROL_COUNT] = {
    [CONTROL_ROOT] = "root",
    [CONTROL_TOPOLOGY] = "topology",
    [CONTROL_SUPERVISOR] = "supervisor",
};

/* Each is a request of its own, in base64. */
static json_t *write_followers(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    const GPtrArray *followers = *(GPtrArray *const *)member;
    if (!followers)
        return NULL;
    json_t *list = json_array();
    EACH (const struct command, follower, followers) {
        g_autoptr(GBytes) bytes = request_encode(follower);
        g_autofree char *text =
            g_base64_encode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
        json_array_append_new(list, json_string(text));
    }
    return list;
}

/* The list ends at one that cannot be read. The sender then sends that by itself, and is told why.
 */
static bool read_followers(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                           void *member, G_GNUC_UNUSED GError **error)
{
    struct command reader = { 0 };
    for (size_t i = 0; json_is_string(json_array_get(json, i)); i++) {
        gsize size = 0;
        guchar *data = g_base64_decode(json_string_value(json_array_get(json, i)), &size);
        g_autoptr(GBytes) bytes = g_bytes_new_take(data, size);
        struct command *follower = request_decode(bytes, NULL);
        if (!follower)
            break;
        command_add_follower(&reader, follower);
    }
    *(GPtrArray **)member = reader.followers;
    return true;
}

static const struct codec_type followers_type = { .write = write_followers,
                                                  .read = read_followers };

static const struct codec_field request_fields[] = {
    { "format", AT(struct command, sender_format), FORMAT },
    { "line", AT(struct command, line), TEXT(3 * LIMIT_COMMAND_BYTES), .required = true },
    { "control", AT(struct command, control), ENUM(control_names, CONTROL_COUNT) },
    { "name", AT(struct command, name), SENTENCE, .required = true },
    { "id", AT(struct command, id), LABEL },
    { "user", AT(struct command, user), LABEL },
    { "host", AT(struct command, host), LABEL },
    { "spec", AT(struct command, spec), TEXT(LIMIT_SPEC_BYTES) },
    { "followers", AT(struct command, followers), .type = &followers_type },
};

static void *create_command(void)
{
    struct command *command = g_new0(struct command, 1);
    command->executors = g_ptr_array_new();
    return command;
}

static const struct codec_schema request_schema = {
    SCHEMA(struct command, request_fields),
    .create = create_command,
    .destroy = (GDestroyNotify)command_free,
};

GBytes *request_encode(const struct command *command)
{
    GString *out = encode_first_line(&request_schema, command);
    if (command->files)
        append_bytes(out, '\n', command->files);
    return g_string_free_to_bytes(out);
}

struct command *request_decode(GBytes *bytes, GError **error)
{
    g_autoptr(GBytes) files = g_bytes_ref(bytes);
    g_autoptr(GBytes) first = cut(&files, '\n');
    SCOPED(command) *sent = codec_decode(&request_schema, first, error);
    if (!sent)
        return NULL;
    SCOPED(command) *command =
        command_parse(sent->line, strlen(sent->line), sent->control,
                      sent->control == CONTROL_ROOT ? NULL : sent->name, NATIVE_VERBS, error);
    if (!command)
        return NULL;
    if (verb_takes_files(command->verb) && (!sent->spec || !files)) {
        fail(error, FAULT_INVALID, "the request came without its topology file");
        return NULL;
    }
    command->sender_format = sent->sender_format;
    command->followers = g_steal_pointer(&sent->followers);
    command->id = g_steal_pointer(&sent->id);
    command->user = g_steal_pointer(&sent->user);
    command->host = g_steal_pointer(&sent->host);
    if (verb_takes_files(command->verb) && !command_attach_files(command, sent->spec, files, error))
        return NULL;
    return g_steal_pointer(&command);
}

char *request_name(const char *unique, GBytes *request)
{
    size_t size = 0;
    const guchar *bytes = g_bytes_get_data(request, &size);
    if (strlen(unique) + strlen(".") + (size + 2) / 3 * 4 > LONGEST_REQUEST_NAME)
        return g_strdup(unique);
    g_autofree char *base64 = g_base64_encode(bytes, size);
    return g_strconcat(unique, ".", g_strdelimit(base64, "/", '_'), NULL);
}

GBytes *request_from_name(const char *name)
{
    const char *dot = strchr(name, '.');
    if (!dot)
        return NULL;
    g_autofree char *base64 = g_strdelimit(g_strdup(dot + 1), "_", '/');
    gsize size = 0;
    guchar *bytes = g_base64_decode(base64, &size);
    return g_bytes_new_take(bytes, size);
}
