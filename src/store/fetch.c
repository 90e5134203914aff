#include "topofs/store/fetch.h"

#include "schemas.h"

enum {
    LEAST_CHARGE = 16 * KIB
};

#define AMOUNT INT64(0, CODEC_LARGEST)

static const struct codec_field request_fields[] = {
    { "topology", AT(struct fetch_request, topology_id), TOPOLOGY_ID, .required = true },
    { "worker", AT(struct fetch_request, worker), WORKER, .required = true },
    { "offset", AT(struct fetch_request, cursor.offset), AMOUNT },
    { "fingerprint", AT(struct fetch_request, cursor.fingerprint), AMOUNT },
    { "size", AT(struct fetch_request, size), AMOUNT },
    { "waits", AT(struct fetch_request, waits), BOOL },
    { "has-left", AT(struct fetch_request, has_left), BOOL },
};

static const struct codec_schema request_schema = { SCHEMA(struct fetch_request, request_fields),
                                                    .destroy = (GDestroyNotify)fetch_request_free };

/* A supervisor that does not know this one cannot read it, and so gives no answer. */
static const struct codec_field usage_request_fields[] = {
    { "usage", AT(struct fetch_request, is_usage), BOOL, .required = true },
};

static const struct codec_schema usage_request_schema = {
    SCHEMA(struct fetch_request, usage_request_fields),
    .destroy = (GDestroyNotify)fetch_request_free,
};

GBytes *fetch_request_encode(const struct fetch_request *request)
{
    return codec_encode(request->is_usage ? &usage_request_schema : &request_schema, request);
}

struct fetch_request *fetch_request_decode(GBytes *bytes, GError **error)
{
    SCOPED(fetch_request) *request = codec_decode(&usage_request_schema, bytes, NULL);
    return request && request->is_usage ? g_steal_pointer(&request)
                                        : codec_decode(&request_schema, bytes, error);
}

static const char *const start_names[] = {
    [LOG_START_CURSOR] = "cursor",
    [LOG_START_BEGINNING] = "beginning",
    [LOG_START_LATER] = "later",
};

static const struct codec_field answer_fields[] = {
    { "start", AT(struct fetch_answer, start), ENUM(start_names, G_N_ELEMENTS(start_names)),
      .required = true },
    { "offset", AT(struct fetch_answer, cursor.offset), AMOUNT },
    { "fingerprint", AT(struct fetch_answer, cursor.fingerprint), AMOUNT },
    { "remaining", AT(struct fetch_answer, remaining), AMOUNT },
};

static const struct codec_schema answer_schema = { SCHEMA(struct fetch_answer, answer_fields),
                                                   .destroy = (GDestroyNotify)fetch_answer_free };

static void append_bytes(GString *out, GBytes *bytes)
{
    g_string_append_len(out, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

GBytes *fetch_answer_encode(const struct fetch_answer *answer, const char *path)
{
    if (answer->start == LOG_START_UNKNOWN)
        return g_bytes_ref(answer->text);
    g_autoptr(GBytes) header = codec_encode(&answer_schema, answer);
    GString *out = g_string_new(path);
    append_bytes(out, header);
    g_string_append_c(out, '\n');
    append_bytes(out, answer->text);
    return g_string_free_to_bytes(out);
}

struct fetch_answer *fetch_answer_decode(GBytes *bytes, const char *path, GError **error)
{
    size_t length = 0;
    const char *data = g_bytes_get_data(bytes, &length);
    size_t skipped = strlen(path);
    if (length < skipped || memcmp(data, path, skipped) != 0) {
        struct fetch_answer bare = { .start = LOG_START_UNKNOWN,
                                     .text = g_bytes_new(data, length) };
        return g_memdup2(&bare, sizeof bare);
    }
    const char *end = memchr(data + skipped, '\n', length - skipped);
    if (!end) {
        fail(error, FAULT_INVALID, "its header has no end");
        return NULL;
    }
    g_autoptr(GBytes) header = g_bytes_new_static(data + skipped, (size_t)(end - data) - skipped);
    struct fetch_answer *answer = codec_decode(&answer_schema, header, error);
    if (answer)
        answer->text = g_bytes_new(end + 1, length - (size_t)(end + 1 - data));
    return answer;
}

static const struct codec_field worker_usage_fields[] = {
    { "port", AT(struct worker_usage, port), PORT, .required = true },
    { "generation", AT(struct worker_usage, generation), SEQ },
    { "cpu", AT(struct worker_usage, cpu), AMOUNT, .absent = UNKNOWN },
    { "cpu-time", AT(struct worker_usage, cpu_time), AMOUNT },
    { "memory", AT(struct worker_usage, memory), AMOUNT },
    { "processes", AT(struct worker_usage, processes), AMOUNT },
};

static const struct codec_schema worker_usage_schema = { SCHEMA(struct worker_usage,
                                                                worker_usage_fields) };

static const struct codec_field usage_fields[] = {
    { "workers", AT(struct fetch_answer, usage), VALUES(worker_usage_schema, LIMIT_PORT) },
};

static void *create_usage_answer(void)
{
    struct fetch_answer *answer = g_new0(struct fetch_answer, 1);
    answer->usage = g_array_new(false, false, sizeof(struct worker_usage));
    return answer;
}

static const struct codec_schema usage_schema = {
    SCHEMA(struct fetch_answer, usage_fields),
    .create = create_usage_answer,
    .destroy = (GDestroyNotify)fetch_answer_free,
};

GBytes *fetch_usage_encode(const GArray *usage)
{
    return codec_encode(&usage_schema, &(struct fetch_answer){ .usage = (GArray *)usage });
}

struct fetch_answer *fetch_usage_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&usage_schema, bytes, error);
}

void fetch_budget_charge(struct fetch_budget *budget, size_t bytes, msec now)
{
    msec cost = (msec)MAX(bytes, LEAST_CHARGE) * SECOND / budget->bytes_per_second;
    budget->ready_at = MAX(budget->ready_at, now - SECOND) + cost;
}
