/* A model's weights in safetensors, as one file or as shards with an index, memory-mapped. */
#ifndef MLPC_FORMATS_CHECKPOINT_H
#define MLPC_FORMATS_CHECKPOINT_H

#include "base/hash.h"
#include "formats/arrays.h"

/* GPT-2's tensors are saved with and without this, so a fingerprint leaves it out. */
#define MLPC_OPTIONAL_PREFIX "transformer."

/* The name by which a fingerprint knows, and orders, a tensor. */
const char *mlpc_tensor_bare_name(const char *name);

typedef struct mlpc_checkpoint mlpc_checkpoint;

/* `pool` owns the checkpoint and its mappings. Tensors have their names in the published model:
 * saving a fine-tune may have repeated "language_model.", or put the vision tower inside it. */
mlpc_status mlpc_checkpoint_open(mlpc_pool *pool, const char *folder, mlpc_checkpoint **result,
                                 mlpc_error *error);

bool mlpc_checkpoint_has(const mlpc_checkpoint *checkpoint, const char *name);

/* Every tensor once, from the file that the index names for it. */
mlpc_status mlpc_checkpoint_list(mlpc_pool *pool, const mlpc_checkpoint *checkpoint,
                                 mlpc_arrays *arrays, mlpc_error *error);

/* The values of all its tensors. `largest` is all zeros if there is none. `except` is a shell
 * pattern for names. */
size_t mlpc_checkpoint_count_values(const mlpc_checkpoint *checkpoint, const char *except,
                                    mlpc_array *largest);

/* Whether both tensors are there and hold the same floating-point values, in whatever dtypes. */
bool mlpc_checkpoint_are_copies(const mlpc_checkpoint *checkpoint, const char *left_name,
                                const char *right_name);

/* Finds a floating-point tensor [rows, columns], or [rows] if `columns` is 0, and counts it among
 * those that the model uses. All the axes after the first count as its columns. */
mlpc_status mlpc_checkpoint_take(mlpc_checkpoint *checkpoint, const char *name, size_t rows,
                                 size_t columns, const mlpc_array **tensor, mlpc_error *error);

/* The tensors that were not taken, of those whose names match `pattern`; `first` is one's name. */
size_t mlpc_checkpoint_count_left(const mlpc_checkpoint *checkpoint, const char *pattern,
                                  const char **first);

/* A hash of the names, shapes and values of the tensors taken so far, whatever their dtype and
 * shard, but for those whose names match `except`. Refuses a NaN or an infinity. The result is
 * remembered by the files' sizes and times. */
mlpc_status mlpc_checkpoint_fingerprint(const mlpc_checkpoint *checkpoint, const char *except,
                                        int threads, mlpc_digest *fingerprint, mlpc_error *error);

/* Its two steps, for tensors in any memory. `path` names the file that the values are mapped from,
 * whose pages are then let go; it must be NULL for other memory. */
mlpc_status mlpc_tensor_hash(const mlpc_array *array, const char *path, mlpc_digest *digest,
                             mlpc_error *error);
void mlpc_fingerprint_add(mlpc_hasher *hasher, const mlpc_array *array, const mlpc_digest *digest);

#endif
