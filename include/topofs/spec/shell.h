/* A topology's command, as the shell gets it. Pure. */
#pragma once

/*
 * Puts `exec` before a simple command, and leaves any other as it is: dash would stay as the
 * parent, and die of a signal meant for the worker. The caller frees the result.
 */
char *shell_script_for(const char *command);
