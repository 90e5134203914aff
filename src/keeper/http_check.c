#include "http_check.h"

#include <glib.h>

/* How a status line starts. Each # is a digit. */
static const char status_pattern[] = "HTTP/1.# ###";

enum {
    STATUS_COLUMN = sizeof "HTTP/1.# " - 1,
    SWITCHING_PROTOCOLS = 101,
};

char *http_check_request(const char *address, const char *path)
{
    return g_strdup_printf("GET %s HTTP/1.1\r\n"
                           "Host: %s\r\n"
                           "User-Agent: topofs-check\r\n"
                           "Accept: */*\r\n"
                           "Connection: close\r\n"
                           "\r\n",
                           path, address);
}

/* A 1xx answer has no body, so the next answer starts after its first empty line. */
static void skip_interim(struct http_reader *reader, char byte)
{
    if (byte == '\n') {
        reader->in_interim = reader->column > 0;
        reader->column = 0;
    } else if (byte != '\r') {
        reader->column++;
    }
}

static enum http_progress end_status(struct http_reader *reader, char byte)
{
    if (byte != ' ' && byte != '\r' && byte != '\n')
        return HTTP_MALFORMED;
    if (reader->status / 100 != 1 || reader->status == SWITCHING_PROTOCOLS)
        return HTTP_HAS_STATUS;
    reader->status = 0;
    skip_interim(reader, byte);
    reader->in_interim = true;
    return HTTP_INCOMPLETE;
}

static enum http_progress read_byte(struct http_reader *reader, char byte)
{
    if (++reader->total > HTTP_STATUS_WITHIN_BYTES)
        return HTTP_TOO_LONG;
    if (reader->in_interim) {
        skip_interim(reader, byte);
        return HTTP_INCOMPLETE;
    }
    char wanted = status_pattern[reader->column];
    if (wanted == '\0')
        return end_status(reader, byte);
    if (wanted == '#' ? !g_ascii_isdigit(byte) : byte != wanted)
        return HTTP_MALFORMED;
    if (reader->column++ >= STATUS_COLUMN)
        reader->status = 10 * reader->status + g_ascii_digit_value(byte);
    return HTTP_INCOMPLETE;
}

enum http_progress http_check_read(struct http_reader *reader, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && reader->progress == HTTP_INCOMPLETE; i++)
        reader->progress = read_byte(reader, bytes[i]);
    return reader->progress;
}

bool http_check_passes(int status)
{
    return status >= 200 && status < 400;
}
