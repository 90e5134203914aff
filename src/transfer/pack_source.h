/* An inbox entry, which is a folder or an archive, as a list of files and a way to read each. */
#pragma once

#include "chunks.h"
#include "manifest.h"
#include "topofs/transfer/transfer.h"

struct pack_source {
    const struct transfer_job *job;
    int fd;
    bool is_archive;
    struct manifest *manifest; /* without topology.ini */
    GBytes *spec;
};

/*
 * Lists the entry, and checks its paths and limits. An archive's files are unpacked into the job's
 * `file`, from LIMIT_ARCHIVE_BYTES on, so that they can be read in any order. The caller writes
 * below that, and then truncates the file.
 */
struct pack_source *pack_source_open(const struct transfer_job *job, GError **error);
void pack_source_free(struct pack_source *entry);
DEFINE_SCOPED(pack_source)

/* Whether it is within a bundle's limits. */
bool pack_source_is_small(const struct pack_source *entry);
bool refuse_without_store(const struct transfer_job *job, GError **error);

/* Opens a folder of a folder entry, in its parent's descriptor. Returns -1 on failure. */
int pack_source_enter(int parent_fd, const struct manifest_entry *folder, GError **error);
/* Gives a file's bytes to `take`. An archive needs no `parent_fd`. */
bool pack_source_read(const struct pack_source *entry, int parent_fd,
                      const struct manifest_entry *file, chunk_fn *take, void *context,
                      GError **error);
