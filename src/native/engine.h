/*
 * The scheduler's engine. It follows the journal, takes part in the election, and while it leads
 * commits what the core decides. It owns no thread and never sleeps: native.c runs it on a thread,
 * and the simulation runs it with a ZooKeeper and a clock of its own.
 *
 * engine.c owns the other parts in this folder and decides their order. None of them calls it.
 */
#pragma once

#include "message.h"
#include "replica.h"

/* What these point to outlives the engine. */
struct engine_config {
    struct backend_config backend;
    const char *host;
    struct zk *zk;
    struct mailbox *delayed_events;   /* the timer's, of struct delayed_event */
    struct mailbox *cleanup_requests; /* the cleanup's, of struct cleanup_request */
};

struct engine;

struct engine *engine_new(const struct engine_config *config);
void engine_free(struct engine *engine);

/* Takes the message, and only notes what it asks for. engine_work does the work. */
void engine_receive(struct engine *engine, struct engine_message *taken);
/* Runs one short round. Returns when the next one is due, unless a message comes first. */
msec engine_work(struct engine *engine);

/* Only the thread that runs the engine may read it. */
const struct replica *engine_replica(const struct engine *engine);
