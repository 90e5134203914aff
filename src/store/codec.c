#include "codec.h"

#include "topofs/base/shared_text.h"
#include "topofs/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static bool equal_bytes(const struct codec_field *field, const void *member, const void *other)
{
    return memcmp(member, other, field->size) == 0;
}

static json_t *write_bool(const struct codec_field *field, const void *member)
{
    bool value = *(const bool *)member;
    return value || field->required ? json_boolean(value) : NULL;
}

static bool read_bool(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                      void *member, GError **error)
{
    *(bool *)member = json_is_true(json);
    return !json || json_is_boolean(json) || fail(error, FAULT_INVALID, "neither true nor false");
}

const struct codec_type codec_bool = { write_bool, read_bool, equal_bytes };

bool codec_read_integer(const json_t *json, int64_t least, int64_t most, int64_t *value,
                        GError **error)
{
    if (!json_is_integer(json))
        return fail(error, FAULT_INVALID, "not a whole number");
    *value = json_integer_value(json);
    if (*value < least || *value > most)
        return fail(error, FAULT_INVALID, "%" PRId64 " is not from %" PRId64 " to %" PRId64, *value,
                    least, most);
    return true;
}

static json_t *write_int64(const struct codec_field *field, const void *member)
{
    int64_t value = *(const int64_t *)member;
    return value != field->absent || field->required ? json_integer(value) : NULL;
}

static bool read_int64(const struct codec_field *field, const json_t *json, void *member,
                       GError **error)
{
    *(int64_t *)member = field->absent;
    return !json || codec_read_integer(json, field->least, field->most, member, error);
}

const struct codec_type codec_int64 = { write_int64, read_int64, equal_bytes };

static json_t *write_int(const struct codec_field *field, const void *member)
{
    int64_t wide = *(const int *)member;
    return write_int64(field, &wide);
}

static bool read_int(const struct codec_field *field, const json_t *json, void *member,
                     GError **error)
{
    int64_t wide = 0;
    if (!read_int64(field, json, &wide, error))
        return false;
    *(int *)member = (int)wide;
    return true;
}

const struct codec_type codec_int = { write_int, read_int, equal_bytes };

static json_t *write_enum(const struct codec_field *field, const void *member)
{
    int value = *(const int *)member;
    return value != field->absent || field->required ? json_string(field->names[value]) : NULL;
}

static bool read_enum(const struct codec_field *field, const json_t *json, void *member,
                      GError **error)
{
    if (json && !json_is_string(json))
        return fail(error, FAULT_INVALID, "not a text");
    const char *name = json_string_value(json);
    int value = name ? text_find(name, field->names, (size_t)field->most, sizeof *field->names)
                     : (int)field->absent;
    if (value < 0 && field->other)
        value = text_find(field->other, field->names, (size_t)field->most, sizeof *field->names);
    if (value < 0)
        return fail(error, FAULT_INVALID, "\"%.64s\" is not one of its values", name);
    *(int *)member = value;
    return true;
}

const struct codec_type codec_enum = { write_enum, read_enum, equal_bytes };

static json_t *write_text(const struct codec_field *field, const void *member)
{
    const char *text = *(char *const *)member;
    if (!text)
        return NULL;
    size_t length = strlen(text);
    json_t *json = length <= (size_t)field->most ? json_stringn(text, length) : NULL;
    if (json)
        return json;
    /* Jansson refuses bad UTF-8, and one odd user name must not cost the whole record. */
    g_autofree char *valid = text_from_bytes(text, length, (size_t)field->most);
    return json_string(valid);
}

static bool read_text(const struct codec_field *field, const json_t *json, void *member,
                      GError **error)
{
    if (!json)
        return true;
    const char *text = json_string_value(json);
    if (!text)
        return fail(error, FAULT_INVALID, "not a text");
    if (json_string_length(json) > (size_t)field->most)
        return fail(error, FAULT_INVALID, "longer than %" PRId64 " bytes", field->most);
    if (field->is_valid && !field->is_valid(text))
        return fail(error, FAULT_INVALID, "\"%.64s\" is not allowed there", text);
    *(char **)member = g_strdup(text);
    return true;
}

