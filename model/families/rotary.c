/* A decoder's rotary positions, from its config. Transformers 4 writes rope_theta and rope_scaling;
 * Transformers 5 writes rope_parameters. */
#include <math.h>

#include "base/size.h"
#include "model/families/decoder.h"

static const char ORIGINAL_CONTEXT[] = "original_max_position_embeddings";

/* One set of RoPE's settings, and the frequencies that they give. */
typedef struct rope {
    mlpc_loader *loader;
    const mlpc_decoder *decoder;
    const char *group;       /* the config's key that holds them */
    const cJSON *parameters; /* may be NULL */
    const char *prefix;      /* of their names in the arithmetic */
    double theta;            /* at first, what it is unless they give it */
    size_t pairs;
    float *frequencies;
    double attention_factor;
} rope;

static mlpc_path name_of(const rope *self, const char *key) {
    return mlpc_path_format("%s%s", self->prefix, key);
}

static double read_parameter(const rope *self, const char *key, double usual) {
    return mlpc_loader_record(self->loader, name_of(self, key).text,
                              mlpc_loader_number(self->loader, self->parameters, key, usual));
}

/* For one that is worked out from the others unless it is given. */
static double read_optional(const rope *self, const char *key, double otherwise) {
    if (mlpc_json_get(self->parameters, key) != NULL) {
        return read_parameter(self, key, 0);
    }
    mlpc_loader_record_word(self->loader, name_of(self, key).text, "null");
    return otherwise;
}

/* As in Transformers, one that stands beside the parameters wins. */
static double read_original_context(const rope *self) {
    mlpc_loader *loader = self->loader;
    const double usual = (double)self->decoder->usual_original_context;
    if (!self->decoder->has_local_rotary &&
        (usual > 0 || mlpc_json_get(loader->config, ORIGINAL_CONTEXT) != NULL)) {
        return mlpc_loader_record(
            loader, name_of(self, ORIGINAL_CONTEXT).text,
            mlpc_loader_number(loader, loader->config, ORIGINAL_CONTEXT, usual));
    }
    return read_parameter(self, ORIGINAL_CONTEXT, (double)loader->model->max_tokens);
}

static void scale_linearly(rope *self) {
    const float factor = (float)read_parameter(self, "factor", 0);
    for (size_t pair = 0; pair < self->pairs; pair++) {
        self->frequencies[pair] /= factor;
    }
}

/* Llama 3.1 slows the pairs that turn less than a few times in its original context. */
static void scale_as_llama3(rope *self) {
    const double factor = read_parameter(self, "factor", 0);
    const double low = read_parameter(self, "low_freq_factor", 0);
    const double high = read_parameter(self, "high_freq_factor", 0);
    const double context =
        read_parameter(self, ORIGINAL_CONTEXT, (double)self->loader->model->max_tokens);
    for (size_t pair = 0; pair < self->pairs; pair++) {
        const double turns = context * self->frequencies[pair] / (2 * M_PI);
        const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
        self->frequencies[pair] *= (float)(kept + (1 - kept) / factor);
    }
}

/* The index, not a whole one, of the pair that turns so often in `context` tokens. */
static double pair_that_turns(const rope *self, double turns, double context) {
    return (double)self->pairs * log(context / (2 * M_PI * turns)) / log(self->theta);
}

static double yarn_attention_factor(const rope *self, double factor) {
    const double growth = 0.1 * log(fmax(factor, 1));
    const double above = read_optional(self, "mscale", 0);
    const double below = read_optional(self, "mscale_all_dim", 0);
    return read_optional(self, "attention_factor",
                         above > 0 && below > 0 ? (1 + above * growth) / (1 + below * growth)
                                                : 1 + growth);
}

