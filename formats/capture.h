/* A capture: each layer's MLP inputs and outputs in HDF5, and where each row came from.
 * docs/formats/capture.md specifies it. Use it from one thread at a time, as HDF5 requires. */
#ifndef MLPC_FORMATS_CAPTURE_H
#define MLPC_FORMATS_CAPTURE_H

#include "base/files.h"
#include "formats/corpus.h"
#include "formats/origin.h"
#include "formats/samples.h"

#define MLPC_CAPTURE_MARKER "capture.json"

/* Row i of every layer's file is this position of this document. */
typedef struct mlpc_capture_rows {
    size_t count;
    const uint32_t *documents;
    const uint32_t *positions;
    const uint8_t *kinds;
} mlpc_capture_rows;

typedef struct mlpc_capture {
    const char *folder;
    mlpc_origin origin;
    mlpc_layers layers;
    mlpc_corpus corpus;
    mlpc_capture_rows rows;
} mlpc_capture;

/* Shell patterns for a capture's own files, ending with NULL. */
extern const char *const mlpc_capture_files[];

/* Writes all but the layers' files. */
mlpc_status mlpc_capture_write_index(const mlpc_capture *capture, mlpc_error *error);
mlpc_status mlpc_capture_open(mlpc_pool *pool, const char *folder, mlpc_capture *capture,
                              mlpc_error *error);

/* Some of a capture's rows, numbered by document and position, so that their order does not depend
 * on the batches in which they were collected. */
typedef struct mlpc_selection {
    size_t count;
    const size_t *rows;
    const uint32_t *documents;
    const size_t *slots; /* for each row of the capture, its number here, or SIZE_MAX */
} mlpc_selection;

/* Selects the rows at `first_position` and later of the documents that `wanted` marks. */
mlpc_status mlpc_capture_select(mlpc_pool *pool, const mlpc_capture *capture, const bool *wanted,
                                size_t first_position, mlpc_selection *selection,
                                mlpc_error *error);

/* Reads the selected rows of one layer into `pool`, refusing any that is not finite. */
mlpc_status mlpc_capture_read(mlpc_pool *pool, const mlpc_capture *capture, size_t layer,
                              const mlpc_selection *selection, mlpc_samples *samples,
                              mlpc_error *error);

/* Streams rows to one layer's file, holding one chunk in memory. `pool` owns the writer. */
typedef struct mlpc_capture_writer mlpc_capture_writer;

mlpc_status mlpc_capture_writer_create(mlpc_pool *pool, const char *folder, size_t layer,
                                       size_t width, mlpc_capture_writer **writer,
                                       mlpc_error *error);
/* Refuses a row that is not finite, or is too large. */
mlpc_status mlpc_capture_writer_add(mlpc_capture_writer *writer, const float *input,
                                    const float *output, float state_energy, mlpc_error *error);
mlpc_status mlpc_capture_writer_finish(mlpc_capture_writer *writer, mlpc_error *error);

#endif
