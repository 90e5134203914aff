#include "patch.h"

#include "topofs/store/compressed.h"

static bool is_ranked_list(const struct codec_field *field)
{
    return field->type == &codec_pointers && field->schema->rank;
}

static GPtrArray *list_in(const struct codec_field *field, const void *record)
{
    return *(GPtrArray *const *)((const char *)record + field->offset);
}

static int64_t rank_at(const struct codec_field *field, const GPtrArray *list, guint index)
{
    return index < list->len ? field->schema->rank(list->pdata[index]) : INT64_MAX;
}

static void append_to(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        json_object_set_new_nocheck(object, key, json_array());
    json_array_append_new(json_object_get(object, key), item);
}

/* Both return NULL if nothing differs. */
static json_t *compare_lists(const struct codec_field *field, const void *before, const void *after)
{
    const GPtrArray *old = list_in(field, before);
    const GPtrArray *new = list_in(field, after);
    json_auto_t *edits = json_object();
    for (guint i = 0, j = 0; i < old->len || j < new->len;) {
        int64_t was = rank_at(field, old, i);
        int64_t is = rank_at(field, new, j);
        if (was < is)
            append_to(edits, "drop", json_integer(was));
        else if (is < was || !codec_equal(field->schema, old->pdata[i], new->pdata[j]))
            append_to(edits, "set", codec_to_json(field->schema, new->pdata[j]));
        i += was <= is;
        j += is <= was;
    }
    return json_object_size(edits) > 0 ? json_incref(edits) : NULL;
}

static json_t *compare_values(const struct codec_field *field, const void *before,
                              const void *after)
{
    if (codec_field_equal(field, before, after))
        return NULL;
    json_t *value = field->type->write(field, (const char *)after + field->offset);
    return value ? value : json_null();
}

GBytes *patch_make(const struct codec_schema *schema, const void *before, const void *after)
{
    json_auto_t *patch = json_object();
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct codec_field *field = &schema->fields[i];
        json_t *value = is_ranked_list(field) ? compare_lists(field, before, after)
                                              : compare_values(field, before, after);
        if (value)
            json_object_set_new_nocheck(patch, field->key, value);
    }
    return json_object_size(patch) > 0 ? codec_dump(json_incref(patch)) : NULL;
}

/* Removes the item of that rank, if there is one, and returns the index where it belongs. */
static guint vacate(const struct codec_field *field, GPtrArray *list, int64_t rank)
{
    guint low = 0;
    for (guint high = list->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (rank_at(field, list, middle) < rank)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < list->len && rank_at(field, list, low) == rank)
        g_ptr_array_remove_index(list, low);
    return low;
}

static bool drop_items(const struct codec_field *field, GPtrArray *list, const json_t *ranks,
                       GError **error)
{
    if (ranks && !json_is_array(ranks))
        return fail(error, FAULT_INVALID, "drop: not a list");
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        guint length = list->len;
        if (json_is_integer(rank))
            vacate(field, list, json_integer_value(rank));
        if (list->len == length)
            return fail(error, FAULT_INVALID, "drop: item %zu is not in the list", i);
    }
    return true;
}

static bool edit_list(const struct codec_field *field, void *record, void *scratch,
                      const json_t *edits, GError **error)
{
    if (!json_is_object(edits))
        return fail(error, FAULT_INVALID, "not a JSON object");
    GPtrArray *list = list_in(field, record);
    GPtrArray *set = list_in(field, scratch);
    if (!drop_items(field, list, json_object_get(edits, "drop"), error) ||
        !field->type->read(field, json_object_get(edits, "set"), &set, error))
        return false;
    gsize count = 0;
    g_autofree void **items = g_ptr_array_steal(set, &count);
    for (gsize i = 0; i < count; i++)
        g_ptr_array_insert(list, (int)vacate(field, list, field->schema->rank(items[i])), items[i]);
    return list->len <= field->most || fail(error, FAULT_INVALID, "too many items");
}

/* The old value ends up in `scratch`, so that the schema frees it. */
static void swap_field(const struct codec_field *field, char *record, char *scratch)
{
    g_autofree void *old = g_memdup2(record + field->offset, field->size);
    memcpy(record + field->offset, scratch + field->offset, field->size);
    memcpy(scratch + field->offset, old, field->size);
}

static bool apply_field(const struct codec_field *field, void *record, void *scratch,
                        const json_t *patch, GError **error)
{
    const json_t *value = json_object_get(patch, field->key);
    if (!value)
        return true;
    if (is_ranked_list(field)) {
        bool is_edited = edit_list(field, record, scratch, value, error);
        g_prefix_error(error, "%s: ", field->key);
        return is_edited;
    }
    if (!codec_read_field(field, patch, scratch, error))
        return false;
    swap_field(field, record, scratch);
    return true;
}

bool patch_apply(const struct codec_schema *schema, void *record, GBytes *patch, GError **error)
{
    g_autoptr(GBytes) text = compressed_open(patch, error);
    json_auto_t *json = text ? codec_load(text, error) : NULL;
    if (!json)
        return false;
    void *scratch = codec_create(schema);
    bool is_valid = json_is_object(json) || fail(error, FAULT_INVALID, "not a JSON object");
    for (size_t i = 0; is_valid && i < schema->field_count; i++)
        is_valid = apply_field(&schema->fields[i], record, scratch, json, error);
    schema->destroy(scratch);
    return is_valid && (!schema->check || schema->check(record, error));
}

void *patch_decode_whole(const struct codec_schema *schema, GBytes *stored, GError **error)
{
    g_autoptr(GBytes) text = compressed_open(stored, error);
    return text ? codec_decode(schema, text, error) : NULL;
}
