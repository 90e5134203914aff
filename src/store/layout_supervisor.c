/* The stored forms of a supervisor, its orders and its report. */
#include "topofs/store/layout.h"

#include "patch.h"
#include "schemas.h"

enum {
    REPORT_BYTES = 768 * KIB
};

/* Slots are stored as they are written in the setting: "7700-7715". */
static json_t *write_slots(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    g_autofree char *text = slots_format(*(GArray *const *)member);
    return text[0] ? json_string(text) : NULL;
}

static bool read_slots(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                       void *member, GError **error)
{
    if (!json)
        return true;
    g_autoptr(GArray) slots =
        json_is_string(json) ? slots_parse(json_string_value(json), NULL) : NULL;
    if (!slots)
        return fail(error, FAULT_INVALID, "not up to %d ports such as \"7700-7715\"", LIMIT_SLOTS);
    g_array_append_vals(*(GArray **)member, slots->data, slots->len);
    return true;
}

static const struct codec_type slots_type = { .write = write_slots, .read = read_slots };

static int64_t rank_avoidance(const void *record)
{
    return ((const struct avoidance *)record)->port;
}

static const struct codec_field avoidance_fields[] = {
    { "port", AT(struct avoidance, port), PORT, .required = true },
    { "seq", AT(struct avoidance, seq), SEQ, .required = true },
};

static const struct codec_schema avoidance_schema = { SCHEMA(struct avoidance, avoidance_fields),
                                                      .rank = rank_avoidance };

static bool is_topology_name(const char *name)
{
    return topology_name_check(name, NULL);
}

static const char *const data_state_names[DATA_STATE_COUNT] = {
    [DATA_BOUND] = "bound",
    [DATA_PLANNED] = "planned",
    [DATA_ABANDONED] = "abandoned",
    [DATA_DISCARDED] = "discarded",
};

static const struct codec_field folder_fields[] = {
    { "topology", AT(struct data_folder, topology), WORD(is_topology_name), .required = true },
    { "worker", AT(struct data_folder, worker), WORKER, .required = true },
    { "id", AT(struct data_folder, id), WORD(data_id_is_valid), .required = true },
    { "state", AT(struct data_folder, state), ENUM(data_state_names, DATA_STATE_COUNT) },
    { "seq", AT(struct data_folder, seq), SEQ },
};

static const struct codec_schema folder_schema = { SCHEMA(struct data_folder, folder_fields) };

#define FOLDERS POINTERS(folder_schema, LIMIT_PORT)
#define LABELS TEXT(8 * KIB)

static void *create_supervisor(void)
{
    return supervisor_new(NULL);
}

static const struct codec_field supervisor_fields[] = {
    { "id", AT(struct supervisor, id), SUPERVISOR_ID, .required = true },
    { "host", AT(struct supervisor, host), HOST, .required = true },
    { "slots", AT(struct supervisor, slots), .type = &slots_type },
    { "format", AT(struct supervisor, format), FORMAT },
    { "labels", AT(struct supervisor, labels), LABELS },
    { "memory", AT(struct supervisor, capacity.memory), MEMORY },
    { "cpu", AT(struct supervisor, capacity.cpu), CPU },
    { "folders", AT(struct supervisor, folders), FOLDERS },
    { "lost", AT(struct supervisor, lost), BOOL },
    { "forgotten", AT(struct supervisor, forgotten), BOOL },
    { "drain", AT(struct supervisor, drain), ENUM(supervisor_status_names, SUPERVISOR_LOST) },
    { "drain-wait", AT(struct supervisor, drain_wait), INT64(0, LIMIT_WAIT), .absent = UNKNOWN },
    { "drain-forced", AT(struct supervisor, drain_forced), BOOL },
    { "resume-seq", AT(struct supervisor, resume_seq), SEQ },
    { "avoided", AT(struct supervisor, avoided), VALUES(avoidance_schema, LIMIT_PORT) },
};

static const struct codec_schema supervisor_schema = {
    SCHEMA(struct supervisor, supervisor_fields),
    .create = create_supervisor,
    .destroy = (GDestroyNotify)supervisor_free,
};

GBytes *supervisor_encode(const struct supervisor *supervisor)
{
    return codec_encode(&supervisor_schema, supervisor);
}

struct supervisor *supervisor_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&supervisor_schema, bytes, error);
}

static int64_t rank_order(const void *record)
{
    return ((const struct order *)record)->port;
}

