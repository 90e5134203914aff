#include "backend_call.h"

/* How long the back end has to report the outcome, after the deadline or after a cancel. */
#define ANSWER_GRACE ((msec)250)

static void end_call(struct backend_call *call)
{
    g_hash_table_remove(call->mount->backend_calls, &call->id);
    timeout_cancel(&call->timeout);
    call->id = 0;
}

static void cancel(struct backend_call *call)
{
    if (!call->cancelled)
        call->mount->backend_kind->cancel(call->mount->backend, call->id);
    call->cancelled = true;
}

/* The first expiry cancels the call. The second gives up on the back end. */
static void on_timeout(void *context)
{
    struct backend_call *call = context;
    if (call->cancelled) {
        end_call(call);
        call->answer(call->context, NULL);
        return;
    }
    cancel(call);
    timeout_set(call->mount->timeouts, &call->timeout, clock_steady() + ANSWER_GRACE);
}

void backend_call_begin(struct backend_call *call, msec deadline)
{
    struct mount *mount = call->mount;
    g_assert(call->id == 0);
    call->id = ++mount->last_call_id;
    call->cancelled = false;
    call->timeout = (struct timeout){ .callback = on_timeout, .context = call };
    g_hash_table_insert(mount->backend_calls, &call->id, call);
    if (deadline != NEVER)
        timeout_set(mount->timeouts, &call->timeout, deadline + ANSWER_GRACE);
}

void backend_call_interrupt(struct backend_call *call)
{
    msec soon = clock_steady() + SIGNAL_GRACE;
    if (call->id && (!timeout_is_set(&call->timeout) || soon < call->timeout.due))
        timeout_set(call->mount->timeouts, &call->timeout, soon);
}

void backend_call_abandon(struct backend_call *call)
{
    if (!call->id)
        return;
    cancel(call);
    end_call(call);
}

void backend_call_deliver(struct mount *mount, const struct update *done)
{
    struct backend_call *call = g_hash_table_lookup(mount->backend_calls, &done->call_id);
    if (!call)
        return;
    end_call(call);
    call->answer(call->context, done);
}
