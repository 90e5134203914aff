#include "topofs/model/log_fetch.h"

struct log_request *log_request_copy(const struct log_request *request)
{
    struct log_request *copy = g_memdup2(request, sizeof *copy);
    copy->topology_id = g_strdup(request->topology_id);
    return copy;
}

void log_request_free(struct log_request *request)
{
    if (!request)
        return;
    g_free(request->topology_id);
    g_free(request);
}

void log_answer_free(struct log_answer *answer)
{
    if (!answer)
        return;
    g_bytes_unref(answer->text);
    g_free(answer);
}
