#include "envelope.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_ONLY = MAX_WBITS + 16
};

/* storm.meta.serialization.delegate sets the encoding, and we can tell it only from the bytes. */
static const struct {
    const char *magic;
    const char *name;
} unsupported_encodings[] = {
    { "\x28\xb5\x2f\xfd", "zstd, as Storm 3 writes" },
    { "\xac\xed", "Java serialisation, as Storm 0.9 writes" },
};

static bool starts_with(GBytes *bytes, const char *magic)
{
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    return size >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0;
}

static GBytes *gunzip(GBytes *packed, GError **error)
{
    z_stream stream = { .next_in = g_bytes_get_data(packed, NULL),
                        .avail_in = (uInt)g_bytes_get_size(packed) };
    g_autoptr(GByteArray) plain = g_byte_array_new();
    int result = inflateInit2(&stream, GZIP_ONLY);
    while (result == Z_OK && plain->len <= STORM_INFLATED_BYTES) {
        uint8_t chunk[16 * KIB];
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        result = inflate(&stream, Z_NO_FLUSH);
        g_byte_array_append(plain, chunk, (guint)sizeof chunk - stream.avail_out);
    }
    const char *flaw = stream.msg ? stream.msg : "it is cut short";
    inflateEnd(&stream);

    if (plain->len > STORM_INFLATED_BYTES)
        fail(error, FAULT_SYSTEM, "it inflates to over %d MiB", STORM_INFLATED_BYTES / MIB);
    else if (result != Z_STREAM_END)
        fail(error, FAULT_SYSTEM, "its gzip data is damaged: %s", flaw);
    else
        return g_byte_array_free_to_bytes(g_steal_pointer(&plain));
    return NULL;
}

GBytes *storm_envelope_unwrap(GBytes *node, GError **error)
{
    g_autoptr(GBytes) plain =
        starts_with(node, "\x1f\x8b") ? gunzip(node, error) : g_bytes_ref(node);
    for (size_t i = 0; plain && i < G_N_ELEMENTS(unsupported_encodings); i++) {
        if (starts_with(plain, unsupported_encodings[i].magic)) {
            fail(error, FAULT_UNSUPPORTED, "it is in %s, and topofs reads only Storm 2's Thrift",
                 unsupported_encodings[i].name);
            return NULL;
        }
    }
    return g_steal_pointer(&plain);
}
