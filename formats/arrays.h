/* Named arrays, and the two containers that hold them: safetensors and npz. */
#ifndef MLPC_FORMATS_ARRAYS_H
#define MLPC_FORMATS_ARRAYS_H

#include "base/dtype.h"
#include "base/hash.h"
#include "base/pool.h"

enum { MLPC_MAX_AXES = 8 };

typedef struct mlpc_array {
    const char *name;
    mlpc_dtype dtype;
    size_t axes;
    size_t shape[MLPC_MAX_AXES];
    const void *values; /* row-major; in a mapped file they may be unaligned */
} mlpc_array;

static inline mlpc_array mlpc_array_1d(const char *name, mlpc_dtype dtype, const void *values,
                                       size_t count) {
    return (mlpc_array){name, dtype, 1, {count}, values};
}

static inline mlpc_array mlpc_array_2d(const char *name, mlpc_dtype dtype, const void *values,
                                       size_t rows, size_t columns) {
    return (mlpc_array){name, dtype, 2, {rows, columns}, values};
}

/* Both saturate at SIZE_MAX. */
size_t mlpc_array_count(const mlpc_array *array);
size_t mlpc_array_bytes(const mlpc_array *array);

/* A file's arrays, sorted by name. */
typedef struct mlpc_arrays {
    const char *path;
    mlpc_array *items;
    size_t count;
} mlpc_arrays;

/* For a container's reader: sorts the arrays and refuses a repeated name. */
mlpc_status mlpc_arrays_index(mlpc_arrays *arrays, mlpc_error *error);
const mlpc_array *mlpc_arrays_find(const mlpc_arrays *arrays, const char *name);

/* The length of an array's first axis; 0 if there is no such array. */
size_t mlpc_arrays_length(const mlpc_arrays *arrays, const char *name);

/* An array that one of our formats holds, and the struct member that points to its values. One
 * list of these describes a file to both its writer and its reader. */
typedef struct mlpc_field {
    mlpc_array array;   /* its `values` are not used */
    const void *member; /* the address of a pointer */
} mlpc_field;

#define MLPC_FIELD_1D(name, dtype, pointer, count)                                                 \
    ((mlpc_field){mlpc_array_1d(name, dtype, NULL, count), &(pointer)})
#define MLPC_FIELD_2D(name, dtype, pointer, rows, columns)                                         \
    ((mlpc_field){mlpc_array_2d(name, dtype, NULL, rows, columns), &(pointer)})

/* The fields' arrays, with the values that their members point to. */
void mlpc_fields_collect(mlpc_array *arrays, const mlpc_field *fields, size_t count);

/* Refuses values that mlpc_fields_bind would, before they are written to `path`. */
mlpc_status mlpc_fields_check(const char *path, const mlpc_field *fields, size_t count,
                              mlpc_error *error);

/* Points each field's member at its array in the file, after checking type, shape and alignment,
 * and that F32 values are finite. */
mlpc_status mlpc_fields_bind(const mlpc_arrays *arrays, const mlpc_field *fields, size_t count,
                             mlpc_error *error);

/* Maps the file for as long as `pool` lives. */
mlpc_status mlpc_safetensors_open(mlpc_pool *pool, const char *path, mlpc_arrays *arrays,
                                  mlpc_error *error);
/* For a table's: reads it into `pool`, where no later change to the file shows, and checks the hash
 * of those very bytes. */
mlpc_status mlpc_safetensors_read(mlpc_pool *pool, const char *path, const mlpc_digest *expected,
                                  mlpc_arrays *arrays, mlpc_error *error);
mlpc_status mlpc_safetensors_write(const char *path, const mlpc_field *fields, size_t count,
                                   mlpc_error *error);

/* Reads the whole file into `pool`, refusing one whose arrays pass `limit` bytes. */
mlpc_status mlpc_npz_read(mlpc_pool *pool, const char *path, size_t limit, mlpc_arrays *arrays,
                          mlpc_error *error);
/* The same arrays always give the same bytes. */
mlpc_status mlpc_npz_write(const char *path, const mlpc_field *fields, size_t count,
                           mlpc_error *error);
/* No less than the file that mlpc_npz_write makes. */
size_t mlpc_npz_size_bound(const mlpc_field *fields, size_t count);

#endif
