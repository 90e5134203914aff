/*
 * A keeper is the parent of one worker, and outlives the supervisor. The supervisor writes a
 * worker_config to the slot's folder, and runs `topofs-keeper --keeper SLOT_FOLDER` with the two
 * descriptors below.
 *
 * They then talk over a SOCK_SEQPACKET socket. The keeper sends the worker's report on each new
 * connection and after each change. The supervisor sends the name of the topology's status, or a
 * word below. Either may be of a newer release, so a keeper ignores words that it does not know.
 */
#pragma once

#include "topofs/base/process.h"

#define KEEPER_PROGRAM "topofs-keeper"
#define KEEPER_OPTION "--keeper"
#define KEEPER_STOP "stop"
/* The address of this host follows. It may have changed since the keeper started. */
#define KEEPER_HOST "host "
/*
 * Each is followed by the clock_boot time at which an exclusive worker's lease ends. The first may
 * begin a lease, and the second only extends one that is still held.
 */
#define KEEPER_GRANT "grant "
#define KEEPER_EXTEND "extend "
/* A keeper reads this word and ignores it. If it stays unread, the keeper is stalled. */
#define KEEPER_PING "ping"

enum {
    KEEPER_LOCK_FD = PROCESS_FIRST_PASSED_FD, /* the slot's lock file; it names the worker's pid */
    KEEPER_LISTENER_FD,
    KEEPER_PACKET_BYTES = 16 * 1024,
};

/* Runs the worker until it is told to stop and the worker is gone. Returns the exit status. */
int keeper_main(const char *slot_folder);
