/* Qwen3.5: Gated DeltaNet with some gated attention, and a tower that takes images of any shape. */
#include <math.h>

#include "model/families/decoder.h"
#include "model/vision/vision.h"

enum {
    MAX_PATCH = 256,
    MAX_ASPECT = 200,
    USUAL_LEAST_PIXELS = 1 << 16,
    USUAL_MOST_PIXELS = 1 << 24
};

typedef struct sight {
    mlpc_vision vision; /* first, so that a vision is also its sight */
    size_t least_pixels;
    size_t most_pixels;
    int32_t opening;
    int32_t closing;
} sight;

/* Each side becomes whole tokens, and both are scaled alike if the area is then out of bounds. */
static const char *plan_image(const mlpc_vision *vision, mlpc_extent extent,
                              mlpc_image_settings settings, mlpc_image_plan *plan) {
    const sight *self = (const sight *)vision;
    const double unit = (double)mlpc_token_side(&vision->tower);
    const double width = (double)extent.width;
    const double height = (double)extent.height;
    const double most = (double)(settings.max_pixels > 0 ? settings.max_pixels : self->most_pixels);
    const double least = fmin((double)self->least_pixels, most);
    if (fmax(width, height) > MAX_ASPECT * fmin(width, height)) {
        return "is over 200 times as long as it is wide; crop it";
    }
    double columns = nearbyint(width / unit);
    double rows = nearbyint(height / unit);
    if (rows * columns * unit * unit > most) {
        const double shrinking = sqrt(height * width / most);
        columns = fmax(floor(width / shrinking / unit), 1);
        rows = fmax(floor(height / shrinking / unit), 1);
    } else if (rows * columns * unit * unit < least) {
        const double growth = sqrt(least / (height * width));
        columns = ceil(width * growth / unit);
        rows = ceil(height * growth / unit);
    }
    *plan = (mlpc_image_plan){.view = {(size_t)(columns * unit), (size_t)(rows * unit)}};
    return NULL;
}

static mlpc_status spell(const mlpc_vision *vision, const mlpc_image_plan *plan,
                         mlpc_tokenizer *tokenizer, mlpc_buffer *ids, mlpc_error *error) {
    (void)tokenizer;
    const sight *self = (const sight *)vision;
    mlpc_buffer_append(ids, &self->opening, sizeof self->opening);
    mlpc_append_placeholders(vision, plan, ids);
    mlpc_buffer_append(ids, &self->closing, sizeof self->closing);
    return mlpc_buffer_check(ids, error);
}

/* Half of a head's pairs turn with the row and half with the column, at the same frequencies. */
static mlpc_rotary read_rotary(mlpc_loader *loader, size_t head_size) {
    const cJSON *parameters = mlpc_json_get(loader->config, "rope_parameters");
    const float theta = (float)mlpc_loader_record(
        loader, MLPC_ROPE_PREFIX "rope_theta",
        mlpc_loader_number(loader, parameters, "rope_theta",
                           mlpc_loader_number(loader, loader->config, "rope_theta", 10000)));
    mlpc_loader_require(loader, parameters, "rope_type", "\"axial\"");
    if (head_size % 4 != 0) {
        mlpc_json_reject(&loader->reader, "num_heads",
                         "such that a head's size is a multiple of 4");
    }
    const size_t half = head_size / 4;
    float *frequencies = MLPC_NEW(loader->pool, float, 2 * half);
    uint8_t *axes = MLPC_NEW(loader->pool, uint8_t, 2 * half);
    for (size_t pair = 0; !loader->pool->failed && pair < half; pair++) {
        frequencies[pair] = frequencies[half + pair] = 1 / powf(theta, (float)pair / (float)half);
        axes[pair] = MLPC_AXIS_ROW;
        axes[half + pair] = MLPC_AXIS_COLUMN;
    }
    return (mlpc_rotary){2 * half, frequencies, .axes = axes};
}

