#include "topofs/model/log_fetch.h"

struct fetch_request *fetch_request_copy(const struct fetch_request *request)
{
    struct fetch_request *copy = g_memdup2(request, sizeof *copy);
    copy->topology_id = g_strdup(request->topology_id);
    return copy;
}

void fetch_request_free(struct fetch_request *request)
{
    if (!request)
        return;
    g_free(request->topology_id);
    g_free(request);
}

void fetch_answer_free(struct fetch_answer *answer)
{
    if (!answer)
        return;
    g_bytes_unref(answer->text);
    g_clear_pointer(&answer->usage, g_array_unref);
    g_free(answer);
}
