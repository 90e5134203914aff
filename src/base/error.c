#include "topofs/base/error.h"

#include "topofs/base/text.h"

#include <errno.h>

static const struct {
    const char *name;
    int number;
} faults[FAULT_COUNT] = {
    [FAULT_NONE] = { "OK", 0 },
    [FAULT_INVALID] = { "EINVAL", EINVAL },
    [FAULT_NOT_FOUND] = { "ENOENT", ENOENT },
    [FAULT_EXISTS] = { "EEXIST", EEXIST },
    [FAULT_BUSY] = { "EBUSY", EBUSY },
    [FAULT_UNSUPPORTED] = { "EOPNOTSUPP", EOPNOTSUPP },
    [FAULT_UNAVAILABLE] = { "EROFS", EROFS },
    [FAULT_IN_DOUBT] = { "ETIMEDOUT", ETIMEDOUT },
    [FAULT_INTERRUPTED] = { "EINTR", EINTR },
    [FAULT_DENIED] = { "EACCES", EACCES },
    [FAULT_TOO_BIG] = { "EFBIG", EFBIG },
    [FAULT_NO_ROOM] = { "ENOSPC", ENOSPC },
    [FAULT_CANCELED] = { "ECANCELED", ECANCELED },
    [FAULT_UNREACHABLE] = { "EHOSTUNREACH", EHOSTUNREACH },
    [FAULT_SYSTEM] = { "EIO", EIO },
};

static GQuark fault_domain(void)
{
    return g_quark_from_static_string("topofs");
}

void fault_set(GError **error, enum fault fault, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(fault_domain(), (int)fault, format, arguments));
    va_end(arguments);
}

void fault_set_errno(GError **error, const char *format, ...)
{
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    char buffer[128];
    fault_set(error, FAULT_SYSTEM, "%s: %s", what, strerror_r(number, buffer, sizeof buffer));
}

enum fault fault_of(const GError *error)
{
    if (!error)
        return FAULT_NONE;
    return error->domain == fault_domain() ? (enum fault)error->code : FAULT_SYSTEM;
}

int fault_errno(enum fault fault)
{
    return faults[fault].number;
}

const char *fault_name(enum fault fault)
{
    return faults[fault].name;
}

enum fault fault_from_name(const char *name)
{
    int found = text_find(name, TEXT_TABLE(faults));
    return found < 0 ? FAULT_SYSTEM : (enum fault)found;
}
