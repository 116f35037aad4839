#include "model/footprint.h"

#include <sys/stat.h>

#include "base/size.h"

enum {
    /* A tokenizer is parsed into a tree of about this many times its file's size. */
    TOKENIZER_GROWTH = 16,
    /* A row of a session's buffers has no more floats than this many times the width. */
    SESSION_WIDTHS = 16,
    HUGE_PAGE = 2 << 20,
};

static size_t file_size(const char *folder, const char *name) {
    struct stat facts;
    return stat(mlpc_path_join(folder, name).text, &facts) == 0 ? (size_t)facts.st_size : 0;
}

size_t mlpc_session_bytes(size_t vocabulary, size_t width) {
    return sizeof(float) *
           (vocabulary * 2 * MLPC_BATCH_LOGITS + width * SESSION_WIDTHS * MLPC_BATCH_ROWS);
}

size_t mlpc_device_reserve(mlpc_backend *device) {
    return mlpc_min(device->free_bytes(device) / 2, (size_t)8 << 30);
}

mlpc_status mlpc_footprint_check_device(mlpc_backend *device, size_t needed, const char *job,
                                        const char *remedy, mlpc_error *error) {
    const size_t available = device->free_bytes(device);
    MLPC_TRY(device->finish(device, error));
    MLPC_FAIL_IF(needed > available, error, MLPC_ERROR_MEMORY,
                 "%s: %s needs %s of GPU memory, and %s is free; free some, or %s", device->name,
                 job, mlpc_size_format(needed).text, mlpc_size_format(available).text, remedy);
    return MLPC_OK;
}

static size_t weight_bytes(const mlpc_model *model, size_t values) {
    const mlpc_run_choices *choices = &model->choices;
    return choices->is_mixed ? (size_t)(choices->plan->summary.bits / 8 * (double)values)
                             : mlpc_weight_bytes(choices->weights, values);
}

/* The largest tensor is the embedding, which is copied, or the head, which is mapped whole while it
 * is repacked before that. Engram's tables are copied too, and stay on the host. */
mlpc_status mlpc_footprint_check_load(const mlpc_model *model, const mlpc_checkpoint *checkpoint,
                                      mlpc_error *error) {
    static const char ALWAYS_BF16[] = "@(*visual.*|*vision_model.*|*connector.*|engram.*)";
    mlpc_array largest;
    const size_t narrow = mlpc_checkpoint_count_values(checkpoint, ALWAYS_BF16, &largest);
    const size_t values =
        mlpc_checkpoint_count_values(checkpoint, "engram.*.tables.weight", &largest);
    mlpc_array any;
    const size_t tables =
        (mlpc_checkpoint_count_values(checkpoint, "", &any) - values) * sizeof(mlpc_bf16);
    const size_t weights =
        weight_bytes(model, narrow) + (values - narrow) * sizeof(mlpc_bf16) +
        (model->choices.has_shortlist ? mlpc_array_count(&largest) * sizeof(mlpc_bf16) : 0);
    const size_t session = mlpc_session_bytes(largest.shape[0], largest.shape[1]);
    const size_t tokenizer =
        TOKENIZER_GROWTH * file_size(model->location.folder.text, "tokenizer.json");
    mlpc_backend *backend = model->backend;
    if (!backend->is_host) {
        MLPC_TRY(mlpc_footprint_check_device(backend, weights + session / 2, "loading the model",
                                             "give --weights int8 or --device cpu", error));
    }
    const size_t needed = mlpc_memory_baseline(backend->threads) +
                          (backend->is_host ? weights : 0) + HUGE_PAGE + tables +
                          mlpc_array_bytes(&largest) + session + tokenizer;
    return mlpc_allowance_check(model->memory, needed, "loading the model",
                                "choose a smaller model", error);
}

mlpc_status mlpc_footprint_check_outline(const mlpc_model *model, size_t values,
                                         mlpc_error *error) {
    const size_t weights = weight_bytes(model, values);
    mlpc_backend *backend = model->backend;
    return backend->is_host
               ? mlpc_allowance_check(
                     model->memory, mlpc_memory_baseline(backend->threads) + weights,
                     "holding the model's matrices", "choose a smaller model", error)
               : mlpc_footprint_check_device(backend, weights, "holding the model's matrices",
                                             "give --weights int8 or --device cpu", error);
}
