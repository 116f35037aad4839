/* A capture: each layer's MLP inputs and outputs in HDF5, and where each row came from.
 * docs/formats/capture.md specifies it. Use it from one thread at a time, as HDF5 requires. */
#ifndef MLPC_FORMATS_CAPTURE_H
#define MLPC_FORMATS_CAPTURE_H

#include "base/files.h"
#include "formats/corpus.h"
#include "formats/origin.h"
#include "formats/samples.h"
#include "formats/saved.h"

#define MLPC_CAPTURE_MARKER "capture.json"

/* Row i of every layer's file is this position of this document. */
typedef struct mlpc_capture_rows {
    size_t count;
    const uint32_t *documents;
    const uint32_t *positions;
    const uint8_t *kinds;
} mlpc_capture_rows;

enum { MLPC_MAX_SHARDS = 1 << 16 };

/* One of `count` captures that together are one; all zeros for a whole capture. */
typedef struct mlpc_shard {
    size_t index;
    size_t count;
    uint64_t draw; /* a key of all their documents and rows */
} mlpc_shard;

static inline bool mlpc_shards_belong_together(const mlpc_shard *left, const mlpc_shard *right) {
    return left->count > 0 && left->count == right->count && left->draw == right->draw;
}

typedef struct mlpc_capture {
    const char *folder;
    mlpc_origin origin;
    mlpc_layers layers;
    mlpc_corpus corpus;
    mlpc_capture_rows rows;
    mlpc_shard shard;
} mlpc_capture;

/* Shell patterns for a capture's own files, ending with NULL. */
extern const char *const mlpc_capture_files[];

mlpc_path mlpc_capture_layer_path(const char *folder, size_t layer);

/* Bounds on a layer's file, which hold even if nothing compresses, and on all the other files. */
size_t mlpc_capture_layer_bytes(size_t rows, size_t width);
size_t mlpc_capture_index_bytes(size_t documents, size_t tokens, size_t rows);

/* The share of that bound that a real model's layer takes. */
#define MLPC_USUAL_COMPRESSION 0.69

/* Syncs the layers' files, and writes the others. */
mlpc_status mlpc_capture_write_index(const mlpc_capture *capture, mlpc_error *error);
mlpc_status mlpc_capture_open(mlpc_pool *pool, const char *folder, mlpc_capture *capture,
                              mlpc_error *error);

/* Opens each layer's file, which finds one that is missing or cut short. */
mlpc_status mlpc_capture_check_layers(const mlpc_capture *capture, mlpc_error *error);

/* Some of a capture's rows, numbered by document and position, so that their order does not depend
 * on the batches in which they were collected. */
typedef struct mlpc_selection {
    const mlpc_capture *capture;
    size_t count;
    size_t *rows;
    uint32_t *documents;
    size_t *slots; /* for each row of the capture, its number here, or SIZE_MAX */
} mlpc_selection;

enum { MLPC_SELECTION_ROW_BYTES = 2 * sizeof(size_t) + 2 * sizeof(uint32_t) + 1 };

/* Selects the rows at `first_position` and later of the documents that `wanted` marks. */
mlpc_status mlpc_capture_select(mlpc_pool *pool, const mlpc_capture *capture, const bool *wanted,
                                size_t first_position, mlpc_selection *selection,
                                mlpc_error *error);

/* Keeps `count` of the selected rows, spread evenly over them. */
void mlpc_selection_thin(mlpc_selection *selection, size_t count);

/* Reads one layer's rows into `pool`, one selection after another, refusing any that is not finite.
 * The captures are of one model. */
mlpc_status mlpc_capture_read(mlpc_pool *pool, const mlpc_selection *selections, size_t count,
                              size_t layer, int threads, mlpc_samples *samples, mlpc_error *error);
size_t mlpc_capture_read_memory(size_t rows, size_t width, int threads);

/* Streams rows to the files of a capture's layers. `pool` owns the writer. */
typedef struct mlpc_capture_writer mlpc_capture_writer;

/* Each layer may be given `burst` rows from one flush to the next. With `saved`, which may be NULL
 * and is indexed by layer, it goes on with the files of an earlier writer. */
mlpc_status mlpc_capture_writer_create(mlpc_pool *pool, const mlpc_capture *capture, size_t burst,
                                       int threads, const mlpc_saved *saved,
                                       mlpc_capture_writer **result, mlpc_error *error);
size_t mlpc_capture_writer_memory(size_t width, size_t layer_count, size_t burst, int threads);

/* Refuses a row that is not finite, or is too large. */
mlpc_status mlpc_capture_writer_add(mlpc_capture_writer *writer, size_t layer, const float *input,
                                    const float *output, float state_energy, mlpc_error *error);
/* Compresses and writes the chunks that are full, a layer on each thread. */
mlpc_status mlpc_capture_writer_flush(mlpc_capture_writer *writer, mlpc_error *error);
/* After a flush: what a later writer needs besides a layer's file, even if that is never closed. */
void mlpc_capture_writer_save(const mlpc_capture_writer *writer, size_t layer, mlpc_buffer *state);
size_t mlpc_capture_saved_bytes(size_t rows, size_t width, size_t layer_count);
/* No less than the files would take if they were finished now. */
size_t mlpc_capture_writer_size(const mlpc_capture_writer *writer);
/* Gives a layer up, and removes its file. */
mlpc_status mlpc_capture_writer_drop(mlpc_capture_writer *writer, size_t layer, mlpc_error *error);
mlpc_status mlpc_capture_writer_finish(mlpc_capture_writer *writer, mlpc_error *error);

#endif
