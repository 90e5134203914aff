#include "topofs/base/mailbox.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* GAsyncQueue will not do: poll() cannot wait on one, and ThreadSanitizer cannot see its lock. */
struct mailbox {
    pthread_mutex_t lock;
    GQueue messages;
    GDestroyNotify free_message;
    int event_fd;
};

struct mailbox *mailbox_new(GDestroyNotify free_message)
{
    struct mailbox *mailbox = g_new0(struct mailbox, 1);
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->free_message = free_message;
    mailbox->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (mailbox->event_fd < 0)
        g_error("out of file descriptors");
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    g_queue_clear_full(&mailbox->messages, mailbox->free_message);
    close(mailbox->event_fd);
    pthread_mutex_destroy(&mailbox->lock);
    g_free(mailbox);
}

void mailbox_post(struct mailbox *mailbox, void *message)
{
    g_assert(message);
    pthread_mutex_lock(&mailbox->lock);
    g_queue_push_tail(&mailbox->messages, message);
    if (mailbox->messages.length == 1)
        eventfd_write(mailbox->event_fd, 1);
    pthread_mutex_unlock(&mailbox->lock);
}

void *mailbox_take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    void *message = g_queue_pop_head(&mailbox->messages);
    eventfd_t count;
    if (message && mailbox->messages.length == 0)
        eventfd_read(mailbox->event_fd, &count);
    pthread_mutex_unlock(&mailbox->lock);
    return message;
}

int mailbox_fd(const struct mailbox *mailbox)
{
    return mailbox->event_fd;
}

void mailbox_wait(const struct mailbox *mailbox, msec deadline)
{
    struct pollfd event_fd = { .fd = mailbox->event_fd, .events = POLLIN };
    poll(&event_fd, 1, clock_poll_timeout(deadline));
}
