/* The random faults of a simulation. */
#pragma once

/* Of the mounts: short, so that most faults outlast some of them. */
#define SETTINGS                                                                 \
    "monitor-interval=1,heartbeat-timeout=3,launch-timeout=4,session-timeout=2," \
    "command-timeout=4,cleanup-interval=3,avoid-period=5"

void cause_fault(void);
/* Also gives the cluster time to mend. */
void end_faults(void);
