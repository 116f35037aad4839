/* A model's fingerprint, as docs/formats/common.md defines it. */
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/parallel.h"
#include "base/size.h"
#include "formats/checkpoint/shards.h"

enum { BLOCK = 4096, RESIDENT_VALUES = 128 * BLOCK, SETTLING_SECONDS = 2 };

/* Anything larger would round to infinity in BF16. */
static const float LARGEST_WEIGHT = 0x1.fep127F;

typedef struct hashing {
    const mlpc_checkpoint *checkpoint;
    mlpc_digest *digests;
} hashing;

/* Low halves are left out where all are zero, so BF16 weights cost only their own size to hash. */
static void hash_block(mlpc_hasher *hasher, const float *values, size_t count) {
    uint16_t high[BLOCK];
    uint16_t low[BLOCK];
    uint32_t all_bits = 0;
#pragma omp simd reduction(| : all_bits)
    for (size_t index = 0; index < count; index++) {
        uint32_t bits;
        memcpy(&bits, &values[index], sizeof bits);
        high[index] = (uint16_t)(bits >> 16);
        low[index] = (uint16_t)bits;
        all_bits |= bits;
    }
    const uint8_t has_low = (uint16_t)all_bits != 0;
    mlpc_hasher_add(hasher, high, count * sizeof *high);
    mlpc_hasher_add(hasher, &has_low, 1);
    mlpc_hasher_add(hasher, low, has_low * count * sizeof *low);
}

mlpc_status mlpc_tensor_hash(const mlpc_array *array, const char *path, mlpc_digest *digest,
                             mlpc_error *error) {
    const size_t total = mlpc_array_count(array);
    size_t bad = total;
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (size_t first = 0; first < total && bad == total; first += BLOCK) {
        float values[BLOCK];
        const size_t count = mlpc_min(BLOCK, total - first);
        mlpc_floats_widen(values, array->values, array->dtype, first, count);
        const size_t found = mlpc_floats_find_beyond(values, count, LARGEST_WEIGHT);
        bad = found < count ? first + found : total;
        hash_block(&hasher, values, count);
        /* Every thread has a tensor, so together they must not hold them whole. */
        if (path != NULL && first % RESIDENT_VALUES == 0) {
            mlpc_mapping_evict(array->values, first * mlpc_dtype_describe(array->dtype).size);
        }
    }
    if (path != NULL) {
        mlpc_mapping_evict(array->values, mlpc_array_bytes(array));
    }
    MLPC_TRY(mlpc_hasher_end(&hasher, digest, error));
    MLPC_FAIL_IF(bad < total, error, MLPC_ERROR_INPUT,
                 "%s: %s has a NaN or an infinity in row %zu; use an undamaged copy of the model",
                 path != NULL ? path : "the model", array->name,
                 bad / mlpc_max(array->shape[1], 1));
    return MLPC_OK;
}

static mlpc_status hash_tensor(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    (void)scratch;
    const hashing *job = context;
    const mlpc_taken_tensor *tensor = &job->checkpoint->taken[index];
    return mlpc_tensor_hash(tensor->array, tensor->path, &job->digests[index], error);
}

void mlpc_fingerprint_add(mlpc_hasher *hasher, const mlpc_array *array, const mlpc_digest *digest) {
    const char *name = mlpc_tensor_bare_name(array->name);
    mlpc_hasher_add(hasher, name, strlen(name) + 1);
    mlpc_hasher_add(hasher, array->shape, array->axes * sizeof *array->shape);
    mlpc_hasher_add(hasher, digest->hex, MLPC_DIGEST_LENGTH);
}

static mlpc_status compute(mlpc_pool *pool, const mlpc_checkpoint *checkpoint, int threads,
                           mlpc_digest *fingerprint, mlpc_error *error) {
    hashing job = {checkpoint, MLPC_NEW(pool, mlpc_digest, checkpoint->taken_count)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_parallel(threads, checkpoint->taken_count, hash_tensor, &job, error));
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (size_t index = 0; index < checkpoint->taken_count; index++) {
        mlpc_fingerprint_add(&hasher, checkpoint->taken[index].array, &job.digests[index]);
    }
    return mlpc_hasher_end(&hasher, fingerprint, error);
}

/* Where this state of the files is remembered. False if it should not be: a file that has only just
 * changed could change again within the same tick of its clock, and one that was replaced
 * while the model loaded is not the one that is mapped. */
static bool locate_memo(const mlpc_checkpoint *checkpoint, mlpc_path *memo) {
    bool usable = true;
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (size_t index = 0; usable && index < checkpoint->taken_count; index++) {
        const mlpc_taken_tensor *tensor = &checkpoint->taken[index];
        struct stat file;
        usable = stat(tensor->path, &file) == 0 &&
                 checkpoint->opened_at - file.st_ctime > SETTLING_SECONDS;
        if (usable) {
            const uint64_t identity[] = {file.st_dev, file.st_ino, (uint64_t)file.st_size};
            mlpc_hasher_add(&hasher, tensor->array->name, strlen(tensor->array->name) + 1);
            mlpc_hasher_add(&hasher, identity, sizeof identity);
            mlpc_hasher_add(&hasher, &file.st_mtim, sizeof file.st_mtim);
            mlpc_hasher_add(&hasher, &file.st_ctim, sizeof file.st_ctim);
        }
    }
    mlpc_digest key;
    if (mlpc_hasher_end(&hasher, &key, NULL) != MLPC_OK || !usable) {
        return false;
    }
    const char *cache_home = getenv("XDG_CACHE_HOME");
    const bool has_cache_home = cache_home != NULL && cache_home[0] == '/';
    const char *home = has_cache_home ? cache_home : getenv("HOME");
    if (home != NULL) {
        *memo = mlpc_path_format("%s%s/mlp-cache/fingerprints/%s", home,
                                 has_cache_home ? "" : "/.cache", key.hex);
    }
    return home != NULL;
}

mlpc_status mlpc_checkpoint_fingerprint(const mlpc_checkpoint *checkpoint, const char *except,
                                        int threads, mlpc_digest *fingerprint, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_checkpoint part = *checkpoint;
    part.taken = MLPC_NEW(&pool, mlpc_taken_tensor, checkpoint->taken_count);
    part.taken_count = 0;
    for (size_t index = 0; part.taken != NULL && index < checkpoint->taken_count; index++) {
        if (fnmatch(except, checkpoint->taken[index].array->name, 0) != 0) {
            part.taken[part.taken_count++] = checkpoint->taken[index];
        }
    }
    MLPC_TRY(mlpc_pool_check(&pool, error));

    mlpc_path memo;
    const bool has_memo = locate_memo(&part, &memo);
    char *text;
    size_t size;
    if (has_memo &&
        mlpc_file_read(&pool, memo.text, MLPC_DIGEST_LENGTH, &text, &size, NULL) == MLPC_OK &&
        mlpc_digest_parse(text, fingerprint)) {
        return MLPC_OK;
    }
    MLPC_TRY(compute(&pool, &part, threads, fingerprint, error));
    /* A memo that cannot be written only costs the next run some time. */
    if (has_memo && mlpc_folder_create(mlpc_path_parent(memo.text).text, NULL) == MLPC_OK) {
        mlpc_file_write(memo.text, fingerprint->hex, MLPC_DIGEST_LENGTH, NULL);
    }
    return MLPC_OK;
}
