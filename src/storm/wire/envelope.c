#include "envelope.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    GZIP_ONLY = MAX_WBITS + 16
};

/* storm.meta.serialization.delegate sets the encoding, and we can tell it only from the bytes. */
#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define JAVA_MAGIC "\xac\xed"

static bool starts_with(GBytes *bytes, const char *magic)
{
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    return size >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0;
}

static GBytes *take_inflated(GByteArray *plain, const char *format, const char *flaw,
                             GError **error)
{
    if (plain->len > STORM_INFLATED_BYTES)
        fail(error, FAULT_SYSTEM, "it inflates to over %d MiB", STORM_INFLATED_BYTES / MIB);
    else if (flaw)
        fail(error, FAULT_SYSTEM, "its %s data is damaged: %s", format, flaw);
    else
        return g_byte_array_free_to_bytes(g_byte_array_ref(plain));
    return NULL;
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

    return take_inflated(plain, "gzip", result == Z_STREAM_END ? NULL : flaw, error);
}

static GBytes *unzstd(GBytes *packed, GError **error)
{
    ZSTD_DCtx *stream = ZSTD_createDCtx();
    ZSTD_inBuffer input = { g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), 0 };
    g_autoptr(GByteArray) plain = g_byte_array_new();
    const char *flaw = NULL;
    for (size_t wanted = 1; wanted > 0 && !flaw && plain->len <= STORM_INFLATED_BYTES;) {
        uint8_t chunk[16 * KIB];
        ZSTD_outBuffer output = { chunk, sizeof chunk, 0 };
        wanted = ZSTD_decompressStream(stream, &output, &input);
        g_byte_array_append(plain, chunk, (guint)output.pos);
        if (ZSTD_isError(wanted))
            flaw = ZSTD_getErrorName(wanted);
        else if (wanted > 0 && input.pos == input.size && output.pos < output.size)
            flaw = "it is cut short";
    }
    ZSTD_freeDCtx(stream);
    return take_inflated(plain, "zstd", flaw, error);
}

GBytes *storm_envelope_unwrap(GBytes *node, GError **error)
{
    g_autoptr(GBytes) plain = starts_with(node, GZIP_MAGIC)   ? gunzip(node, error)
                              : starts_with(node, ZSTD_MAGIC) ? unzstd(node, error)
                                                              : g_bytes_ref(node);
    if (plain && starts_with(plain, JAVA_MAGIC)) {
        fail(error, FAULT_UNSUPPORTED,
             "it is in Java serialisation, as Storm 0.9 writes, and topofs reads only Thrift");
        return NULL;
    }
    return g_steal_pointer(&plain);
}