/* YaRN does much the same along a ramp over the pairs' indices, and sharpens attention. */
static void scale_as_yarn(rope *self) {
    mlpc_loader *loader = self->loader;
    const double factor = read_parameter(self, "factor", 0);
    const double context = read_original_context(self);
    const double fast = pair_that_turns(self, read_parameter(self, "beta_fast", 32), context);
    const double slow = pair_that_turns(self, read_parameter(self, "beta_slow", 1), context);
    const bool truncates = mlpc_loader_switch(loader, self->parameters, "truncate", true);
    mlpc_loader_record_word(loader, name_of(self, "truncate").text, truncates ? "true" : "false");
    const double first = fmax(truncates ? floor(fast) : fast, 0);
    const double last = fmin(truncates ? ceil(slow) : slow, 2 * (double)self->pairs - 1);
    for (size_t pair = 0; pair < self->pairs; pair++) {
        const double ramp = ((double)pair - first) / (last != first ? last - first : 1e-3);
        const double slowed = fmin(fmax(ramp, 0), 1);
        self->frequencies[pair] *= (float)(1 - slowed + slowed / factor);
    }
    self->attention_factor = yarn_attention_factor(self, factor);
    /* Qwen has its users add the scaling, and leave max_position_embeddings as it was. */
    loader->model->max_tokens =
        mlpc_max(loader->model->max_tokens, (size_t)fmin(factor * context, MLPC_MAX_TOKENS));
}

/* NULL unless it has a positive number for each pair. */
static const cJSON *read_factors(const rope *self, const char *key) {
    const cJSON *list = mlpc_json_get(self->parameters, key);
    bool is_valid = cJSON_IsArray(list) && (size_t)cJSON_GetArraySize(list) == self->pairs;
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        is_valid = is_valid && cJSON_IsNumber(item) && item->valuedouble >= 1e-30;
    }
    if (!is_valid) {
        mlpc_json_reject(&self->loader->reader, key,
                         mlpc_path_format("a list of %zu positive numbers", self->pairs).text);
        return NULL;
    }
    mlpc_loader_record_numbers(self->loader, name_of(self, key).text, list);
    return list;
}

/* LongRoPE has one set of factors for a text within the original context, and another for all of a
 * longer one. A token's keys cannot depend on what follows, so where they differ, the context ends.
 */
static void scale_as_longrope(rope *self) {
    mlpc_loader *loader = self->loader;
    const double whole = mlpc_loader_record(loader, name_of(self, "max_position_embeddings").text,
                                            (double)loader->model->max_tokens);
    const double context = fmax(read_original_context(self), 2);
    const double factor = fmax(read_optional(self, "factor", whole / context), 1);
    self->attention_factor =
        read_optional(self, "attention_factor", sqrt(1 + log(factor) / log(context)));
    const cJSON *short_factors = read_factors(self, "short_factor");
    const cJSON *long_factors = read_factors(self, "long_factor");
    float *frequency = self->frequencies;
    const cJSON *item;
    cJSON_ArrayForEach(item, short_factors) {
        *frequency++ /= (float)item->valuedouble;
    }
    if (context < whole && !cJSON_Compare(short_factors, long_factors, true)) {
        loader->model->max_tokens = (size_t)context;
        loader->note = mlpc_pool_format(loader->pool,
                                        "%s: LongRoPE ends the context at %.0f tokens; for all "
                                        "%.0f, copy \"long_factor\" over \"short_factor\"",
                                        loader->reader.path, context, whole);
    }
}

typedef struct scaling {
    const char *type;
    void (*apply)(rope *self);
} scaling;

static const scaling SCALINGS[] = {{"default", NULL},
                                   {"linear", scale_linearly},
                                   {"llama3", scale_as_llama3},
                                   {"longrope", scale_as_longrope},
                                   {"yarn", scale_as_yarn}};

