#include "topofs/spec/script.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"

/*
 * With CRLF, the kernel looks for an interpreter whose name ends in CR, and says only "not found".
 */
const char *script_find_mistake(const char *bytes, size_t length)
{
    g_autofree char *start = g_strndup(length > 0 ? bytes : "", MIN(length, (size_t)KIB));
    size_t mark = text_mark_length(start, strlen(start));
    if (!g_str_has_prefix(start + mark, "#!"))
        return NULL;
    if (start[strcspn(start, "\r\n")] == '\r')
        return "the #! line ends in CRLF, so the file cannot be run: save it with LF line ends";
    return mark ? "a byte order mark hides the #! line: save the file without one" : NULL;
}
