#include "transfer_call.h"

#include <sys/epoll.h>

static struct transfer *end_call(struct transfer_call *call)
{
    epoll_ctl(call->mount->transfer_calls, EPOLL_CTL_DEL, transfer_fd(call->transfer), NULL);
    timeout_cancel(&call->stall);
    return g_steal_pointer(&call->transfer);
}

static void update(void *context)
{
    struct transfer_call *call = context;
    const struct transfer_status *status = transfer_update(call->transfer);
    if (!status->has_ended) {
        timeout_set(call->mount->timeouts, &call->stall, transfer_deadline(call->transfer));
        return;
    }
    struct transfer *transfer = end_call(call);
    call->answer(call->context, status);
    transfer_free(transfer);
}

bool transfer_call_begin(struct transfer_call *call, const struct transfer_job *job, GError **error)
{
    g_assert(!call->transfer);
    call->transfer = transfer_start(job, error);
    if (!call->transfer)
        return false;
    struct epoll_event event = { EPOLLIN, { .ptr = call } };
    if (epoll_ctl(call->mount->transfer_calls, EPOLL_CTL_ADD, transfer_fd(call->transfer),
                  &event) != 0) {
        fail_errno(error, "cannot follow " TRANSFER_PROGRAM);
        g_clear_pointer(&call->transfer, transfer_free);
        return false;
    }
    call->stall = (struct timeout){ .callback = update, .context = call };
    timeout_set(call->mount->timeouts, &call->stall, transfer_deadline(call->transfer));
    return true;
}

void transfer_call_abandon(struct transfer_call *call)
{
    if (call->transfer)
        transfer_free(end_call(call));
}

/* One at a time, since an answer may free other calls. */
void transfer_call_receive(struct mount *mount)
{
    struct epoll_event event;
    if (epoll_wait(mount->transfer_calls, &event, 1, 0) == 1)
        update(event.data.ptr);
}
