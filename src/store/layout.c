/* Paths, and the small records that are no struct of records.h. */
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

/* Each of these records is one text, and at most one number. */
struct note {
    char *text;
    int number;
};

static void free_note(void *item)
{
    struct note *note = item;
    g_free(note->text);
    g_free(note);
}

static GBytes *encode_note(const struct schema *schema, const char *text, int number)
{
    return codec_encode(schema, &(struct note){ (char *)text, number });
}

static char *decode_note(const struct schema *schema, GBytes *bytes, int *number, GError **error)
{
    g_autofree struct note *note = codec_decode(schema, bytes, error);
    if (note && number)
        *number = note->number;
    return note ? note->text : NULL;
}

static const struct field root_fields[] = {
    { "format", AT(struct note, number), INT(1, LAYOUT_FORMAT), .required = true },
    { "cluster", AT(struct note, text), LABEL, .required = true },
};

static const struct schema root_schema = { SCHEMA(struct note, root_fields), .destroy = free_note };

GBytes *root_encode(const char *cluster)
{
    return encode_note(&root_schema, cluster, LAYOUT_FORMAT);
}

char *root_decode(GBytes *bytes, GError **error)
{
    /* Nothing but this key is sure to be in a newer format. */
    json_auto_t *json = codec_load(bytes, NULL);
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    if (format > LAYOUT_FORMAT) {
        fail(error, FAULT_UNSUPPORTED,
             "the cluster is stored in format %" JSON_INTEGER_FORMAT
             ", and this release reads format %d: upgrade topofs",
             format, LAYOUT_FORMAT);
        return NULL;
    }
    return decode_note(&root_schema, bytes, NULL, error);
}

/* Only the text is stored, so that the one parser checks it wherever it is read. */
static const struct field spec_fields[] = {
    { "text", AT(struct note, text), TEXT(LIMIT_SPEC_BYTES), .required = true },
};

static const struct schema spec_schema = { SCHEMA(struct note, spec_fields), .destroy = free_note };

GBytes *spec_encode(const struct spec *spec)
{
    return encode_note(&spec_schema, spec->text, 0);
}

struct spec *spec_decode(GBytes *bytes, GError **error)
{
    g_autofree char *text = decode_note(&spec_schema, bytes, NULL, error);
    return text ? spec_parse("text", text, strlen(text), error) : NULL;
}

static const struct field fetch_fields[] = {
    { "topology", AT(struct note, text), TOPOLOGY_ID, .required = true },
    { "worker", AT(struct note, number), WORKER, .required = true },
};

static const struct schema fetch_schema = { SCHEMA(struct note, fetch_fields),
                                            .destroy = free_note };

GBytes *fetch_encode(const char *topology_id, int worker)
{
    return encode_note(&fetch_schema, topology_id, worker);
}

char *fetch_decode(GBytes *bytes, int *worker, GError **error)
{
    return decode_note(&fetch_schema, bytes, worker, error);
}
