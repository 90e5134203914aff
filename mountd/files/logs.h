/* `logs/WORKER`: fetched from the worker's host when it is read, so nothing flows otherwise. */
#pragma once

#include "../fs/node.h"

/* Makes the files in a topology's `logs`, if it has one, match its workers. */
void logs_update(struct mount *mount, const struct node *folder);
