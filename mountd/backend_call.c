#include "backend_call.h"

/* A harmless signal, such as a shell's SIGCHLD, should not fail a command that is about to end. */
#define SIGNAL_PATIENCE ((msec)100)
/* For the back end to say what became of a question, after its deadline or its withdrawal. */
#define GRACE ((msec)250)

static void close_ticket(struct ticket *ticket)
{
    g_hash_table_remove(ticket->mount->tickets, &ticket->number);
    alarm_cancel(&ticket->alarm);
    ticket->number = 0;
}

static void withdraw(struct ticket *ticket)
{
    if (!ticket->withdrawn)
        ticket->mount->kind->cancel(ticket->mount->backend, ticket->number);
    ticket->withdrawn = true;
}

static void on_alarm(void *context)
{
    struct ticket *ticket = context;
    if (ticket->withdrawn) {
        close_ticket(ticket);
        ticket->answer(ticket->context, NULL);
        return;
    }
    withdraw(ticket);
    alarm_set(ticket->mount->alarms, &ticket->alarm, clock_steady() + GRACE);
}

void ticket_open(struct ticket *ticket, msec deadline)
{
    struct mount *mount = ticket->mount;
    ticket->number = ++mount->last_ticket;
    ticket->withdrawn = false;
    ticket->alarm = (struct alarm){ .ring = on_alarm, .context = ticket };
    g_hash_table_insert(mount->tickets, &ticket->number, ticket);
    alarm_set(mount->alarms, &ticket->alarm, deadline + GRACE);
}

void ticket_hurry(struct ticket *ticket)
{
    msec soon = clock_steady() + SIGNAL_PATIENCE;
    if (ticket->number && soon < ticket->alarm.due)
        alarm_set(ticket->mount->alarms, &ticket->alarm, soon);
}

void ticket_abandon(struct ticket *ticket)
{
    if (!ticket->number)
        return;
    withdraw(ticket);
    close_ticket(ticket);
}

void tickets_deliver(struct mount *mount, const struct update *done)
{
    struct ticket *ticket = g_hash_table_lookup(mount->tickets, &done->call_id);
    if (!ticket)
        return;
    close_ticket(ticket);
    ticket->answer(ticket->context, done);
}
