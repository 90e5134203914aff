/* Paths, and the stored form of the root. */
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

struct root_record {
    char *cluster;
    int format;
};

static void root_record_free(void *item)
{
    struct root_record *root = item;
    g_free(root->cluster);
    g_free(root);
}

static const struct codec_field root_fields[] = {
    { "format", AT(struct root_record, format), INT(FORMAT_1, FORMAT_NEWEST), .required = true },
    { "cluster", AT(struct root_record, cluster), LABEL, .required = true },
};

static const struct codec_schema root_schema = { SCHEMA(struct root_record, root_fields),
                                                 .destroy = root_record_free };

GBytes *root_encode(const char *cluster, int format)
{
    return codec_encode(&root_schema, &(struct root_record){ (char *)cluster, format });
}

char *root_decode(GBytes *bytes, int *format, GError **error)
{
    /* We check this key first, since it is the only one that a newer format is sure to have. */
    json_auto_t *json = codec_load(bytes, NULL);
    if (!layout_check_format(json_integer_value(json_object_get(json, "format")), error))
        return NULL;
    g_autofree struct root_record *root = codec_decode(&root_schema, bytes, error);
    if (root && format)
        *format = root->format;
    return root ? root->cluster : NULL;
}