static bool equal_texts(G_GNUC_UNUSED const struct codec_field *field, const void *member,
                        const void *other)
{
    return g_strcmp0(*(char *const *)member, *(char *const *)other) == 0;
}

const struct codec_type codec_text = { write_text, read_text, equal_texts };

static bool read_shared_text(const struct codec_field *field, const json_t *json, void *member,
                             GError **error)
{
    g_autofree char *text = NULL;
    bool is_valid = read_text(field, json, &text, error);
    *(const char **)member = shared_text_of(text);
    return is_valid;
}

const struct codec_type codec_shared_text = { write_text, read_shared_text, equal_texts };

static json_t *write_text_or_empty(const struct codec_field *field, const void *member)
{
    const char *text = *(char *const *)member;
    return text && text[0] ? write_text(field, member) : NULL;
}

static bool read_text_or_empty(const struct codec_field *field, const json_t *json, void *member,
                               GError **error)
{
    if (!json)
        *(char **)member = g_strdup("");
    return read_text(field, json, member, error);
}

const struct codec_type codec_text_or_empty = { write_text_or_empty, read_text_or_empty,
                                                equal_texts };

json_t *codec_to_json(const struct codec_schema *schema, const void *record)
{
    json_t *object = json_object();
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct codec_field *field = &schema->fields[i];
        json_t *value = field->type->write(field, (const char *)record + field->offset);
        if (value)
            json_object_set_new_nocheck(object, field->key, value);
    }
    return object;
}

bool codec_read_field(const struct codec_field *field, const json_t *object, void *record,
                      GError **error)
{
    const json_t *value = json_object_get(object, field->key);
    if (json_is_null(value))
        value = NULL;
    if (!value && field->required)
        return fail(error, FAULT_INVALID, "%s: missing", field->key);
    if (field->type->read(field, value, (char *)record + field->offset, error))
        return true;
    g_prefix_error(error, "%s: ", field->key);
    return false;
}

static bool read_record(const struct codec_schema *schema, const json_t *json, void *record,
                        GError **error)
{
    if (json && !json_is_object(json))
        return fail(error, FAULT_INVALID, "not a JSON object");
    for (size_t i = 0; i < schema->field_count; i++) {
        if (!codec_read_field(&schema->fields[i], json, record, error))
            return false;
    }
    return !schema->check || schema->check(record, error);
}

bool codec_field_equal(const struct codec_field *field, const void *record, const void *other)
{
    const char *ours = (const char *)record + field->offset;
    const char *theirs = (const char *)other + field->offset;
    if (field->type->equal)
        return field->type->equal(field, ours, theirs);
    json_auto_t *one = field->type->write(field, ours);
    json_auto_t *two = field->type->write(field, theirs);
    return one == two || json_equal(one, two);
}

bool codec_equal(const struct codec_schema *schema, const void *record, const void *other)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        if (!codec_field_equal(&schema->fields[i], record, other))
            return false;
    }
    return true;
}

/* FNV-1a */
static uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = (digest ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return digest;
}

uint64_t codec_digest(const struct codec_schema *schema, const void *record)
{
    uint64_t digest = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct codec_field *field = &schema->fields[i];
        const void *member = (const char *)record + field->offset;
        if (field->type->equal == equal_bytes) {
            digest = digest_bytes(digest, member, field->size);
            continue;
        }
        g_assert(field->type->equal == equal_texts);
        const char *text = *(char *const *)member;
        digest =
            text ? digest_bytes(digest, text, strlen(text) + 1) : digest_bytes(digest, "\xff", 1);
    }
    return digest;
}

static json_t *write_struct(const struct codec_field *field, const void *member)
{
    json_auto_t *object = codec_to_json(field->schema, member);
    return json_object_size(object) > 0 || field->required ? json_incref(object) : NULL;
}

static bool read_struct(const struct codec_field *field, const json_t *json, void *member,
                        GError **error)
{
    return read_record(field->schema, json, member, error);
}

const struct codec_type codec_struct = { .write = write_struct, .read = read_struct };

void *codec_create(const struct codec_schema *schema)
{
    return schema->create ? schema->create() : g_malloc0(schema->size);
}

