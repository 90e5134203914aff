#include "topofs/model/endpoint.h"

#include <inttypes.h>
#include <stdbool.h>

void endpoint_append(GString *out, const char *host, int64_t port)
{
    bool needs_brackets = strchr(host, ':') && host[0] != '[';
    g_string_append_printf(out, needs_brackets ? "[%s]:%" PRId64 "\n" : "%s:%" PRId64 "\n", host,
                           port);
}
