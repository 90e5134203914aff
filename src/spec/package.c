#include "topofs/spec/package.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <jansson.h>

enum {
    SHA256_DIGITS = 64,
    LONGEST_OBJECT_NAME = 200,
};

bool sha256_is_valid(const char *text)
{
    return strspn(text, "0123456789abcdef") == SHA256_DIGITS && !text[SHA256_DIGITS];
}

bool object_name_is_valid(const char *name)
{
    return text_is_word(name, ".-", LONGEST_OBJECT_NAME) && name[0] != '.';
}

void package_free(struct package *package)
{
    if (!package)
        return;
    g_free(package->sha256);
    g_free(package->object);
    g_bytes_unref(package->archive);
    g_free(package->format_1_digest);
    g_free(package);
}

/* A bundle starts with a JSON list. */
bool package_is_one(GBytes *files)
{
    size_t length = 0;
    const char *bytes = g_bytes_get_data(files, &length);
    return length > 0 && bytes[0] == '{';
}

GBytes *package_encode(const struct package *package)
{
    g_assert(!package->object != !package->archive);
    json_auto_t *json = json_pack("{s:s, s:I, s:s*, s:s*}", "sha256", package->sha256, "size",
                                  (json_int_t)package->size, "object", package->object,
                                  "format-1-digest", package->format_1_digest);
    g_autofree char *line = json_dumps(json, JSON_COMPACT);
    GString *files = g_string_append_c(g_string_new(line), '\n');
    if (package->archive)
        g_string_append_len(files, g_bytes_get_data(package->archive, NULL),
                            (gssize)g_bytes_get_size(package->archive));
    return g_string_free_to_bytes(files);
}

struct package *package_decode(GBytes *files, GError **error)
{
    size_t length = 0;
    const char *bytes = g_bytes_get_data(files, &length);
    const char *end = length > 0 ? memchr(bytes, '\n', MIN(length, (size_t)4 * KIB)) : NULL;
    json_auto_t *json = end ? json_loadb(bytes, (size_t)(end - bytes), 0, NULL) : NULL;
    const char *sha256 = NULL;
    const char *object = NULL;
    const char *old_digest = NULL;
    json_int_t size = 0;
    if (!json ||
        json_unpack(json, "{s:s, s:I, s?s, s?s}", "sha256", &sha256, "size", &size, "object",
                    &object, "format-1-digest", &old_digest) != 0 ||
        !sha256_is_valid(sha256) || size <= 0 || (object && !object_name_is_valid(object))) {
        fail(error, FAULT_INVALID, "the description of the files is damaged");
        return NULL;
    }
    size_t offset = (size_t)(end - bytes) + 1;
    if (length - offset != (object ? 0 : (size_t)size)) {
        fail(error, FAULT_INVALID, "the archive of the files has the wrong length");
        return NULL;
    }
    struct package package = {
        .sha256 = g_strdup(sha256),
        .size = size,
        .object = g_strdup(object),
        .archive = object ? NULL : g_bytes_new_from_bytes(files, offset, (size_t)size),
        .format_1_digest = g_strdup(old_digest),
    };
    return g_memdup2(&package, sizeof package);
}
