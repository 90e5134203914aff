#include "topofs/store/compressed.h"

#include <zstd.h>

#define OPENING "{\"zstd\":\""
#define CLOSING "\"}"

enum {
    LARGEST_JSON = 16 * MIB
};

GBytes *compressed_if_large(GBytes *json)
{
    size_t size = json ? g_bytes_get_size(json) : 0;
    if (size <= COMPRESSED_ABOVE)
        return json;
    g_autofree guchar *frame = g_malloc(ZSTD_compressBound(size));
    size_t length = ZSTD_compress(frame, ZSTD_compressBound(size), g_bytes_get_data(json, NULL),
                                  size, ZSTD_CLEVEL_DEFAULT);
    if (ZSTD_isError(length))
        return json;
    g_autofree char *base64 = g_base64_encode(frame, length);
    if (strlen(OPENING CLOSING) + strlen(base64) >= size)
        return json;
    g_bytes_unref(json);
    char *text = g_strconcat(OPENING, base64, CLOSING, NULL);
    return g_bytes_new_take(text, strlen(text));
}

GBytes *compressed_open(GBytes *stored, GError **error)
{
    size_t length = 0;
    const char *text = g_bytes_get_data(stored, &length);
    if (length < strlen(OPENING) || memcmp(text, OPENING, strlen(OPENING)) != 0)
        return g_bytes_ref(stored);

    /* The decoder skips CLOSING, as it does all that is not base64. */
    g_autofree char *base64 = g_strndup(text + strlen(OPENING), length - strlen(OPENING));
    g_autofree guchar *frame = g_base64_decode(base64, &length);
    unsigned long long size = ZSTD_getFrameContentSize(frame, length);
    g_autofree char *json = size <= LARGEST_JSON ? g_malloc(size) : NULL;
    if (json && ZSTD_decompress(json, size, frame, length) == size)
        return g_bytes_new_take(g_steal_pointer(&json), size);
    fail(error, FAULT_INVALID, "zstd: not one whole frame of at most %d MiB", LARGEST_JSON / MIB);
    return NULL;
}
