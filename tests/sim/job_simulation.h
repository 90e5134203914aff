#pragma once

/* Jobs beside one service, under every fault, in a world that has just started. */
void simulate_jobs(void);
