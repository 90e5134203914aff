/* Splits the writes to one descriptor into command lines, so that half a line never runs. Pure. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct lines {
    GString *text;  /* the unfinished line from earlier writes, followed by this write */
    size_t carried; /* the length of that unfinished line */
    size_t start;   /* of the line that lines_next gave last */
    size_t next;
    bool is_bare_command; /* the write has no newline and continues no line: it is one command */
};

void lines_init(struct lines *lines);
void lines_clear(struct lines *lines);

/* Call this only after all lines of the previous write have been taken or dropped. */
void lines_add_write(struct lines *lines, const char *bytes, size_t size);
/* Gives the next whole line, without its newline. Returns false if no whole line is left. */
bool lines_next(struct lines *lines, const char **line, size_t *length);
/* The same, but it skips blank lines and comments. */
bool lines_next_command(struct lines *lines, const char **line, size_t *length);
/* The text not yet taken. After the last whole line, the next write will continue this text. */
const char *lines_rest(const struct lines *lines, size_t *length);
/* How many bytes of this write come before the line that lines_next gave last. */
size_t lines_taken(const struct lines *lines);
/* Whether the next write will start in the middle of a line. */
bool lines_end_is_cut(const struct lines *lines);
void lines_drop_rest(struct lines *lines);
/* Restores the state from before this write. */
void lines_undo_write(struct lines *lines);
