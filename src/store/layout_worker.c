/* The stored form of one worker's report, which a keeper also sends to its supervisor. */
#include "topofs/store/layout.h"

#include "schemas.h"

#include "topofs/base/text.h"

bool topology_id_is_valid(const char *id)
{
    g_autofree char *name = topology_name_of(id);
    return name != NULL;
}

bool data_id_is_valid(const char *id)
{
    return text_is_word(id, "-", LIMIT_NAME);
}

static int64_t rank_exit(const void *record)
{
    return ((const struct worker_exit *)record)->stamp;
}

static const struct codec_field exit_fields[] = {
    { "stamp", AT(struct worker_exit, stamp), TIME, .required = true },
    { "how", AT(struct worker_exit, how), LABEL, .required = true },
    { "output", AT(struct worker_exit, output), TEXT_OR_EMPTY(4 * KIB) },
};

const struct codec_schema worker_exit_schema = { SCHEMA(struct worker_exit, exit_fields),
                                                 .rank = rank_exit };

static json_t *write_exits(const struct codec_field *field, const void *member)
{
    return codec_pointers.write(field, member);
}

static bool read_exits(const struct codec_field *field, const json_t *json, void *member,
                       GError **error)
{
    if (json)
        worker_exits_make_writable(member);
    return codec_pointers.read(field, json, member, error);
}

static bool equal_exits(const struct codec_field *field, const void *member, const void *other)
{
    return codec_pointers.equal(field, member, other);
}

static const struct codec_type exits_type = { write_exits, read_exits, equal_exits };

static void *create_worker_report(void)
{
    return worker_report_new();
}

static int64_t rank_worker_report(const void *record)
{
    return ((const struct worker_report *)record)->port;
}

static const struct codec_field worker_report_fields[] = {
    { "port", AT(struct worker_report, port), PORT, .required = true },
    { "topology", AT(struct worker_report, topology_id), SHARED_WORD(topology_id_is_valid),
      .required = true },
    { "worker", AT(struct worker_report, worker), WORKER, .required = true },
    { "generation", AT(struct worker_report, generation), SEQ, .required = true },
    { "state", AT(struct worker_report, state), ENUM(worker_state_names, WORKER_LOST),
      .other = "unknown", .required = true },
    { "pid", AT(struct worker_report, pid), INT(0, INT_MAX) },
    { "started", AT(struct worker_report, started), TIME },
    { "restarts", AT(struct worker_report, restarts), INT(0, INT_MAX) },
    { "failures", AT(struct worker_report, failures), INT(0, INT_MAX) },
    { "stable", AT(struct worker_report, stable), BOOL },
    { "unready-early", AT(struct worker_report, unready_early), BOOL },
    { "unlisted", AT(struct worker_report, unlisted), BOOL },
    { "extended-until", AT(struct worker_report, extended_until), TIME },
    { "fetching", AT(struct worker_report, fetching), BOOL },
    { "message", AT(struct worker_report, message), SENTENCE },
    { "trouble", AT(struct worker_report, trouble), SENTENCE },
    { "exits", AT(struct worker_report, exits), .type = &exits_type, .schema = &worker_exit_schema,
      .most = LIMIT_ERRORS },
};

const struct codec_schema worker_report_schema = {
    SCHEMA(struct worker_report, worker_report_fields),
    .create = create_worker_report,
    .destroy = (GDestroyNotify)worker_report_free,
    .rank = rank_worker_report,
};

GBytes *worker_report_encode(const struct worker_report *worker)
{
    return codec_encode(&worker_report_schema, worker);
}

struct worker_report *worker_report_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&worker_report_schema, bytes, error);
}
