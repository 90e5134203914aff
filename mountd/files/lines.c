#include "lines.h"

#include "topofs/spec/command.h"

void lines_init(struct lines *lines)
{
    *lines = (struct lines){ .text = g_string_new(NULL) };
}

void lines_clear(struct lines *lines)
{
    g_string_free(lines->text, true);
}

void lines_add_write(struct lines *lines, const char *bytes, size_t size)
{
    g_string_erase(lines->text, 0, (gssize)lines->next);
    lines->carried = lines->text->len;
    lines->start = lines->next = 0;
    lines->is_bare_command = lines->carried == 0 && !memchr(bytes, '\n', size);
    g_string_append_len(lines->text, bytes, (gssize)size);
}

const char *lines_rest(const struct lines *lines, size_t *length)
{
    *length = lines->text->len - lines->next;
    return lines->text->str + lines->next;
}

bool lines_next(struct lines *lines, const char **line, size_t *length)
{
    *line = lines_rest(lines, length);
    const char *newline = memchr(*line, '\n', *length);
    if (*length == 0 || (!newline && !lines->is_bare_command))
        return false;
    if (newline)
        *length = (size_t)(newline - *line);
    lines->start = lines->next;
    lines->next += *length + (newline != NULL);
    return true;
}

bool lines_next_command(struct lines *lines, const char **line, size_t *length)
{
    while (lines_next(lines, line, length)) {
        if (!command_is_blank(*line, *length))
            return true;
    }
    return false;
}

size_t lines_taken(const struct lines *lines)
{
    return lines->start > lines->carried ? lines->start - lines->carried : 0;
}

bool lines_end_is_cut(const struct lines *lines)
{
    return !lines->is_bare_command && lines->text->str[lines->text->len - 1] != '\n';
}

void lines_drop_rest(struct lines *lines)
{
    lines->next = lines->text->len;
}

void lines_undo_write(struct lines *lines)
{
    g_string_truncate(lines->text, lines->carried);
    lines->start = lines->next = 0;
}
