/* Turns a topology's command into the script that the shell runs. Pure. */
#pragma once

/*
 * Puts `exec` before a simple command, and leaves any other command as it is. Without `exec`, dash
 * would remain as the parent, and die of a signal that is meant for the worker. The caller frees
 * the result.
 */
char *shell_script_for(const char *command);
