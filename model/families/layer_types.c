/* Which mixer each of a decoder's layers has, and how far back its attention reaches. */
#include "model/families/decoder.h"

static const char *const NAMES[] = {[MLPC_FULL_ATTENTION] = "full_attention",
                                    [MLPC_SLIDING_ATTENTION] = "sliding_attention",
                                    [MLPC_LINEAR_ATTENTION] = "linear_attention"};

static bool may_slide(mlpc_loader *loader, const mlpc_decoder *decoder) {
    static const char key[] = "use_sliding_window";
    if (decoder->windows == MLPC_NO_WINDOWS) {
        mlpc_loader_require(loader, loader->config, key, "false");
    } else if (decoder->windows != MLPC_WINDOWS_WHEN_ASKED) {
        return true;
    }
    const bool is_asked = mlpc_loader_switch(loader, loader->config, key, false);
    mlpc_loader_record_word(loader, key, is_asked ? "true" : "false");
    return is_asked;
}

/* Unlike other keys, this one is not the usual when it is null. */
static size_t read_window(mlpc_loader *loader, const mlpc_decoder *decoder) {
    static const char key[] = "sliding_window";
    const cJSON *given = cJSON_GetObjectItemCaseSensitive(loader->config, key);
    if (given != NULL ? cJSON_IsNull(given) : decoder->usual_window == 0) {
        mlpc_loader_record_word(loader, key, "null");
        return 0;
    }
    return mlpc_loader_recorded_size(loader, key, decoder->usual_window, UINT32_MAX);
}

static bool ends_period(mlpc_loader *loader, const char *key, size_t usual, size_t layer) {
    return (layer + 1) % mlpc_loader_size(loader, key, usual, MLPC_MAX_LAYERS) == 0;
}

static bool slides_unlisted(mlpc_loader *loader, const mlpc_decoder *decoder, size_t layer) {
    static const char key[] = "max_window_layers";
    switch (decoder->windows) {
    case MLPC_WINDOWS_WHEN_ASKED:
        return layer >= (mlpc_json_get(loader->config, key) != NULL
                             ? mlpc_json_size(&loader->reader, loader->config, key, 0, UINT32_MAX)
                             : 28);
    case MLPC_WINDOWS_IN_TURN:
        return !ends_period(loader, "sliding_window_pattern", 6, layer);
    default:
        return true;
    }
}

static mlpc_layer_type unlisted_type(mlpc_loader *loader, const mlpc_decoder *decoder, size_t layer,
                                     bool has_window) {
    if (decoder->has_delta_layers && !ends_period(loader, "full_attention_interval", 4, layer)) {
        return MLPC_LINEAR_ATTENTION;
    }
    return has_window && slides_unlisted(loader, decoder, layer) ? MLPC_SLIDING_ATTENTION
                                                                 : MLPC_FULL_ATTENTION;
}

static mlpc_layer_type listed_type(mlpc_loader *loader, const cJSON *list, size_t layer,
                                   const bool *is_possible) {
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(list, (int)layer));
    for (size_t type = 0; name != NULL && type < MLPC_COUNT(NAMES); type++) {
        if (is_possible[type] && strcmp(name, NAMES[type]) == 0) {
            return (mlpc_layer_type)type;
        }
    }
    if (mlpc_loader_is_working(loader)) {
        loader->reader.status = mlpc_fail(loader->reader.error, MLPC_ERROR_INPUT,
                                          "%s: \"layer_types\" makes layer %zu \"%.100s\", which "
                                          "is not supported with this config; choose another model",
                                          loader->reader.path, layer, name != NULL ? name : "");
    }
    return MLPC_FULL_ATTENTION;
}

static void record_types(mlpc_loader *loader, const mlpc_layer_type *types) {
    MLPC_SCOPED_BUFFER text = {0};
    for (size_t layer = 0; layer < loader->model->layer_count; layer++) {
        mlpc_buffer_format(&text, "%s%s", layer > 0 ? "," : "", NAMES[types[layer]]);
    }
    loader->pool->failed |= text.failed;
    mlpc_loader_record_word(loader, "layer_types", text.data != NULL ? text.data : "");
}

size_t mlpc_read_layer_types(mlpc_loader *loader, const mlpc_decoder *decoder,
                             mlpc_layer_type *types) {
    const size_t window = may_slide(loader, decoder) ? read_window(loader, decoder) : 0;
    if (decoder->windows == MLPC_WINDOWS_EVERYWHERE) {
        /* With a list, Transformers takes a Mistral for another architecture. */
        mlpc_loader_require(loader, loader->config, "layer_types", "null");
    } else if (decoder->windows == MLPC_WINDOWS_IN_TURN && window == 0) {
        mlpc_json_reject(&loader->reader, "sliding_window", "a whole number");
    }
    const cJSON *list = mlpc_json_get(
        loader->conversion != NULL ? loader->conversion : loader->config, "layer_types");
    const bool is_possible[] = {[MLPC_FULL_ATTENTION] = true,
                                [MLPC_SLIDING_ATTENTION] = window > 0,
                                [MLPC_LINEAR_ATTENTION] =
                                    decoder->has_delta_layers || loader->conversion != NULL};
    for (size_t layer = 0; layer < loader->model->layer_count; layer++) {
        types[layer] = list != NULL ? listed_type(loader, list, layer, is_possible)
                                    : unlisted_type(loader, decoder, layer, window > 0);
    }
    if (window > 0 && decoder->windows != MLPC_WINDOWS_EVERYWHERE) {
        record_types(loader, types);
    }
    return window;
}