static void load_tower(mlpc_loader *loader, mlpc_tower *tower) {
    static const mlpc_plain_names names = {"norm1", {"attn.qkv"},     "attn.proj",
                                           "norm2", "mlp.linear_fc1", "mlp.linear_fc2"};
    const cJSON *deep_layers = mlpc_json_get(loader->config, "deepstack_visual_indexes");
    if (deep_layers != NULL && deep_layers->child != NULL) {
        mlpc_loader_require(loader, loader->config, "deepstack_visual_indexes", "[]");
    }
    const size_t width = tower->width = mlpc_loader_size(loader, "hidden_size", 0, MLPC_MAX_WIDTH);
    const size_t heads = mlpc_loader_recorded_size(loader, "num_heads", 16, MLPC_MAX_HEADS);
    const size_t places =
        mlpc_loader_size(loader, "num_position_embeddings", 2304, MLPC_MAX_TOKENS);
    tower->depth = mlpc_loader_size(loader, "depth", 0, MLPC_MAX_LAYERS);
    tower->patch = mlpc_loader_size(loader, "patch_size", 16, MAX_PATCH);
    tower->frames = mlpc_loader_size(loader, "temporal_patch_size", 2, MAX_PATCH);
    tower->merge = mlpc_loader_size(loader, "spatial_merge_size", 2, MAX_PATCH);
    tower->side = (size_t)sqrt((double)places);
    tower->rotary = read_rotary(loader, width / heads);
    loader->storage = (struct mlpc_storage){.norm_epsilon = 1e-6F, .has_biases = true};
    mlpc_load_tower_blocks(loader, tower, "model.visual.blocks.", &names, heads, 4304);

    const size_t joined = width * tower->merge * tower->merge;
    mlpc_loader_set_prefix(loader, "model.visual.");
    tower->patch_embedding = mlpc_loader_matrix(loader, "patch_embed.proj", width,
                                                3 * tower->frames * tower->patch * tower->patch);
    tower->positions = mlpc_loader_floats(loader, "pos_embed.weight", places, width);
    tower->final_norm = mlpc_loader_norm(loader, "merger.norm", width);
    tower->projector = (mlpc_mlp){.activation = MLPC_GELU, .width = joined};
    tower->projector.up = mlpc_loader_matrix(loader, "merger.linear_fc1", joined, joined);
    tower->projector.down =
        mlpc_loader_matrix(loader, "merger.linear_fc2", loader->model->width, joined);
}

/* The older keys win, as in Transformers. */
static size_t read_bound(mlpc_loader *loader, const char *old_key, const char *key, size_t usual) {
    const cJSON *config = loader->config;
    return config == NULL ? usual
           : mlpc_json_get(config, old_key) != NULL
               ? mlpc_loader_size(loader, old_key, 0, UINT32_MAX)
               : mlpc_json_size(&loader->reader, mlpc_json_get(config, "size"), key, 1, UINT32_MAX);
}

static int32_t read_token(mlpc_loader *loader, const char *key, size_t usual) {
    return (int32_t)mlpc_loader_size(loader, key, usual, MLPC_MAX_VOCABULARY);
}

static void load_text(mlpc_loader *loader, bool is_tied) {
    const bool is_nested = mlpc_loader_has_tensor(loader, "model.language_model.norm.weight");
    mlpc_decoder_load(loader,
                      &(mlpc_decoder){.type = "qwen3_5_text",
                                      .prefix = is_nested ? "model.language_model." : "model.",
                                      .is_tied = is_tied,
                                      .usual_context = 32768,
                                      .usual_head_size = 256,
                                      .usual_rotary_share = 0.25,
                                      .has_image_axes = true,
                                      .has_head_norms = true,
                                      .has_gated_attention = true,
                                      .has_zero_centred_norms = true,
                                      .has_delta_layers = true});
}

void mlpc_qwen35_text_load(mlpc_loader *loader) {
    load_text(loader, mlpc_config_ties(loader));
}

/* A fine-tune of the text model is often saved without it. */
static bool has_tower(const mlpc_loader *loader, const cJSON *root) {
    const char *first;
    return loader->checkpoint != NULL
               ? mlpc_checkpoint_count_left(loader->checkpoint, MLPC_OPTIONAL_TOWER, &first) > 0
               : mlpc_json_get(root, "vision_config") != NULL;
}

void mlpc_qwen35_load(mlpc_loader *loader) {
    const cJSON *root = loader->config;
    const bool is_tied = mlpc_config_ties(loader);
    mlpc_loader_enter(loader, root, "text_config");
    load_text(loader, is_tied || mlpc_config_ties(loader));
    sight *self = MLPC_NEW(loader->pool, sight, 1);
    if (self == NULL || !has_tower(loader, root)) {
        return;
    }
    loader->config = root;
    self->vision = (mlpc_vision){.filter = MLPC_BICUBIC, .plan = plan_image, .spell = spell};
    self->vision.placeholder = read_token(loader, "image_token_id", 248056);
    self->opening = read_token(loader, "vision_start_token_id", 248053);
    self->closing = read_token(loader, "vision_end_token_id", 248054);
    mlpc_loader_enter(loader, root, "vision_config");
    mlpc_load_tower(loader, &self->vision, load_tower);
    mlpc_loader_enter_processor(loader, &self->vision);
    self->least_pixels = read_bound(loader, "min_pixels", "shortest_edge", USUAL_LEAST_PIXELS);
    self->most_pixels = read_bound(loader, "max_pixels", "longest_edge", USUAL_MOST_PIXELS);
}
