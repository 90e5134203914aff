/* The formats in which a cluster is stored: see docs/zookeeper.md. This release works in both. */
#pragma once

enum {
    FORMAT_1 = 1,
    FORMAT_2 = 2,
    FORMAT_NEWEST = FORMAT_2,
};
