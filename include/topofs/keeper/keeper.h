/*
 * A keeper is the parent of one worker, and outlives the supervisor that started it as
 * `topofs-supervisor --keeper SLOT_FOLDER`, with a charter in that folder and two descriptors.
 *
 * Its socket carries packets. The keeper sends the worker's report on each new connection and after
 * each change. The supervisor sends the name of the topology's status, or KEEPER_STOP. Either may
 * be the newer program, so a keeper passes over what it does not know.
 */
#pragma once

#include "topofs/base/process.h"

#define KEEPER_PROGRAM "topofs-keeper"
#define KEEPER_OPTION "--keeper"
#define KEEPER_STOP "stop"
/* No keeper knows this word, but one that runs takes it off its socket. */
#define KEEPER_PING "ping"

enum {
    KEEPER_LOCK_FD = PROCESS_FIRST_PASSED_FD, /* the slot's lock, which holds the process record */
    KEEPER_LISTENER_FD,
    KEEPER_PACKET_BYTES = 16 * 1024,
};

/* Returns the exit status, once it has been told to stop and the worker is gone. */
int keeper_main(const char *slot_folder);
