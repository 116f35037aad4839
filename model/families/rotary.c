/* A decoder's rotary positions, from its config. Transformers 4 writes rope_theta and rope_scaling;
 * Transformers 5 writes rope_parameters. */
#include <math.h>

#include "model/families/decoder.h"

static double read_parameter(mlpc_loader *loader, const cJSON *parameters, const char *key,
                             double usual) {
    return mlpc_loader_record(loader, mlpc_path_format(MLPC_ROPE_PREFIX "%s", key).text,
                              mlpc_loader_number(loader, parameters, key, usual));
}

/* Llama 3.1 slows the pairs that turn less than a few times in its original context. */
static void stretch(mlpc_loader *loader, const cJSON *scaling, float *frequencies, size_t pairs) {
    const double factor = read_parameter(loader, scaling, "factor", 0);
    const double low = read_parameter(loader, scaling, "low_freq_factor", 0);
    const double high = read_parameter(loader, scaling, "high_freq_factor", 0);
    const double context = read_parameter(loader, scaling, "original_max_position_embeddings",
                                          (double)loader->model->max_tokens);
    for (size_t pair = 0; pair < pairs; pair++) {
        const double turns = context * frequencies[pair] / (2 * M_PI);
        const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
        frequencies[pair] *= (float)(kept + (1 - kept) / factor);
    }
}

/* The axes take the pairs in turn, until the rows and the columns have their share. */
static const uint8_t *assign_axes(mlpc_loader *loader, const cJSON *parameters, size_t pairs) {
    size_t shares[MLPC_AXES] = {11, 11, 10};
    const cJSON *sections = mlpc_json_get(parameters, "mrope_section");
    for (size_t axis = 0; sections != NULL && axis < MLPC_AXES; axis++) {
        if (!mlpc_json_as_size(cJSON_GetArrayItem(sections, (int)axis), &shares[axis])) {
            mlpc_json_reject(&loader->reader, "mrope_section", "three whole numbers");
        }
    }
    mlpc_loader_record_word(loader, MLPC_ROPE_PREFIX "mrope_section",
                            mlpc_path_format("%zu,%zu,%zu", shares[0], shares[1], shares[2]).text);
    mlpc_loader_require(loader, parameters, "mrope_interleaved", "true");
    uint8_t *axes = MLPC_NEW(loader->pool, uint8_t, pairs);
    for (size_t pair = 0; axes != NULL && pair < pairs; pair++) {
        const size_t axis = pair % MLPC_AXES;
        axes[pair] = (uint8_t)(pair / MLPC_AXES < shares[axis] ? axis : MLPC_AXIS_TIME);
    }
    return axes;
}

static size_t count_pairs(mlpc_loader *loader, const mlpc_decoder *decoder, const cJSON *parameters,
                          size_t head_size) {
    static const char key[] = "partial_rotary_factor";
    if (decoder->usual_rotary_share == 0) {
        mlpc_loader_require(loader, loader->config, key, "1");
        mlpc_loader_require(loader, parameters, key, "1");
        read_parameter(loader, NULL, key, 1);
        return head_size / 2;
    }
    const double share = read_parameter(
        loader, parameters, key,
        mlpc_loader_number(loader, loader->config, key, decoder->usual_rotary_share));
    const size_t size = (size_t)(fmin(share, 1) * (double)head_size);
    if (share > 1 || size % 2 != 0) {
        mlpc_json_reject(&loader->reader, key, "a share of head_dim that is an even number");
    }
    return size / 2;
}

mlpc_rotary mlpc_read_rotary(mlpc_loader *loader, const mlpc_decoder *decoder, size_t head_size) {
    const cJSON *scaling = mlpc_json_get(loader->config, "rope_scaling");
    const char *group =
        scaling != NULL && scaling->child != NULL ? "rope_scaling" : "rope_parameters";
    const cJSON *parameters = mlpc_json_get(loader->config, group);
    const char *type_key = mlpc_json_get(parameters, "rope_type") != NULL ? "rope_type" : "type";
    const char *type = cJSON_GetStringValue(mlpc_json_get(parameters, type_key));
    const bool is_stretched = type != NULL && strcmp(type, "llama3") == 0;
    if (!is_stretched && mlpc_loader_is_working(loader)) {
        mlpc_loader_require(loader, parameters, type_key, "\"default\"");
        if (loader->reader.status != MLPC_OK) {
            mlpc_error_append(loader->reader.error,
                              " (the RoPE scaling is in \"%s\", and may also be \"llama3\")",
                              group);
        }
    }
    mlpc_loader_record_word(loader, MLPC_ROPE_PREFIX "rope_type", is_stretched ? type : "default");
    const float theta =
        (float)read_parameter(loader, parameters, "rope_theta",
                              mlpc_loader_number(loader, loader->config, "rope_theta", 10000));
    const size_t pairs = count_pairs(loader, decoder, parameters, head_size);
    float *frequencies = MLPC_NEW(loader->pool, float, pairs);
    for (size_t pair = 0; frequencies != NULL && pair < pairs; pair++) {
        frequencies[pair] = 1 / powf(theta, (float)pair / (float)pairs);
    }
    if (is_stretched && frequencies != NULL) {
        stretch(loader, parameters, frequencies, pairs);
    }
    return (mlpc_rotary){pairs, frequencies,
                         decoder->has_image_axes ? assign_axes(loader, parameters, pairs) : NULL};
}