static const struct codec_field order_fields[] = {
    { "port", AT(struct order, port), PORT, .required = true },
    { "topology", AT(struct order, topology_id), TOPOLOGY_ID, .required = true },
    { "worker", AT(struct order, worker), WORKER, .required = true },
    { "generation", AT(struct order, generation), SEQ, .required = true },
    { "version", AT(struct order, version), VERSION, .absent = 1 },
    { "source", AT(struct order, source), VERSION, .absent = 1 },
    { "status", AT(struct order, status), ENUM(status_names, STATUS_COUNT) },
    { "held", AT(struct order, deferred), BOOL },
    { "assignment-seq", AT(struct order, assignment_seq), SEQ },
    { "ports", AT(struct order, ports), NAMED_PORTS },
    { "memory", AT(struct order, reserved.memory), MEMORY },
    { "cpu", AT(struct order, reserved.cpu), CPU },
    { "lease", AT(struct order, lease), LEASE },
    { "data", AT(struct order, data_id), WORD(data_id_is_valid) },
    { "try", AT(struct order, try_number), TRIES },
    { "instance", AT(struct order, instance), LABEL },
};

static const struct codec_schema order_schema = { SCHEMA(struct order, order_fields),
                                                  .rank = rank_order };

static const struct codec_field wanted_version_fields[] = {
    { "topology", AT(struct wanted_version, topology_id), TOPOLOGY_ID, .required = true },
    { "version", AT(struct wanted_version, version), VERSION, .required = true },
    { "source", AT(struct wanted_version, source), VERSION, .required = true },
    { "copies", AT(struct wanted_version, copies), INT(0, LIMIT_WORKERS) },
};

static const struct codec_schema wanted_version_schema = { SCHEMA(struct wanted_version,
                                                                  wanted_version_fields) };

static const struct codec_field pending_signal_fields[] = {
    { "seq", AT(struct pending_signal, seq), SEQ, .required = true },
    { "signal", AT(struct pending_signal, number), SIGNAL, .required = true },
    { "supervisor", AT(struct pending_signal, supervisor), SUPERVISOR_ID },
    { "port", AT(struct pending_signal, port), PORT, .required = true },
    { "pid", AT(struct pending_signal, pid), INT(1, INT_MAX), .required = true },
    { "started", AT(struct pending_signal, started), TIME },
};

const struct codec_schema pending_signal_schema = { SCHEMA(struct pending_signal,
                                                           pending_signal_fields) };

static void *create_orders(void)
{
    return orders_new();
}

static const struct codec_field orders_fields[] = {
    { "cluster", AT(struct orders, cluster), LABEL, .required = true },
    { "seq", AT(struct orders, seq), SEQ, .required = true },
    { "term", AT(struct orders, term), SEQ, .required = true },
    { "writer", AT(struct orders, writer), LABEL, .required = true },
    { "term-seq", AT(struct orders, term_seq), SEQ },
    { "resume-seq", AT(struct orders, resume_seq), SEQ },
    { "workers", AT(struct orders, workers), POINTERS(order_schema, LIMIT_PORT) },
    { "versions", AT(struct orders, versions), POINTERS(wanted_version_schema, LIMIT_PORT) },
    { "signals", AT(struct orders, signals), POINTERS(pending_signal_schema, LIMIT_PORT) },
    { "folders", AT(struct orders, folders), FOLDERS },
    { "only-host", AT(struct orders, is_only_host), BOOL },
    { "chains", AT(struct orders, allows_chains), BOOL },
};

static const struct codec_schema orders_schema = {
    SCHEMA(struct orders, orders_fields),
    .create = create_orders,
    .destroy = (GDestroyNotify)orders_free,
};

GBytes *orders_encode(const struct orders *orders)
{
    return codec_encode(&orders_schema, orders);
}

struct orders *orders_decode(GBytes *bytes, GError **error)
{
    return patch_decode_whole(&orders_schema, bytes, error);
}

GBytes *orders_diff(const struct orders *before, const struct orders *after)
{
    return patch_make(&orders_schema, before, after);
}

uint64_t order_digest(const struct order *order)
{
    return codec_digest(&order_schema, order);
}

bool orders_patch(struct orders *orders, GBytes *patch, GError **error)
{
    return patch_apply(&orders_schema, orders, patch, error);
}

static void *create_report(void)
{
    return report_new();
}

static const struct codec_field fetch_result_fields[] = {
    { "topology", AT(struct fetch_result, topology_id), TOPOLOGY_ID, .required = true },
    { "version", AT(struct fetch_result, version), VERSION, .required = true },
    { "failure", AT(struct fetch_result, failure), SENTENCE },
};

static const struct codec_schema fetch_result_schema = { SCHEMA(struct fetch_result,
                                                                fetch_result_fields) };

