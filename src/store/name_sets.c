/* Stores a set of keys or of verbs as a list of names, which means the same to every release. */
#include "schemas.h"

#include "topofs/spec/command.h"
#include "topofs/spec/spec.h"

/* Returns the name for a bit, or NULL past the last. */
typedef const char *(*name_fn)(int bit);

static json_t *write_names(const struct codec_field *field, uint64_t set, name_fn name_of)
{
    if (set == (uint64_t)field->absent && !field->required)
        return NULL;
    json_t *list = json_array();
    for (int bit = 0; name_of(bit); bit++) {
        if (set & (uint64_t)1 << bit)
            json_array_append_new(list, json_string(name_of(bit)));
    }
    return list;
}

static uint64_t find_bit(const char *name, name_fn name_of, uint64_t unknown)
{
    for (int bit = 0; name_of(bit); bit++) {
        if (strcmp(name, name_of(bit)) == 0)
            return (uint64_t)1 << bit;
    }
    return unknown;
}

/* A name that only a later release knows adds the bits of `unknown`. */
static bool read_names(const struct codec_field *field, const json_t *json, name_fn name_of,
                       uint64_t unknown, uint64_t *set, GError **error)
{
    if (json && !json_is_array(json))
        return fail(error, FAULT_INVALID, "not a list");
    *set = json ? 0 : (uint64_t)field->absent;
    for (size_t i = 0; i < json_array_size(json); i++) {
        const char *name = json_string_value(json_array_get(json, i));
        if (!name)
            return fail(error, FAULT_INVALID, "one is not a text");
        *set |= find_bit(name, name_of, unknown);
    }
    return true;
}

static json_t *write_keys(const struct codec_field *field, const void *member)
{
    return write_names(field, *(const key_set *)member, spec_key_name);
}

static bool read_keys(const struct codec_field *field, const json_t *json, void *member,
                      GError **error)
{
    return read_names(field, json, spec_key_name, KEY_UNKNOWN, member, error);
}

static bool read_supported_keys(const struct codec_field *field, const json_t *json, void *member,
                                GError **error)
{
    return read_names(field, json, spec_key_name, 0, member, error);
}

const struct codec_type keys_type = { .write = write_keys, .read = read_keys };
const struct codec_type supported_keys_type = { .write = write_keys, .read = read_supported_keys };

static const char *name_of_verb(int bit)
{
    return bit < VERB_COUNT ? verb_name((enum verb)bit) : NULL;
}

static json_t *write_verbs(const struct codec_field *field, const void *member)
{
    return write_names(field, *(const uint64_t *)member, name_of_verb);
}

static bool read_verbs(const struct codec_field *field, const json_t *json, void *member,
                       GError **error)
{
    return read_names(field, json, name_of_verb, 0, member, error);
}

const struct codec_type supported_verbs_type = { .write = write_verbs, .read = read_verbs };
