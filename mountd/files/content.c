#include "content.h"

#include "topofs/base/limits.h"

enum {
    /* Small entries have this much before they try the spool, and this much more if it fails. */
    SMALL_ENTRIES_MEMORY = 8 * MIB,
    LARGEST_CLASS = SPOOL_SIZE_CLASSES - 1,
};

/* The part of a range that lies in one chunk. */
struct piece {
    uint32_t index;
    size_t start; /* within the chunk */
    size_t length;
};

/* A file's chunks grow up to the largest size, so that a short file and a long one both have few.
 */
static unsigned class_of(uint32_t index)
{
    return MIN(index, (unsigned)LARGEST_CLASS);
}

static struct piece first_piece(size_t offset, size_t length)
{
    uint32_t index = 0;
    for (; index < LARGEST_CLASS && offset >= spool_chunk_size(index); index++)
        offset -= spool_chunk_size(index);
    size_t size = spool_chunk_size(index);
    size_t start = offset % size;
    return (struct piece){ index + (uint32_t)(offset / size), start, MIN(length, size - start) };
}

static off_t chunk_at(const struct content *content, uint32_t index)
{
    return index < content->count ? content->chunks[index] : 0;
}

static void release_chunk(struct spool *spool, struct content *content, uint32_t index)
{
    if (chunk_at(content, index) == 0)
        return;
    spool_release(spool, class_of(index), content->chunks[index]);
    content->chunks[index] = 0;
}

static int ensure_chunk(struct spool *spool, struct content *content, uint32_t index)
{
    if (index >= content->count) {
        content->chunks = g_renew(off_t, content->chunks, index + 1);
        while (content->count <= index)
            content->chunks[content->count++] = 0;
    }
    off_t *chunk = &content->chunks[index];
    return *chunk ? 0 : spool_allocate(spool, class_of(index), chunk);
}

static int write_spooled(struct spool *spool, struct content *content, size_t offset,
                         const char *bytes, size_t length)
{
    int error = 0;
    for (size_t done = 0; !error && done < length;) {
        struct piece piece = first_piece(offset + done, length - done);
        error = ensure_chunk(spool, content, piece.index);
        if (!error)
            error = spool_write(spool, content->chunks[piece.index] + (off_t)piece.start,
                                bytes ? bytes + done : NULL, piece.length);
        done += piece.length;
    }
    return error;
}

static int zero_spooled(struct spool *spool, struct content *content, size_t offset, size_t length)
{
    int error = 0;
    for (size_t done = 0; !error && done < length;) {
        struct piece piece = first_piece(offset + done, length - done);
        if (piece.index >= content->count)
            break;
        off_t chunk = content->chunks[piece.index];
        if (piece.length == spool_chunk_size(class_of(piece.index)))
            release_chunk(spool, content, piece.index);
        else if (chunk)
            error = spool_zero(spool, chunk + (off_t)piece.start, piece.length);
        done += piece.length;
    }
    return error;
}

static void resize_memory(struct content_storage *storage, struct content *content, size_t count)
{
    content->bytes = g_realloc(content->bytes, count);
    if (count > content->count)
        memset(content->bytes + content->count, 0, count - content->count);
    storage->memory = storage->memory - content->count + count;
    content->count = (uint32_t)count;
}

/* Drops what is stored from `offset` on, and leaves the size alone. */
static int cut(struct content_storage *storage, struct content *content, size_t offset)
{
    if (content->is_spooled)
        return zero_spooled(storage->spool, content, offset, SIZE_MAX - offset);
    resize_memory(storage, content, MIN(offset, content->count));
    return 0;
}

void content_clear(struct content_storage *storage, struct content *content)
{
    cut(storage, content, 0);
    g_free(content->bytes);
    *content = (struct content){ 0 };
}

/* Writes to a copy in the spool, which replaces the content only if all of it is stored. */
static int move_and_write(struct content_storage *storage, struct content *content, size_t offset,
                          const char *bytes, size_t length)
{
    struct content copy = { .size = content->size, .is_spooled = true };
    int error = write_spooled(storage->spool, &copy, offset, bytes, length);
    /* The old bytes go around the new ones. They come second, so that a full disk shows early. */
    size_t before = bytes ? MIN(offset, content->count) : content->count;
    size_t after = bytes ? offset + length : content->count;
    if (!error)
        error = write_spooled(storage->spool, &copy, 0, content->bytes, before);
    if (!error && after < content->count)
        error = write_spooled(storage->spool, &copy, after, content->bytes + after,
                              content->count - after);
    content_clear(storage, error ? &copy : content);
    if (!error)
        *content = copy;
    return error;
}

static int write_unspooled(struct content_storage *storage, struct content *content, size_t offset,
                           const char *bytes, size_t length, bool in_small_entry)
{
    size_t count = MAX(offset + length, content->count);
    size_t growth = count - content->count;
    size_t reserve = in_small_entry ? SMALL_ENTRIES_MEMORY : 0;
    if (growth > 0 && storage->memory + growth > reserve) {
        int error = move_and_write(storage, content, offset, bytes, length);
        if (!error || storage->memory + growth > LIMIT_INBOX_MEMORY + reserve)
            return error;
    }
    resize_memory(storage, content, count);
    if (bytes)
        memcpy(content->bytes + offset, bytes, length);
    return 0;
}

int content_write(struct content_storage *storage, struct content *content, size_t offset,
                  const char *bytes, size_t length, bool in_small_entry)
{
    if (length == 0)
        return 0;
    int error = content->is_spooled
                    ? write_spooled(storage->spool, content, offset, bytes, length)
                    : write_unspooled(storage, content, offset, bytes, length, in_small_entry);
    if (error)
        cut(storage, content, content->size);
    else
        content->size = MAX(content->size, offset + length);
    return error;
}

int content_read(struct content_storage *storage, const struct content *content, size_t offset,
                 char *bytes, size_t length)
{
    memset(bytes, 0, length);
    if (!content->is_spooled) {
        if (offset < content->count)
            memcpy(bytes, content->bytes + offset, MIN(length, content->count - offset));
        return 0;
    }
    int error = 0;
    for (size_t done = 0; !error && done < length;) {
        struct piece piece = first_piece(offset + done, length - done);
        off_t chunk = chunk_at(content, piece.index);
        if (chunk)
            error =
                spool_read(storage->spool, chunk + (off_t)piece.start, bytes + done, piece.length);
        done += piece.length;
    }
    return error;
}

int content_zero(struct content_storage *storage, struct content *content, size_t offset,
                 size_t length)
{
    if (offset >= content->size)
        return 0;
    if (content->is_spooled)
        return zero_spooled(storage->spool, content, offset, length);
    if (offset < content->count)
        memset(content->bytes + offset, 0, MIN(length, content->count - offset));
    return 0;
}

int content_resize(struct content_storage *storage, struct content *content, size_t size)
{
    if (size == 0) {
        content_clear(storage, content);
        return 0;
    }
    int error = size < content->size ? cut(storage, content, size) : 0;
    if (!error)
        content->size = size;
    return error;
}

size_t content_memory_room(const struct content_storage *storage)
{
    return LIMIT_INBOX_MEMORY - MIN(storage->memory, (size_t)LIMIT_INBOX_MEMORY);
}
