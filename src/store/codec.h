/*
 * Converting structs to compact JSON and back. Each struct has one table for both directions, and
 * one row of it says how a field is written, read and checked:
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

struct codec_field;

struct codec_type {
    /* Returns NULL to leave the field out. */
    json_t *(*write)(const struct codec_field *field, const void *member);
    /* `json` is NULL if the key is absent. After a failure, `member` is still safe to free. */
    bool (*read)(const struct codec_field *field, const json_t *json, void *member, GError **error);
    /* May be NULL: what `write` gives is then compared, which is slower. */
    bool (*equal)(const struct codec_field *field, const void *member, const void *other);
};

struct codec_field {
    const char *key;
    size_t offset;
    size_t size;
    const struct codec_type *type;
    bool required; /* always written, and refused if absent */

    int64_t least;
    int64_t most; /* of a number; also the bytes of a text, and the items of a list */
    int64_t absent;
    const char *const *names;
    const char *other; /* what an unknown name is read as, or NULL to refuse it */
    bool (*is_valid)(const char *text);
    const struct codec_schema *schema;
};

struct codec_schema {
    const struct codec_field *fields;
    size_t field_count;
    size_t size;
    /* Allocates a record with empty arrays. NULL if zeroed memory is enough. */
    void *(*create)(void);
    /* Needed by codec_decode. The items of a list are freed by its array. */
    GDestroyNotify destroy;
    /* Checks the fields against each other, once all are read. May be NULL. */
    bool (*check)(const void *record, GError **error);
    /* If not NULL, the items of a list must be in strictly rising order of this value. */
    int64_t (*rank)(const void *record);
};

extern const struct codec_type codec_bool, codec_int, codec_int64, codec_enum, codec_text,
    codec_shared_text, codec_text_or_empty, codec_struct, codec_pointers, codec_values;

#define SCHEMA(type, table) \
    .fields = (table), .field_count = G_N_ELEMENTS(table), .size = sizeof(type)
#define AT(type, member) \
    .offset = offsetof(type, member), .size = sizeof(__typeof__(((type *)0)->member))

#define BOOL .type = &codec_bool
#define INT(from, to) .type = &codec_int, .least = (from), .most = (to)
#define INT64(from, to) .type = &codec_int64, .least = (from), .most = (to)
/* Stored by name. Only the first `count` values are allowed. */
#define ENUM(table, count) .type = &codec_enum, .names = (table), .most = (count)
/* A `char *`, which may be NULL unless it is required. It is made UTF-8 and cut when written. */
#define TEXT(bytes) .type = &codec_text, .most = (bytes)
/* The same, but an absent one reads as empty. */
#define TEXT_OR_EMPTY(bytes) .type = &codec_text_or_empty, .most = (bytes)
/* A text that `test` accepts. */
#define WORD(test) TEXT(INT_MAX), .is_valid = (test)
/* The same, held as a shared_text. */
#define SHARED_WORD(test) .type = &codec_shared_text, .most = INT_MAX, .is_valid = (test)
/* A struct within the struct. */
#define STRUCT(of) .type = &codec_struct, .schema = &(of)
/* A GPtrArray that owns its items, and a GArray of structs that own nothing. */
#define POINTERS(of, items) .type = &codec_pointers, .schema = &(of), .most = (items)
#define VALUES(of, items) .type = &codec_values, .schema = &(of), .most = (items)

/* Times and seqs are limited, so that the program can subtract them without overflow. */
#define CODEC_LARGEST (INT64_MAX / 4)
#define SEQ INT64(0, CODEC_LARGEST)
#define TIME INT64(-CODEC_LARGEST, CODEC_LARGEST)

/* A failure is FAULT_INVALID, and its message starts with the path to the field. */
GBytes *codec_encode(const struct codec_schema *schema, const void *record);
void *codec_decode(const struct codec_schema *schema, GBytes *bytes, GError **error);

/* The steps of those two, for a caller that needs the JSON in between. */
json_t *codec_to_json(const struct codec_schema *schema, const void *record);
/* Takes the reference to `json`. */
GBytes *codec_dump(json_t *json);
json_t *codec_load(GBytes *bytes, GError **error);

/* The steps of a patch. An absent or null field of `object` reads as its default. */
void *codec_create(const struct codec_schema *schema);
bool codec_read_field(const struct codec_field *field, const json_t *object, void *record,
                      GError **error);
bool codec_field_equal(const struct codec_field *field, const void *record, const void *other);
bool codec_equal(const struct codec_schema *schema, const void *record, const void *other);

/* Of a record whose fields are all numbers and texts. Two that differ have the same by a chance of
 * 2^-64. */
uint64_t codec_digest(const struct codec_schema *schema, const void *record);

/* For use in the `read` of a custom codec_type. */
bool codec_read_integer(const json_t *json, int64_t least, int64_t most, int64_t *value,
                        GError **error);
