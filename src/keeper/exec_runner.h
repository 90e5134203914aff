/* The parent of one exec check's command. It is a child_task of the keeper. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum {
    EXEC_CAPTURED_BYTES = 200
};

/* The start of a stream. The rest is dropped. */
struct captured_output {
    char bytes[EXEC_CAPTURED_BYTES];
    size_t length;
};

struct exec_outcome {
    pid_t unfinished; /* the command, if the runner was killed before it had ended that; or 0 */
    int failure;      /* the errno for which the command did not start, or 0 */
    int wait_status;
    struct captured_output output;
    struct captured_output errors;
};

/* Takes a worker_config, and sends an exec_outcome. It returns once it has no descendant left. */
void exec_runner_main(const void *config, int socket);
