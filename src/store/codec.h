/*
 * Structs as compact JSON. One table for each struct drives both directions, so that a field is
 * written, read and checked by its one row:
 *
 *     { "port", AT(struct order, port), INT(1, LIMIT_PORT), .required = true },
 *
 * A field that is not required is left out while it has its default, which is `absent` for a
 * number, and otherwise false, NULL or empty. Keys that no row names are ignored. Pure.
 */
#pragma once

#include "topofs/base/error.h"

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

struct field;

struct field_type {
    /* NULL leaves the field out. */
    json_t *(*write)(const struct field *field, const void *member);
    /* `json` is NULL if the key is absent. What a failure leaves in `member` can be freed. */
    bool (*read)(const struct field *field, const json_t *json, void *member, GError **error);
};

struct field {
    const char *key;
    size_t offset;
    const struct field_type *type;
    bool required; /* always written, and refused if absent */

    int64_t least;
    int64_t most; /* of a number; also the bytes of a text, and the items of a list */
    int64_t absent;
    const char *const *names;
    const char *other; /* the name that stands for one that is not among them, or NULL */
    bool (*is_valid)(const char *text);
    const struct schema *schema;
};

struct schema {
    const struct field *fields;
    size_t field_count;
    size_t size;
    /* With empty arrays. NULL if zeroes will do. */
    void *(*create)(void);
    /* Needed by codec_decode. The items of a list are freed by its array. */
    GDestroyNotify destroy;
    /* What single fields cannot say, once they are all read. May be NULL. */
    bool (*check)(const void *record, GError **error);
    /* If not NULL, the items of a list must rise strictly by it. */
    int64_t (*rank)(const void *record);
};

extern const struct field_type codec_bool, codec_int, codec_int64, codec_enum, codec_text,
    codec_prose, codec_struct, codec_pointers, codec_values;

#define SCHEMA(type, table) \
    .fields = (table), .field_count = G_N_ELEMENTS(table), .size = sizeof(type)
#define AT(type, member) .offset = offsetof(type, member)

#define BOOL .type = &codec_bool
#define INT(from, to) .type = &codec_int, .least = (from), .most = (to)
#define INT64(from, to) .type = &codec_int64, .least = (from), .most = (to)
/* Stored by name. Only the first `count` values are allowed. */
#define ENUM(table, count) .type = &codec_enum, .names = (table), .most = (count)
/* A `char *`, which may be NULL unless it is required. It is made UTF-8 and cut when written. */
#define TEXT(bytes) .type = &codec_text, .most = (bytes)
/* The same, but an absent one reads as empty. */
#define PROSE(bytes) .type = &codec_prose, .most = (bytes)
/* A text that `test` accepts. */
#define WORD(test) TEXT(INT_MAX), .is_valid = (test)
/* A struct within the struct. */
#define STRUCT(of) .type = &codec_struct, .schema = &(of)
/* A GPtrArray that owns its items, and a GArray of structs that own nothing. */
#define POINTERS(of, items) .type = &codec_pointers, .schema = &(of), .most = (items)
#define VALUES(of, items) .type = &codec_values, .schema = &(of), .most = (items)

/* Stamps and seqs, which the program may subtract from each other without overflow. */
#define CODEC_LARGEST (INT64_MAX / 4)
#define SEQ INT64(0, CODEC_LARGEST)
#define TIME INT64(-CODEC_LARGEST, CODEC_LARGEST)

/* A failure is FAULT_INVALID, and its message starts with the path to the field. */
GBytes *codec_encode(const struct schema *schema, const void *record);
void *codec_decode(const struct schema *schema, GBytes *bytes, GError **error);

/* Their steps, for a caller that must look at the JSON between. */
json_t *codec_to_json(const struct schema *schema, const void *record);
/* Takes the reference to `json`. */
GBytes *codec_dump(json_t *json);
json_t *codec_load(GBytes *bytes, GError **error);

/* For a field type of one's own. */
bool codec_read_integer(const json_t *json, int64_t least, int64_t most, int64_t *value,
                        GError **error);
