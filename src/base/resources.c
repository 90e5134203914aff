#include "topofs/base/resources.h"

#include "topofs/base/limits.h"

bool resources_parse_memory(const char *text, void *field, GError **error)
{
    int64_t size = 0;
    if (!text_parse_size(text, LIMIT_MEMORY, &size, error))
        return false;
    if (size < MIB)
        return fail(error, FAULT_INVALID, "%s is under 1M: give a unit, as in 512M or 2G", text);
    *(int64_t *)field = size;
    return true;
}

bool resources_parse_cpu(const char *text, void *field, GError **error)
{
    size_t length = strspn(text, "0123456789.");
    g_autofree char *number = g_strndup(text, length);
    char *end = NULL;
    bool in_thousandths = g_ascii_strcasecmp(text + length, "m") == 0;
    double cpu = g_ascii_strtod(number, &end) * (in_thousandths ? 1 : CORE);
    if (end == number || *end || (text[length] && !in_thousandths))
        return fail(error, FAULT_INVALID, "\"%s\" is not a number of cores such as 2 or 0.5", text);
    if (cpu > (double)LIMIT_CORES * CORE)
        return fail(error, FAULT_TOO_BIG, "\"%s\" is over the limit of %d cores", text,
                    LIMIT_CORES);
    /* The kernel's least share. */
    if (cpu < CORE / 100.0)
        return fail(error, FAULT_INVALID, "%s is too little: the least is 0.01", text);
    *(int64_t *)field = (int64_t)(cpu + 0.5);
    return true;
}

struct short_text resources_cores(int64_t cpu)
{
    G_STATIC_ASSERT(CORE == SECOND);
    return text_seconds(cpu);
}
