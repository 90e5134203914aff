/*
 * Reads and writes Thrift's binary protocol. Pure. We do not use Debian's thrift-c-glib, because it
 * loops for ever on a struct that is cut short.
 *
 * A reader remembers the first flaw in its input. After that, every read returns zero or an empty
 * text and every loop ends, so a decoder needs to check only once, at its end.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum thrift_type {
    THRIFT_STOP = 0,
    THRIFT_BOOL = 2,
    THRIFT_BYTE = 3,
    THRIFT_DOUBLE = 4,
    THRIFT_I16 = 6,
    THRIFT_I32 = 8,
    THRIFT_I64 = 10,
    THRIFT_STRING = 11,
    THRIFT_STRUCT = 12,
    THRIFT_MAP = 13,
    THRIFT_SET = 14,
    THRIFT_LIST = 15,
    THRIFT_TYPE_COUNT
};

enum {
    THRIFT_MAX_DEPTH = 32
};

/*
 * Packs a field's id and type into one number. A known id with another type then matches nothing.
 */
#define FIELD(id, type) ((id) << 8 | THRIFT_##type)

struct thrift {
    const uint8_t *at;
    size_t left;
    const char *flaw; /* what is wrong with the input, or NULL */
};

struct thrift thrift_open(GBytes *bytes);
void thrift_reject(struct thrift *in, const char *flaw);

/* Rejects the input unless `holds`. */
void thrift_require(struct thrift *in, bool holds, const char *flaw);

bool thrift_bool(struct thrift *in);
int32_t thrift_i32(struct thrift *in);
int64_t thrift_i64(struct thrift *in);
double thrift_double(struct thrift *in);
/*
 * Sets `*text` to valid UTF-8, which the caller frees. It frees the old text, since a field may
 * come twice.
 */
void thrift_string(struct thrift *in, char **text);
/* The same for a string that is not text, and for a whole struct as it is encoded. */
void thrift_binary(struct thrift *in, GBytes **bytes);
void thrift_raw_struct(struct thrift *in, GBytes **bytes);

/* Returns a struct's next FIELD, or 0 at its end. The caller must read or skip the value. */
int thrift_field(struct thrift *in);
void thrift_skip(struct thrift *in, int field);
#define EACH_FIELD(field, in) for (int field; (field = thrift_field(in));)

/* These read a container's header, and return its count. Read a set as a list. */
size_t thrift_list(struct thrift *in, enum thrift_type item);
size_t thrift_map(struct thrift *in, enum thrift_type key, enum thrift_type value);
#define EACH_ITEM(in, count) for (size_t items = (count); items > 0 && !(in)->flaw; items--)

void thrift_put_bool(GByteArray *out, bool value);
void thrift_put_i32(GByteArray *out, int32_t value);
void thrift_put_i64(GByteArray *out, int64_t value);
void thrift_put_string(GByteArray *out, const char *text);
void thrift_put_binary(GByteArray *out, const void *bytes, size_t length);
void thrift_put_field(GByteArray *out, int field);
/* Write a set as a list. */
void thrift_put_list(GByteArray *out, enum thrift_type item, size_t count);
void thrift_put_map(GByteArray *out, enum thrift_type key, enum thrift_type value, size_t count);
void thrift_put_stop(GByteArray *out);

/* Each writes a field's header and its value. */
void thrift_put_i32_field(GByteArray *out, int id, int32_t value);
void thrift_put_string_field(GByteArray *out, int id, const char *text);
void thrift_put_raw_struct_field(GByteArray *out, int id, GBytes *bytes);

/* A message is a header and one struct. Its frame has the length first. */
#define THRIFT_MESSAGE(type) ((int32_t)(0x80010000U | (type)))
#define THRIFT_CALL THRIFT_MESSAGE(1)
#define THRIFT_REPLY THRIFT_MESSAGE(2)
#define THRIFT_EXCEPTION THRIFT_MESSAGE(3)

/* The caller writes the struct's fields between these two. The second frees `out`. */
GByteArray *thrift_frame_begin(int32_t type, const char *method, int32_t sequence);
GBytes *thrift_frame_end(GByteArray *out);
