/* Files: whole reads, atomic writes, folders and paths. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/memory.h"

typedef struct {
    char text[PATH_MAX];
} Path;

[[gnu::format(printf, 3, 4)]]
bool path_format(Path *path, Error *error, const char *format, ...);

/* The part after the last '/'. */
const char *path_name(const char *path);

/* Whether it exists, and is no folder. */
bool path_is_file(const char *path);

/* Whether both paths lead to one file that exists. */
bool path_is_same_file(const char *a, const char *b);

/* Replaces the buffer's contents with the file's, if it has at most `limit` bytes. */
bool file_read(const char *path, size_t limit, Buffer *contents, Error *error);

/* Word number `index` of a small file such as the kernel's, as a number; 0 if it is none. */
double file_number(const char *folder, const char *name, int index);

/* Creates the folder and any missing parents. */
bool folder_create(const char *path, Error *error);

/* Creates it too, and waits for other processes. Closing the result unlocks it; -1 is a failure. */
int folder_lock(const char *path, Error *error);

/* Changes whenever the file does. Zero if there is none. */
typedef struct {
    uint64_t inode, size, seconds, nanoseconds;
} FileStamp;

FileStamp file_stamp(const char *path);
bool file_stamp_equal(FileStamp a, FileStamp b);

/* A file that appears under its name only when it is complete. */
typedef struct {
    FILE *stream;
    Path path, temporary;
} AtomicFile;

bool atomic_file_open(AtomicFile *file, const char *path, Error *error);
bool atomic_file_write(AtomicFile *file, const void *data, size_t size, Error *error);
bool atomic_file_commit(AtomicFile *file, Error *error);

/* Call it after every open. It removes what was not committed. */
void atomic_file_close(AtomicFile *file);

bool file_write(const char *path, const void *data, size_t size, Error *error);

/* The same, for a file that only its owner may read. */
bool file_write_secret(const char *path, const void *data, size_t size, Error *error);
