#include "thrift.h"

#include "topofs/base/text.h"

static const size_t fixed_sizes[THRIFT_TYPE_COUNT] = {
    [THRIFT_BOOL] = 1, [THRIFT_BYTE] = 1, [THRIFT_DOUBLE] = 8,
    [THRIFT_I16] = 2,  [THRIFT_I32] = 4,  [THRIFT_I64] = 8,
};

struct thrift thrift_open(GBytes *bytes)
{
    struct thrift in = { 0 };
    in.at = g_bytes_get_data(bytes, &in.left);
    return in;
}

void thrift_reject(struct thrift *in, const char *flaw)
{
    if (!in->flaw)
        in->flaw = flaw;
    in->left = 0;
}

void thrift_require(struct thrift *in, bool holds, const char *flaw)
{
    if (!holds)
        thrift_reject(in, flaw);
}

static const uint8_t *take(struct thrift *in, size_t size)
{
    if (in->flaw || size > in->left) {
        thrift_reject(in, "it is cut short");
        return NULL;
    }
    const uint8_t *bytes = in->at;
    in->at += size;
    in->left -= size;
    return bytes;
}

static uint64_t take_number(struct thrift *in, size_t size)
{
    const uint8_t *bytes = take(in, size);
    uint64_t number = 0;
    for (size_t i = 0; bytes && i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

static unsigned take_type(struct thrift *in)
{
    return (unsigned)take_number(in, 1);
}

/* Every item takes at least a byte, so no count can make us loop or allocate beyond the input. */
static size_t take_count(struct thrift *in)
{
    size_t count = take_number(in, 4);
    if (count > in->left)
        thrift_reject(in, "it is cut short");
    return in->flaw ? 0 : count;
}

bool thrift_bool(struct thrift *in)
{
    return take_number(in, 1) != 0;
}

int32_t thrift_i32(struct thrift *in)
{
    return (int32_t)take_number(in, 4);
}

int64_t thrift_i64(struct thrift *in)
{
    return (int64_t)take_number(in, 8);
}

double thrift_double(struct thrift *in)
{
    uint64_t bits = take_number(in, 8);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void thrift_binary(struct thrift *in, GBytes **bytes)
{
    size_t length = take_count(in);
    g_bytes_unref(*bytes);
    *bytes = g_bytes_new(take(in, length), length);
}

void thrift_string(struct thrift *in, char **text)
{
    size_t length = take_count(in);
    const char *bytes = (const char *)take(in, length);
    g_free(*text);
    *text = text_from_bytes(bytes ? bytes : "", length, SIZE_MAX);
}

int thrift_field(struct thrift *in)
{
    unsigned type = take_type(in);
    if (type == THRIFT_STOP)
        return 0;
    uint64_t id = take_number(in, 2);
    return in->flaw ? 0 : (int)(id << 8 | type);
}

static void skip_value(struct thrift *in, unsigned type, int depth)
{
    if (depth > THRIFT_MAX_DEPTH) {
        thrift_reject(in, "it is nested too deeply");
    } else if (type < THRIFT_TYPE_COUNT && fixed_sizes[type]) {
        take(in, fixed_sizes[type]);
    } else if (type == THRIFT_STRING) {
        take(in, take_count(in));
    } else if (type == THRIFT_STRUCT) {
        EACH_FIELD (field, in)
            skip_value(in, (uint8_t)field, depth + 1);
    } else if (type == THRIFT_MAP) {
        unsigned key = take_type(in);
        unsigned value = take_type(in);
        EACH_ITEM (in, take_count(in)) {
            skip_value(in, key, depth + 1);
            skip_value(in, value, depth + 1);
        }
    } else if (type == THRIFT_LIST || type == THRIFT_SET) {
        unsigned item = take_type(in);
        EACH_ITEM (in, take_count(in))
            skip_value(in, item, depth + 1);
    } else {
        thrift_reject(in, "it holds a type that Thrift lacks");
    }
}

void thrift_skip(struct thrift *in, int field)
{
    skip_value(in, (uint8_t)field, 1);
}

void thrift_raw_struct(struct thrift *in, GBytes **bytes)
{
    const uint8_t *start = in->at;
    thrift_skip(in, THRIFT_STRUCT);
    g_bytes_unref(*bytes);
    *bytes = g_bytes_new(start, in->flaw ? 0 : (size_t)(in->at - start));
}

static size_t take_typed_count(struct thrift *in, bool types_match)
{
    size_t count = take_count(in);
    if (count > 0 && !types_match)
        thrift_reject(in, "a container holds the wrong type");
    return in->flaw ? 0 : count;
}

size_t thrift_list(struct thrift *in, enum thrift_type item)
{
    return take_typed_count(in, take_type(in) == item);
}

size_t thrift_map(struct thrift *in, enum thrift_type key, enum thrift_type value)
{
    return take_typed_count(in, take_number(in, 2) == (key << 8 | value));
}

static void put_number(GByteArray *out, uint32_t number, unsigned size)
{
    uint32_t big_endian = GUINT32_TO_BE(number);
    g_byte_array_append(out, (const uint8_t *)&big_endian + sizeof big_endian - size, size);
}

void thrift_put_bool(GByteArray *out, bool value)
{
    put_number(out, value, 1);
}

void thrift_put_i32(GByteArray *out, int32_t value)
{
    put_number(out, (uint32_t)value, 4);
}

void thrift_put_i64(GByteArray *out, int64_t value)
{
    put_number(out, (uint32_t)((uint64_t)value >> 32), 4);
    put_number(out, (uint32_t)value, 4);
}

void thrift_put_binary(GByteArray *out, const void *bytes, size_t length)
{
    put_number(out, (uint32_t)length, 4);
    g_byte_array_append(out, bytes, (guint)length);
}

void thrift_put_string(GByteArray *out, const char *text)
{
    thrift_put_binary(out, text, strlen(text));
}

void thrift_put_list(GByteArray *out, enum thrift_type item, size_t count)
{
    put_number(out, item, 1);
    put_number(out, (uint32_t)count, 4);
}

void thrift_put_field(GByteArray *out, int field)
{
    put_number(out, (uint8_t)field, 1);
    put_number(out, (uint32_t)field >> 8, 2);
}

void thrift_put_map(GByteArray *out, enum thrift_type key, enum thrift_type value, size_t count)
{
    put_number(out, key << 8 | value, 2);
    put_number(out, (uint32_t)count, 4);
}

void thrift_put_stop(GByteArray *out)
{
    put_number(out, THRIFT_STOP, 1);
}

void thrift_put_i32_field(GByteArray *out, int id, int32_t value)
{
    thrift_put_field(out, FIELD(id, I32));
    thrift_put_i32(out, value);
}

void thrift_put_string_field(GByteArray *out, int id, const char *text)
{
    thrift_put_field(out, FIELD(id, STRING));
    thrift_put_string(out, text);
}

void thrift_put_raw_struct_field(GByteArray *out, int id, GBytes *bytes)
{
    thrift_put_field(out, FIELD(id, STRUCT));
    g_byte_array_append(out, g_bytes_get_data(bytes, NULL), (guint)g_bytes_get_size(bytes));
}

GByteArray *thrift_frame_begin(int32_t type, const char *method, int32_t sequence)
{
    GByteArray *out = g_byte_array_new();
    thrift_put_i32(out, 0);
    thrift_put_i32(out, type);
    thrift_put_string(out, method);
    thrift_put_i32(out, sequence);
    return out;
}

GBytes *thrift_frame_end(GByteArray *out)
{
    thrift_put_stop(out);
    uint32_t length = GUINT32_TO_BE(out->len - (guint)sizeof length);
    memcpy(out->data, &length, sizeof length);
    return g_byte_array_free_to_bytes(out);
}
