/* Converts Storm's names to those that the mount shows. Pure. The caller frees each result. */
#pragma once

/* The result is safe as a file name, in logfmt and in a command. Different names stay different. */
char *storm_name_escape(const char *name);

/* Returns the NAME in a topology's id, which is NAME-COUNTER-EPOCH. It is not escaped. */
char *storm_name_of_id(const char *id);

/* Returns the escaped name of the component that a node under errors/ID belongs to. */
char *storm_name_of_error_folder(const char *folder);