/* The two kinds of list differ only in how an item is added. */
typedef void *(*append_fn)(const struct codec_schema *schema, void *array);

static bool read_list(const struct codec_field *field, const json_t *json, void *array,
                      append_fn append, GError **error)
{
    if (json && !json_is_array(json))
        return fail(error, FAULT_INVALID, "not a list");
    if (json_array_size(json) > (size_t)field->most)
        return fail(error, FAULT_INVALID, "more than %" PRId64 " items", field->most);

    const struct codec_schema *schema = field->schema;
    int64_t previous = INT64_MIN;
    for (size_t i = 0; i < json_array_size(json); i++) {
        void *item = append(schema, array);
        if (!read_record(schema, json_array_get(json, i), item, error)) {
            g_prefix_error(error, "item %zu: ", i);
            return false;
        }
        int64_t rank = schema->rank ? schema->rank(item) : (int64_t)i;
        if (rank <= previous)
            return fail(error, FAULT_INVALID, "item %zu is a repeat or out of order", i);
        previous = rank;
    }
    return true;
}

static json_t *write_pointers(const struct codec_field *field, const void *member)
{
    const GPtrArray *array = *(GPtrArray *const *)member;
    json_t *list = array->len > 0 || field->required ? json_array() : NULL;
    for (guint i = 0; i < array->len; i++)
        json_array_append_new(list, codec_to_json(field->schema, array->pdata[i]));
    return list;
}

static void *append_pointer(const struct codec_schema *schema, void *array)
{
    void *item = codec_create(schema);
    g_ptr_array_add(array, item);
    return item;
}

static bool read_pointers(const struct codec_field *field, const json_t *json, void *member,
                          GError **error)
{
    return read_list(field, json, *(GPtrArray **)member, append_pointer, error);
}

static bool equal_pointers(const struct codec_field *field, const void *member, const void *other)
{
    const GPtrArray *ours = *(GPtrArray *const *)member;
    const GPtrArray *theirs = *(GPtrArray *const *)other;
    bool is_equal = ours->len == theirs->len;
    for (guint i = 0; is_equal && i < ours->len; i++)
        is_equal = codec_equal(field->schema, ours->pdata[i], theirs->pdata[i]);
    return is_equal;
}

const struct codec_type codec_pointers = { write_pointers, read_pointers, equal_pointers };

static json_t *write_values(const struct codec_field *field, const void *member)
{
    const GArray *array = *(GArray *const *)member;
    json_t *list = array->len > 0 || field->required ? json_array() : NULL;
    for (guint i = 0; i < array->len; i++)
        json_array_append_new(list,
                              codec_to_json(field->schema, array->data + i * field->schema->size));
    return list;
}

static void *append_value(const struct codec_schema *schema, void *array)
{
    GArray *values = array;
    g_array_set_size(values, values->len + 1);
    return memset(values->data + (values->len - 1) * schema->size, 0, schema->size);
}

static bool read_values(const struct codec_field *field, const json_t *json, void *member,
                        GError **error)
{
    return read_list(field, json, *(GArray **)member, append_value, error);
}

const struct codec_type codec_values = { .write = write_values, .read = read_values };

GBytes *codec_dump(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return g_bytes_new_with_free_func(text, strlen(text), free, text);
}

json_t *codec_load(GBytes *bytes, GError **error)
{
    size_t length = 0;
    const char *text = g_bytes_get_data(bytes, &length);
    json_error_t cause;
    json_t *json = json_loadb(length > 0 ? text : "", length, 0, &cause);
    if (!json)
        fail(error, FAULT_INVALID, "not JSON: %s", cause.text);
    return json;
}

GBytes *codec_encode(const struct codec_schema *schema, const void *record)
{
    return codec_dump(codec_to_json(schema, record));
}

void *codec_decode(const struct codec_schema *schema, GBytes *bytes, GError **error)
{
    json_auto_t *json = codec_load(bytes, error);
    if (!json)
        return NULL;
    void *record = codec_create(schema);
    if (read_record(schema, json, record, error))
        return record;
    schema->destroy(record);
    return NULL;
}
