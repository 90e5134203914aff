/* A queue between threads that poll() can wait on. A message belongs to its receiver. */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>

struct mailbox;

/* `free_message` disposes of what is still unread when the mailbox is freed. */
struct mailbox *mailbox_new(GDestroyNotify free_message);
void mailbox_free(struct mailbox *mailbox);

/* Any thread may post. The message must not be NULL. */
void mailbox_post(struct mailbox *mailbox, void *message);
/* The oldest message, or NULL. Never blocks. */
void *mailbox_take(struct mailbox *mailbox);

/* A descriptor that is readable exactly while the mailbox has a message. */
int mailbox_fd(const struct mailbox *mailbox);
void mailbox_wait(const struct mailbox *mailbox, msec deadline);
