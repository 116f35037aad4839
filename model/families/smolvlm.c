/* SmolVLM and Idefics3: Llama, and a SigLIP tower that takes square tiles. */
#include "base/size.h"
#include "model/families/decoder.h"
#include "model/vision/vision.h"

enum { MAX_PATCH = 256, MAX_EDGE = 4096, USUAL_TILES = 4 };

#define AROUND "<fake_token_around_image>"

typedef struct sight {
    mlpc_vision vision; /* first, so that a vision is also its sight */
    size_t longest_edge;
    bool splits;
} sight;

/* The short side that goes with a new long one. The order of the operations is the processor's. */
static size_t short_side(mlpc_extent extent, size_t long_side) {
    const double aspect = (double)extent.width / (double)extent.height;
    return (size_t)(extent.width >= extent.height ? (double)long_side / aspect
                                                  : (double)long_side * aspect);
}

static mlpc_extent with_sides(mlpc_extent like, size_t long_side, size_t other_side) {
    return like.width >= like.height ? (mlpc_extent){long_side, other_side}
                                     : (mlpc_extent){other_side, long_side};
}

static const char *plan_image(const mlpc_vision *vision, mlpc_extent extent,
                              mlpc_image_settings settings, mlpc_image_plan *plan) {
    const sight *self = (const sight *)vision;
    const size_t tile = vision->tower.side * vision->tower.patch;
    const size_t edge = self->longest_edge;
    const mlpc_extent first =
        with_sides(extent, edge, mlpc_max(mlpc_round_up(short_side(extent, edge), 2), 1));
    *plan = (mlpc_image_plan){.steps = {first}, .step_count = 1, .view = {tile, tile}};
    if (settings.splitting == MLPC_SPLITTING_MODEL ? self->splits
                                                   : settings.splitting == MLPC_SPLITTING_ON) {
        const size_t whole = mlpc_round_up(mlpc_max(first.width, first.height), tile);
        const mlpc_extent tiled =
            with_sides(first, whole, mlpc_round_up(mlpc_max(short_side(first, whole), 1), tile));
        plan->steps[plan->step_count++] = tiled;
        plan->tiles =
            whole > tile ? (mlpc_extent){tiled.width / tile, tiled.height / tile} : plan->tiles;
    }
    return NULL;
}

static mlpc_status append_text(mlpc_tokenizer *tokenizer, mlpc_path text, mlpc_buffer *ids,
                               mlpc_error *error) {
    return mlpc_tokenizer_encode(tokenizer, text.text, strlen(text.text), false, ids, error);
}

static mlpc_status spell(const mlpc_vision *vision, const mlpc_image_plan *plan,
                         mlpc_tokenizer *tokenizer, mlpc_buffer *ids, mlpc_error *error) {
    const size_t columns = plan->tiles.width;
    const size_t tiles = columns * plan->tiles.height;
    for (size_t tile = 0; tile < tiles; tile++) {
        const char *line_break = tile > 0 && tile % columns == 0 ? "\n" : "";
        MLPC_TRY(append_text(tokenizer,
                             mlpc_path_format("%s" AROUND "<row_%zu_col_%zu>", line_break,
                                              tile / columns + 1, tile % columns + 1),
                             ids, error));
        mlpc_append_placeholders(vision, plan, ids);
    }
    MLPC_TRY(append_text(tokenizer,
                         mlpc_path_format("%s" AROUND "<global-img>", tiles > 0 ? "\n\n" : ""), ids,
                         error));
    mlpc_append_placeholders(vision, plan, ids);
    return append_text(tokenizer, (mlpc_path){AROUND}, ids, error);
}

static void load_tower(mlpc_loader *loader, mlpc_tower *tower) {
    static const mlpc_plain_names names = {
        "layer_norm1",
        {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
        "self_attn.out_proj",
        "layer_norm2",
        "mlp.fc1",
        "mlp.fc2"};
    const size_t width = tower->width =
        mlpc_loader_size(loader, "hidden_size", 1152, MLPC_MAX_WIDTH);
    tower->depth = mlpc_loader_size(loader, "num_hidden_layers", 12, MLPC_MAX_LAYERS);
    tower->patch = mlpc_loader_size(loader, "patch_size", 32, MAX_PATCH);
    tower->frames = 1;
    const size_t tile = mlpc_loader_size(loader, "image_size", 224, MAX_EDGE);
    tower->side = tile / tower->patch;
    if (tile % mlpc_token_side(tower) != 0) {
        mlpc_json_reject(&loader->reader, "image_size", "a multiple of patch_size × scale_factor");
    }
    loader->storage = (struct mlpc_storage){
        .norm_epsilon = mlpc_loader_epsilon(loader, "layer_norm_eps", 1e-6), .has_biases = true};
    mlpc_load_tower_blocks(
        loader, tower, "model.vision_model.encoder.layers.", &names,
        mlpc_loader_recorded_size(loader, "num_attention_heads", 16, MLPC_MAX_HEADS), 3072);
    mlpc_loader_set_prefix(loader, "model.vision_model.");
    tower->patch_embedding = mlpc_loader_matrix(loader, "embeddings.patch_embedding", width,
                                                3 * tower->patch * tower->patch);
    tower->positions = mlpc_loader_floats(loader, "embeddings.position_embedding.weight",
                                          tower->side * tower->side, width);
    tower->final_norm = mlpc_loader_norm(loader, "post_layernorm", width);
    loader->storage = (struct mlpc_storage){.prefix = "model.connector."};
    tower->projector.down =
        mlpc_loader_matrix(loader, "modality_projection.proj", loader->model->width,
                           width * tower->merge * tower->merge);
}

static size_t read_edge(mlpc_loader *loader, const char *key, size_t usual) {
    return loader->config == NULL
               ? usual
               : mlpc_json_size(&loader->reader, mlpc_json_get(loader->config, key), "longest_edge",
                                1, MAX_EDGE);
}

void mlpc_smolvlm_load(mlpc_loader *loader) {
    const cJSON *root = loader->config;
    sight *self = MLPC_NEW(loader->pool, sight, 1);
    if (self == NULL) {
        return;
    }
    const bool is_tied = mlpc_config_ties(loader);
    self->vision = (mlpc_vision){
        .filter = MLPC_LANCZOS, .needs_tokenizer = true, .plan = plan_image, .spell = spell};
    self->vision.placeholder =
        (int32_t)mlpc_loader_size(loader, "image_token_id", 128257, MLPC_MAX_VOCABULARY);
    self->vision.tower.merge = mlpc_loader_size(loader, "scale_factor", 2, MAX_PATCH);
    mlpc_loader_enter(loader, root, "text_config");
    mlpc_loader_require(loader, loader->config, "model_type", "\"llama\"");
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "llama",
                                              .prefix = "model.text_model.",
                                              .is_tied = is_tied,
                                              .usual_context = 2048});
    mlpc_loader_enter(loader, root, "vision_config");
    mlpc_load_tower(loader, &self->vision, load_tower);
    mlpc_loader_enter_processor(loader, &self->vision);
    const size_t tile = self->vision.tower.side * self->vision.tower.patch;
    self->splits = mlpc_loader_switch(loader, loader->config, "do_image_splitting", true);
    self->longest_edge = read_edge(loader, "size", USUAL_TILES * tile);
    if (read_edge(loader, "max_image_size", tile) != tile) {
        mlpc_json_reject(&loader->reader, "max_image_size", "the vision tower's image_size");
    }
}
