#include "topofs/store/objects.h"

#include "schemas.h"

void object_record_free(struct object_record *record)
{
    if (!record)
        return;
    g_free(record->files);
    g_free(record);
}

static const struct codec_field object_fields[] = {
    { "files", AT(struct object_record, files), LABEL },
    { "discarded", AT(struct object_record, discarded), BOOL },
};

static const struct codec_schema object_schema = {
    SCHEMA(struct object_record, object_fields),
    .destroy = (GDestroyNotify)object_record_free,
};

GBytes *object_record_encode(const struct object_record *record)
{
    return codec_encode(&object_schema, record);
}

struct object_record *object_record_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&object_schema, bytes, error);
}
