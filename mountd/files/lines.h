/* Cuts the writes to one descriptor into command lines, so that no part of a line ever runs. Pure.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct lines {
    GString *text;  /* what was held from earlier writes, and then this write */
    size_t carried; /* the length of what was held */
    size_t start;   /* of the line that lines_next gave last */
    size_t next;
    bool is_bare_command; /* the text is one command, with no newline */
};

void lines_init(struct lines *lines);
void lines_clear(struct lines *lines);

/* Once the last write's lines have all been taken, or dropped. */
void lines_add_write(struct lines *lines, const char *bytes, size_t size);
/* The next whole line, without its newline. False if no more than a part of one remains. */
bool lines_next(struct lines *lines, const char **line, size_t *length);
/* What remains. After the last line, that is the start of one that waits for the next write. */
const char *lines_rest(const struct lines *lines, size_t *length);
/* How many bytes of this write come before the line that lines_next gave last. */
size_t lines_taken(const struct lines *lines);
/* Whether the next write will start in the middle of a line. */
bool lines_end_is_cut(const struct lines *lines);
void lines_drop_rest(struct lines *lines);
/* Goes back to what was held before this write. */
void lines_undo_write(struct lines *lines);
