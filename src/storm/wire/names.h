/* Storm's names as the tree spells them. Pure. The caller frees each result. */
#pragma once

/* A name that is safe as a file name, in logfmt and in a command, and that no other name shares. */
char *storm_name_escape(const char *name);

/* The name within a topology's id, NAME-COUNTER-EPOCH, unescaped. */
char *storm_name_of_id(const char *id);

/* The escaped name of the component that a node under errors/ID is called after. */
char *storm_name_of_error_folder(const char *folder);