static const struct codec_field report_fields[] = {
    /* report_is_repeat needs these two to come first. */
    { "clock", AT(struct report, clock), TIME, .required = true },
    { "orders-seq", AT(struct report, orders_seq), SEQ },
    { "instance", AT(struct report, instance), LABEL, .required = true },
    { "release", AT(struct report, release), LABEL },
    { "format", AT(struct report, format), FORMAT },
    { "keys", AT(struct report, keys), SUPPORTED_KEYS },
    { "host", AT(struct report, host), HOST, .required = true },
    { "slots", AT(struct report, slots), .type = &slots_type },
    { "blocked", AT(struct report, blocked), .type = &slots_type },
    { "hold", AT(struct report, hold), ENUM(hold_names, HOLD_COUNT), .other = "unknown" },
    { "warning", AT(struct report, warning), SENTENCE },
    { "workers", AT(struct report, workers), POINTERS(worker_report_schema, LIMIT_PORT) },
    { "fetches", AT(struct report, fetches), POINTERS(fetch_result_schema, LIMIT_PORT) },
    { "labels", AT(struct report, labels), LABELS },
    { "memory", AT(struct report, capacity.memory), MEMORY },
    { "cpu", AT(struct report, capacity.cpu), CPU },
    { "limits", AT(struct report, has_limits), BOOL },
    { "data-dir", AT(struct report, data_dir), SENTENCE },
    { "folders", AT(struct report, folders), FOLDERS },
    { "tls", AT(struct report, has_tls), BOOL },
    { "cert-expires", AT(struct report, cert_expires), TIME },
};

static const struct codec_schema report_schema = {
    SCHEMA(struct report, report_fields),
    .create = create_report,
    .destroy = (GDestroyNotify)report_free,
};

/* For a text whose presence has a meaning. */
static void shorten_text(json_t *object, const char *key)
{
    if (json_object_get(object, key))
        json_object_set_new(object, key, json_string("see its supervisor"));
}

static void drop_texts(json_t *report)
{
    json_t *workers = json_object_get(report, "workers");
    for (size_t i = 0; i < json_array_size(workers); i++) {
        json_t *worker = json_array_get(workers, i);
        json_object_del(worker, "message");
        shorten_text(worker, "trouble");
        json_t *exits = json_object_get(worker, "exits");
        for (size_t j = 0; j < json_array_size(exits); j++)
            json_object_del(json_array_get(exits, j), "output");
    }
    json_t *fetches = json_object_get(report, "fetches");
    for (size_t i = 0; i < json_array_size(fetches); i++)
        shorten_text(json_array_get(fetches, i), "failure");
}

GBytes *report_encode(const struct report *report)
{
    json_auto_t *json = codec_to_json(&report_schema, report);
    GBytes *whole = codec_dump(json_incref(json));
    if (g_bytes_get_size(whole) <= REPORT_BYTES)
        return whole;
    g_bytes_unref(whole);
    drop_texts(json);
    return codec_dump(json_incref(json));
}

struct report *report_decode(GBytes *bytes, GError **error)
{
    return patch_decode_whole(&report_schema, bytes, error);
}

GBytes *report_diff(const struct report *before, const struct report *after)
{
    struct report news = *after;
    news.clock = before->clock;
    news.orders_seq = before->orders_seq;
    return patch_make(&report_schema, before, &news);
}

bool report_patch(struct report *report, GBytes *patch, GError **error)
{
    return patch_apply(&report_schema, report, patch, error);
}

/* Reads `opening` and a number from the start of `*rest`, and removes them from it. */
static bool take_number(GBytes **rest, const char *opening, int64_t *number)
{
    size_t length = 0;
    const char *text = g_bytes_get_data(*rest, &length);
    size_t start = strlen(opening);
    if (length <= start || memcmp(text, opening, start) != 0 || !g_ascii_isdigit(text[start]))
        return false;
    size_t end = start;
    for (*number = 0; end < length && g_ascii_isdigit(text[end]); end++) {
        if (*number >= CODEC_LARGEST / 10)
            return false;
        *number = 10 * *number + g_ascii_digit_value(text[end]);
    }
    g_autoptr(GBytes) whole = *rest;
    *rest = g_bytes_new_from_bytes(whole, end, length - end);
    return true;
}

/* Returns what follows the clock and orders-seq, or NULL if the clock does not come first. */
static GBytes *report_body(GBytes *report, struct beat *beat)
{
    g_autoptr(GBytes) rest = g_bytes_ref(report);
    if (!take_number(&rest, "{\"clock\":", &beat->clock))
        return NULL;
    if (!take_number(&rest, ",\"orders-seq\":", &beat->orders_seq))
        beat->orders_seq = 0;
    return g_steal_pointer(&rest);
}

bool report_is_repeat(GBytes *earlier, GBytes *later, struct beat *beat)
{
    g_autoptr(GBytes) old_body = report_body(earlier, beat);
    g_autoptr(GBytes) new_body = report_body(later, beat);
    return old_body && new_body && g_bytes_equal(old_body, new_body);
}

static const struct codec_field renewal_fields[] = {
    { "clock", AT(struct beat, clock), TIME, .required = true },
};

static const struct codec_schema renewal_schema = { SCHEMA(struct beat, renewal_fields),
                                                    .destroy = g_free };

GBytes *renewal_encode(msec clock)
{
    return codec_encode(&renewal_schema, &(struct beat){ .clock = clock });
}

msec renewal_decode(GBytes *bytes)
{
    g_autofree struct beat *beat = codec_decode(&renewal_schema, bytes, NULL);
    return beat ? beat->clock : UNKNOWN;
}
