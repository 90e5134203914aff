#include "log_page.h"

#include "http_store.h"
#include "topofs/base/files.h"
#include "wording.h"

#include <libxml/HTMLparser.h>

#define LOG_START "<pre class=\"logContent\">"
#define LOG_END "</pre>"

enum {
    MOST_PAGE_BYTES = 8 * MIB,
    LONGEST_REFERENCE = sizeof "&thetasym;",
    LAST_CHARACTER = 0x10FFFF,
};

/* Returns the character that the reference at `*at` stands for, and moves past it; or returns 0. */
static gunichar take_reference(const char **at, const char *end)
{
    const char *stop = *at < end && **at == '&'
                           ? memchr(*at, ';', MIN((size_t)(end - *at), LONGEST_REFERENCE))
                           : NULL;
    if (!stop)
        return 0;
    g_autofree char *name = g_strndup(*at + 1, (size_t)(stop - *at - 1));
    const htmlEntityDesc *entity = htmlEntityLookup((const xmlChar *)name);
    guint64 character = entity ? entity->value : 0;
    bool is_hex = g_str_has_prefix(name, "#x");
    if (name[0] == '#')
        g_ascii_string_to_unsigned(name + 1 + is_hex, is_hex ? 16 : 10, 1, LAST_CHARACTER,
                                   &character, NULL);
    if (character)
        *at = stop + 1;
    return (gunichar)character;
}

/* Storm 2.8.3 writes a character beyond 16 bits as Java holds it, in two references. */
static void append_character(GString *out, gunichar first, const char **at, const char *end)
{
    if (g_unichar_validate(first)) {
        g_string_append_unichar(out, first);
        return;
    }
    const char *next = *at;
    gunichar2 pair[] = { (gunichar2)first, (gunichar2)take_reference(&next, end) };
    g_autofree char *joined = pair[1] ? g_utf16_to_utf8(pair, 2, NULL, NULL, NULL) : NULL;
    g_string_append(out, joined ? joined : "\uFFFD");
    if (joined)
        *at = next;
}

/* An HTML parser would drop control characters and those pairs, and change the ends of lines. */
static GString *unescape(const char *at, const char *end)
{
    GString *out = g_string_sized_new((size_t)(end - at));
    while (at < end) {
        gunichar character = take_reference(&at, end);
        if (character)
            append_character(out, character, &at, end);
        else
            g_string_append_c(out, *at++);
    }
    return out;
}

GString *log_page_decode(const char *page, size_t length)
{
    const char *tag = length ? memmem(page, length, LOG_START, strlen(LOG_START)) : NULL;
    const char *start = tag ? tag + strlen(LOG_START) : NULL;
    const char *end =
        start ? memmem(start, length - (size_t)(start - page), LOG_END, strlen(LOG_END)) : NULL;
    if (!end)
        return NULL;
    /* The logviewer escapes the log, and its HTML library escapes that again. */
    g_autoptr(GString) once = unescape(start, end);
    return unescape(once->str, once->str + once->len);
}

static bool take_chunk(void *context, const void *bytes, size_t length, GError **error)
{
    const GByteArray *page = context;
    if (page->len + length > MOST_PAGE_BYTES)
        return fail(error, FAULT_TOO_BIG, "the page is over %d MiB", MOST_PAGE_BYTES / MIB);
    return chunks_append(context, bytes, length, error);
}

bool log_page_read(const struct transfer_job *job, GError **error)
{
    g_autoptr(GByteArray) page = g_byte_array_new();
    if (!http_store_request(job, HTTP_GET, take_chunk, page, error))
        return false;
    g_autoptr(GString) log = log_page_decode((const char *)page->data, page->len);
    if (!log)
        return fail(error, FAULT_INVALID, "it is not a page of Storm's logviewer");
    return files_write_all(job->file, log->str, log->len) || fail_io(error, "write", "the log");
}
