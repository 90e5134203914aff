/* The limits that the manual states. They keep each record under ZooKeeper's 1 MB. */
#pragma once

#include "topofs/base/clock.h"

enum {
    KIB = 1024,
    MIB = 1024 * KIB,

    LIMIT_COMMAND_BYTES = 4 * KIB,
    LIMIT_DETAILS_BYTES = 16 * KIB, /* of a dry run's outcome */
    LIMIT_SPEC_BYTES = 64 * KIB,
    LIMIT_BUNDLE_BYTES = 512 * KIB,
    LIMIT_BUNDLE_FILES = 256,
    LIMIT_BUNDLE_PATH = 255,
    LIMIT_BUNDLE_LIST_BYTES = 160 * KIB,
    LIMIT_INBOX_MEMORY = 64 * MIB, /* what the inbox takes while state-dir takes nothing */
    LIMIT_PACKAGE_FILES = 200000,  /* files and links; as many folders may come with them */
    LIMIT_INLINE_PACKAGE_BYTES = LIMIT_BUNDLE_BYTES + LIMIT_BUNDLE_LIST_BYTES, /* compressed */
    LIMIT_DOWNLOADS = 64,
    LIMIT_USES = 16,
    LIMIT_LABELS = 32,
    LIMIT_RETRIES = 100,
    LIMIT_RUNS = 20, /* of a job, in `runs` */
    LIMIT_NAMED_PORTS = 8,
    LIMIT_CORES = 10000,
    LIMIT_DATA_FOLDERS = 1000, /* on one host */
    /* Of the signals that have been accepted, and that no supervisor has confirmed yet. */
    LIMIT_SIGNALS_FOR_WORKER = 64,
    LIMIT_SIGNALS_FOR_HOST = 1000,
    LIMIT_SIGNALS_FOR_TOPOLOGY = 2000,
    LIMIT_CHECK_PATH = KIB,

    LIMIT_SNAPSHOT_BYTES = 128 * MIB, /* for all of one user's open files */
    LIMIT_LOG_BYTES = 64 * KIB,
    LIMIT_LOG_SIZE = 512 * KIB,
    LIMIT_TROUBLE_BYTES = 256,
    LIMIT_ERRORS = 10,
    LIMIT_VERSIONS = 5,
    /* Keeps a listing of the audit folder within what zkCli.sh can read. */
    LIMIT_AUDIT_EVENTS = 50000,

    LIMIT_NAME = 64,
    LIMIT_COMPONENT_NAME = 32,
    LIMIT_HOST = 253,

    LIMIT_WORKERS = 1000,
    LIMIT_CLUSTER_WORKERS = 1000000,
    /* A mount renews its watch on each one's report in one packet. */
    LIMIT_SUPERVISORS = 10000,
    LIMIT_TASKS = 10000,
    LIMIT_COMPONENTS = 256,
    LIMIT_SLOTS = 1000,
    LIMIT_PORT = 65535,
};

#define GIB ((int64_t)1024 * MIB)
#define LIMIT_PACKAGE_BYTES (2 * GIB) /* unpacked */
#define LIMIT_MEMORY (100 * (1024 * GIB))
#define LIMIT_WAIT (30 * DAY)
