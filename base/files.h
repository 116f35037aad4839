/* Paths, whole files and folders. Every failure names the path. */
#ifndef MLPC_BASE_FILES_H
#define MLPC_BASE_FILES_H

#include <stdio.h>

#include "base/pool.h"

/* A path by value. One too long to fit stays too long, so the system refuses it. */
typedef struct mlpc_path {
    char text[4096 + 1];
} mlpc_path;

mlpc_path mlpc_path_format(const char *format, ...) MLPC_PRINTF(1);
mlpc_path mlpc_path_join(const char *folder, const char *name);
mlpc_path mlpc_path_parent(const char *path);
mlpc_path mlpc_path_name(const char *path); /* its last part, without slashes */

/* True for a relative path with no empty, "." or ".." part, backslash or control character. */
bool mlpc_path_stays_inside(const char *relative);

bool mlpc_path_exists(const char *path);
bool mlpc_folder_has(const char *folder, const char *name);
bool mlpc_path_is_folder(const char *path);
bool mlpc_path_same(const char *left, const char *right); /* follows symbolic and hard links */

/* `path`, or the nearest of its parents that exists. */
mlpc_path mlpc_path_nearest(const char *path);
/* Whether two paths lie on one file system, even if neither exists yet. */
bool mlpc_path_same_disk(const char *left, const char *right);

/* Absolute and ending in a slash, with the links resolved in as much of it as exists. */
mlpc_path mlpc_path_resolve(const char *path);
/* Whether `path` is `folder` or lies below it, even if neither exists yet. */
bool mlpc_path_lies_within(const char *path, const char *folder);

/* 0 if there is no such file. */
size_t mlpc_file_size(const char *path);

/* Opens a regular file for reading. The caller closes the descriptor. */
mlpc_status mlpc_file_open(const char *path, int *descriptor, size_t *size, mlpc_error *error);

/* Reads from a place in an open file, which other threads may be reading too. Allocates nothing. */
mlpc_status mlpc_file_read_at(int descriptor, const char *path, size_t offset, void *bytes,
                              size_t size, mlpc_error *error);

/* Reads a regular file of at most `limit` bytes into `pool`, with a NUL after it. */
mlpc_status mlpc_file_read(mlpc_pool *pool, const char *path, size_t limit, char **bytes,
                           size_t *size, mlpc_error *error);

/* Hands a regular file to `sink` a block at a time, so that its size costs no memory. */
typedef void (*mlpc_sink)(void *context, const void *bytes, size_t size);
mlpc_status mlpc_file_stream(const char *path, mlpc_sink sink, void *context, mlpc_error *error);

typedef struct mlpc_mapping {
    const unsigned char *bytes; /* NULL for an empty file */
    size_t size;
} mlpc_mapping;

/* Maps a regular file, read-only, until `pool` is cleared. A change to the file shows in it, and
 * cutting the file short makes it fault, so what a server goes on using must be read instead. */
mlpc_status mlpc_file_map(mlpc_pool *pool, const char *path, mlpc_mapping *mapping,
                          mlpc_error *error);

/* Lets the system reclaim the mapped pages inside a range. They are read again if touched. */
void mlpc_mapping_evict(const void *bytes, size_t size);

/* The name under which this thread writes a file until it is whole. */
mlpc_path mlpc_path_temporary(const char *path);
bool mlpc_path_is_temporary(const char *path);

/* Writes a file under a temporary name. Every successful open needs a close, which syncs and
 * renames the file or, if any write failed, removes it and reports the first failure. */
typedef struct mlpc_writer {
    mlpc_path path;
    mlpc_path temporary;
    FILE *stream;
    size_t size;
    int failure; /* errno */
} mlpc_writer;

mlpc_status mlpc_writer_open(mlpc_writer *writer, const char *path, mlpc_error *error);
void mlpc_writer_put(mlpc_writer *writer, const void *bytes, size_t size);
mlpc_status mlpc_writer_close(mlpc_writer *writer, mlpc_error *error);

/* Open, put and close in one call. */
mlpc_status mlpc_file_write(const char *path, const void *bytes, size_t size, mlpc_error *error);

/* Gives a file a second name, and that its folder, or copies it where there are no hard links. It
 * leaves a file that is there already. */
mlpc_status mlpc_file_link(const char *from, const char *to, mlpc_error *error);

/* Flushes a file's bytes, or a folder's entries, to the disk. */
mlpc_status mlpc_path_sync(const char *path, mlpc_error *error);

/* Removes a file or a whole folder, following no link. An absent path is no failure. */
mlpc_status mlpc_path_remove(const char *path, mlpc_error *error);

/* Creates a folder and its missing parents. */
mlpc_status mlpc_folder_create(const char *path, mlpc_error *error);

/* A new private folder in `parent`, or TMPDIR for NULL, which goes with all that it holds when
 * `pool` is cleared. */
mlpc_status mlpc_folder_temporary(mlpc_pool *pool, const char *parent, const char **path,
                                  mlpc_error *error);
/* TMPDIR, or its default. */
const char *mlpc_temporary_place(void);
#define MLPC_TEMPORARY_PATTERN "mlp-cache-XXXXXX"

typedef struct mlpc_names {
    const char **items;
    size_t count;
} mlpc_names;

/* The names in a folder, sorted bytewise, in `pool`. */
mlpc_status mlpc_folder_list(mlpc_pool *pool, const char *path, mlpc_names *names,
                             mlpc_error *error);
/* The relative paths of all that is below a folder and is not one itself. */
mlpc_status mlpc_folder_list_files(mlpc_pool *pool, const char *path, mlpc_names *files,
                                   mlpc_error *error);
/* Their sizes together; 0 if they cannot be listed. */
size_t mlpc_folder_bytes(const char *path);
/* Removes the folders below it that hold no file. */
void mlpc_folder_remove_empty(const char *path);

#endif