static const scaling *find_scaling(const rope *self) {
    mlpc_json_reader *reader = &self->loader->reader;
    const char *key = mlpc_json_get(self->parameters, "rope_type") != NULL ? "rope_type" : "type";
    const char *type = mlpc_json_get(self->parameters, key) != NULL
                           ? mlpc_json_string(reader, self->parameters, key)
                           : "default";
    if (self->decoder->has_only_longrope &&
        (strcmp(type, "su") == 0 || strcmp(type, "yarn") == 0)) {
        type = "longrope";
    }
    for (size_t index = 0; index < MLPC_COUNT(SCALINGS); index++) {
        if (strcmp(type, SCALINGS[index].type) == 0) {
            return &SCALINGS[index];
        }
    }
    if (mlpc_loader_is_working(self->loader)) {
        reader->status = mlpc_fail(reader->error, MLPC_ERROR_INPUT,
                                   "%s: the RoPE scaling \"%.100s\" in \"%s\" is not supported; "
                                   "choose a model with the type",
                                   reader->path, type, self->group);
        for (size_t index = 0; index < MLPC_COUNT(SCALINGS); index++) {
            mlpc_error_append(reader->error, "%s %s", index > 0 ? "," : "", SCALINGS[index].type);
        }
    }
    return SCALINGS;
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

static size_t count_pairs(const rope *self, size_t head_size) {
    static const char key[] = "partial_rotary_factor";
    mlpc_loader *loader = self->loader;
    if (self->decoder->usual_rotary_share == 0) {
        mlpc_loader_require(loader, loader->config, key, "1");
        mlpc_loader_require(loader, self->parameters, key, "1");
        mlpc_loader_record(loader, name_of(self, key).text, 1);
        return head_size / 2;
    }
    const double share = read_parameter(
        self, key,
        mlpc_loader_number(loader, loader->config, key, self->decoder->usual_rotary_share));
    const size_t size = (size_t)(fmin(share, 1) * (double)head_size);
    if (share > 1 || size % 2 != 0) {
        mlpc_json_reject(&loader->reader, key, "a share of head_dim that is an even number");
    }
    return size / 2;
}

static mlpc_rotary build(rope self, size_t head_size) {
    mlpc_loader *loader = self.loader;
    const scaling *kind = find_scaling(&self);
    mlpc_loader_record_word(loader, name_of(&self, "rope_type").text, kind->type);
    self.theta = read_parameter(&self, "rope_theta", self.theta);
    self.pairs = count_pairs(&self, head_size);
    self.frequencies = MLPC_NEW(loader->pool, float, self.pairs);
    for (size_t pair = 0; self.frequencies != NULL && pair < self.pairs; pair++) {
        self.frequencies[pair] = 1 / powf((float)self.theta, (float)pair / (float)self.pairs);
    }
    if (kind->apply != NULL && self.frequencies != NULL) {
        kind->apply(&self);
    }
    return (mlpc_rotary){
        self.pairs, self.frequencies,
        self.decoder->has_image_axes ? assign_axes(loader, self.parameters, self.pairs) : NULL,
        (float)self.attention_factor};
}

void mlpc_read_rotary(mlpc_loader *loader, const mlpc_decoder *decoder, size_t head_size) {
    const cJSON *config = loader->config;
    const cJSON *parameters = mlpc_json_get(config, "rope_parameters");
    rope global = {loader,
                   decoder,
                   "rope_parameters",
                   parameters,
                   MLPC_ROPE_PREFIX,
                   .theta = mlpc_loader_number(loader, config, "rope_theta",
                                               decoder->has_local_rotary ? 1e6 : 1e4)};
    if (decoder->has_local_rotary) {
        rope local = global;
        local.parameters = mlpc_json_get(parameters, "sliding_attention");
        local.prefix = MLPC_ROPE_PREFIX "sliding_attention.";
        local.theta = mlpc_loader_number(loader, config, "rope_local_base_freq", 1e4);
        global.parameters = mlpc_json_get(parameters, "full_attention");
        global.prefix = MLPC_ROPE_PREFIX "full_attention.";
        global.theta = mlpc_loader_number(loader, global.parameters, "rope_theta", global.theta);
        if (mlpc_json_has_content(parameters) && local.parameters == NULL &&
            global.parameters == NULL) {
            mlpc_json_reject(&loader->reader, "rope_parameters",
                             "an object for each type of layer");
        }
        loader->model->local_rotary = build(local, head_size);
    }
    const cJSON *older = mlpc_json_get(config, "rope_scaling");
    if (older != NULL && older->child != NULL) {
        global.group = "rope_scaling";
        global.parameters = older;
    }
    loader->model->rotary = build(global, head_size);
}
