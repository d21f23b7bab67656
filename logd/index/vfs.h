/* SQLite's files, through the storage seam and with a checksum on every page. SQLite alone takes a
 * damaged page for one that lacks a row, and a run that is not found could be begun a second time.
 * It serves the connections of one database in one process, in WAL mode. */
#ifndef NIGHTLOG_INDEX_VFS_H
#define NIGHTLOG_INDEX_VFS_H

#include "base/io.h"

#define VFS_PAGE_BYTES 4096
#define VFS_CHECKSUM_BYTES 8 /* The database must reserve that much of each page. */

struct vfs;

struct vfs *vfs_create(const struct io *io); /* NULL if memory ran out. */
const char *vfs_name(const struct vfs *vfs);
void vfs_free(struct vfs *vfs); /* Once its connections are closed. Accepts NULL. */

#endif
