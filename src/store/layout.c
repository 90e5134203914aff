/* Paths, and the stored forms of the root, a spec and a log fetch. */
#include "topofs/store/layout.h"

#include "schemas.h"

char *layout_path(const char *folder, const char *name)
{
    return g_strconcat(folder, "/", name, NULL);
}

char *layout_version_path(const char *folder, const char *topology_id, int source)
{
    return g_strdup_printf("%s/%s.%d", folder, topology_id, source);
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
    { "format", AT(struct small_record, number), INT(1, LAYOUT_FORMAT), .required = true },
    { "cluster", AT(struct small_record, text), LABEL, .required = true },
};

static const struct codec_schema root_schema = { SCHEMA(struct small_record, root_fields),
                                                 .destroy = small_record_free };

GBytes *root_encode(const char *cluster)
{
    return encode_small(&root_schema, cluster, LAYOUT_FORMAT);
}

char *root_decode(GBytes *bytes, GError **error)
{
    /* We check this key first, since it is the only one that a newer format is sure to have. */
    json_auto_t *json = codec_load(bytes, NULL);
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    if (format > LAYOUT_FORMAT) {
        fail(error, FAULT_UNSUPPORTED,
             "the cluster is stored in format %" JSON_INTEGER_FORMAT
             ", and this release reads format %d: upgrade topofs",
             format, LAYOUT_FORMAT);
        return NULL;
    }
    return decode_small(&root_schema, bytes, NULL, error);
}

/* Only the text is stored, so that every reader checks it with the same parser. */
static const struct codec_field spec_fields[] = {
    { "text", AT(struct small_record, text), TEXT(LIMIT_SPEC_BYTES), .required = true },
};

static const struct codec_schema spec_schema = { SCHEMA(struct small_record, spec_fields),
                                                 .destroy = small_record_free };

GBytes *spec_encode(const struct spec *spec)
{
    return encode_small(&spec_schema, spec->text, 0);
}

struct spec *spec_decode(GBytes *bytes, GError **error)
{
    g_autofree char *text = decode_small(&spec_schema, bytes, NULL, error);
    return text ? spec_parse("text", text, strlen(text), error) : NULL;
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
