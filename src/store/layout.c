/* Paths, and the stored forms of the root and a log fetch. */
#include "topofs/store/layout.h"

#include "schemas.h"

#include <inttypes.h>

char *layout_path(const char *folder, const char *name)
{
    return g_strconcat(folder, "/", name, NULL);
}

char *layout_version_path(const char *folder, const char *topology_id, int source)
{
    return g_strdup_printf("%s/%s.%d", folder, topology_id, source);
}

const char *layout_election_path(int format)
{
    return format == FORMAT_1 ? NODE_LEADER : NODE_ELECTED;
}

bool layout_check_format(int64_t format, GError **error)
{
    return format <= FORMAT_NEWEST || fail(error, FAULT_UNSUPPORTED,
                                           "the cluster is stored in format %" PRId64
                                           ", and this release reads format %d: upgrade topofs",
                                           format, FORMAT_NEWEST);
}

/* Each of the records here has one text, and at most one number. */
struct small_record {
    char *text;
    int number;
};

static void small_record_free(void *item)
{
    struct small_record *record = item;
    g_free(record->text);
    g_free(record);
}

static GBytes *encode_small(const struct codec_schema *schema, const char *text, int number)
{
    return codec_encode(schema, &(struct small_record){ (char *)text, number });
}

static char *decode_small(const struct codec_schema *schema, GBytes *bytes, int *number,
                          GError **error)
{
    g_autofree struct small_record *record = codec_decode(schema, bytes, error);
    if (record && number)
        *number = record->number;
    return record ? record->text : NULL;
}

static const struct codec_field root_fields[] = {
    { "format", AT(struct small_record, number), INT(FORMAT_1, FORMAT_NEWEST), .required = true },
    { "cluster", AT(struct small_record, text), LABEL, .required = true },
};

static const struct codec_schema root_schema = { SCHEMA(struct small_record, root_fields),
                                                 .destroy = small_record_free };

GBytes *root_encode(const char *cluster, int format)
{
    return encode_small(&root_schema, cluster, format);
}

char *root_decode(GBytes *bytes, int *format, GError **error)
{
    /* We check this key first, since it is the only one that a newer format is sure to have. */
    json_auto_t *json = codec_load(bytes, NULL);
    if (!layout_check_format(json_integer_value(json_object_get(json, "format")), error))
        return NULL;
    return decode_small(&root_schema, bytes, format, error);
}

static const struct codec_field fetch_fields[] = {
    { "topology", AT(struct small_record, text), TOPOLOGY_ID, .required = true },
    { "worker", AT(struct small_record, number), WORKER, .required = true },
};

static const struct codec_schema fetch_schema = { SCHEMA(struct small_record, fetch_fields),
                                                  .destroy = small_record_free };

GBytes *fetch_encode(const char *topology_id, int worker)
{
    return encode_small(&fetch_schema, topology_id, worker);
}

char *fetch_decode(GBytes *bytes, int *worker, GError **error)
{
    return decode_small(&fetch_schema, bytes, worker, error);
}
