/* Makes a student whose new parts are all random, saves it, and takes one step's gradients on the
 * first training window. They go to FOLDER/gradients.safetensors as "UNIT.PARAMETER", and those of
 * Engram's tables as "UNIT.rows" and "UNIT.numbers". The JSON has the window, its pieces and the
 * loss. */
#include "distill/distill.h"
#include "formats/arrays.h"

enum { MOST_ARRAYS = 256 };

typedef struct dump {
    mlpc_array arrays[MOST_ARRAYS];
    mlpc_field fields[MOST_ARRAYS];
    size_t count;
} dump;

static void add(dump *self, const char *name, mlpc_dtype dtype, const void *values, size_t count) {
    mlpc_array *array = &self->arrays[self->count];
    *array = mlpc_array_1d(name, dtype, values, count);
    self->fields[self->count++] = (mlpc_field){*array, &array->values};
}

static void randomise(mlpc_pool *pool, mlpc_backend *backend, const mlpc_parameter *parameter,
                      mlpc_random *random) {
    float *values = MLPC_NEW(pool, float, parameter->count);
    const double spread = parameter->decays ? 0.2 : 1.5;
    for (size_t index = 0; values != NULL && index < parameter->count; index++) {
        const double value = (2 * mlpc_random_uniform(random) - 1) * spread;
        values[index] = mlpc_bf16_widen(mlpc_bf16_round((float)value));
    }
    backend->upload(backend, parameter->values, values, parameter->count * sizeof *values);
}

static mlpc_status write_gradients(mlpc_pool *pool, mlpc_network *network, const char *folder,
                                   mlpc_error *error) {
    dump *list = MLPC_NEW(pool, dump, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t layer = 0; layer < network->trainer.teacher->layer_count; layer++) {
        const mlpc_engram_unit *engram = network->layers[layer].engram;
        const mlpc_unit *units[] = {network->layers[layer].replacement, (const mlpc_unit *)engram};
        for (size_t kind = 0; kind < 2; kind++) {
            for (size_t index = 0; units[kind] != NULL && index < units[kind]->parameter_count;
                 index++) {
                const mlpc_parameter *own = &units[kind]->parameters[index];
                add(list,
                    mlpc_pool_format(pool, "%s%zu.%zu", kind ? "engram" : "delta", layer, index),
                    MLPC_F32,
                    mlpc_trainer_fetch(&network->trainer, pool, own->gradient, own->count),
                    own->count);
            }
        }
        if (engram != NULL) {
            add(list, mlpc_pool_format(pool, "engram%zu.numbers", layer), MLPC_I32, engram->numbers,
                engram->reads);
            add(list, mlpc_pool_format(pool, "engram%zu.rows", layer), MLPC_F32, engram->gradients,
                engram->reads * engram->tables.shape.values);
        }
    }
    MLPC_TRY(mlpc_trainer_finish(&network->trainer, error));
    return mlpc_safetensors_write(mlpc_path_join(folder, "gradients.safetensors").text,
                                  list->fields, list->count, error);
}

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_distill_options *options = MLPC_NEW(pool, mlpc_distill_options, 1);
    mlpc_distillation *job = MLPC_NEW(pool, mlpc_distillation, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *options = (mlpc_distill_options)MLPC_DISTILL_DEFAULTS;
    const char *folder = NULL;
    mlpc_distill_add_flags(command, options);
    mlpc_add_output_flags(command, &folder, &(bool){false});
    MLPC_TRY(mlpc_command_parse(command, error));
    job->options = options;
    MLPC_TRY(mlpc_distill_open(pool, job, error));
    MLPC_TRY(mlpc_distill_cut(pool, job, error));
    MLPC_TRY(mlpc_rank_heads(pool, job, (mlpc_saved){0}, error));
    mlpc_allot_memory(job);
    mlpc_network *network = &job->network;
    MLPC_TRY(mlpc_teaching_open(
        pool, network, (const mlpc_windows *[]){&job->training, &job->held_out},
        mlpc_pool_format(pool, "%s/teacher", folder), NULL, &job->teaching, error));
    mlpc_unit *units[2 * MLPC_MAX_LAYERS];
    mlpc_random random = {0};
    for (size_t unit = 0, count = mlpc_network_learners(network, units); unit < count; unit++) {
        for (size_t index = 0; index < units[unit]->parameter_count; index++) {
            randomise(pool, network->trainer.backend, &units[unit]->parameters[index], &random);
        }
    }
    MLPC_TRY(mlpc_save_converted(network, &(mlpc_digest){""}, folder, error));
    const mlpc_window *window = job->training.items;
    double loss = 0;
    cJSON *pieces = mlpc_json_put_array(command->report.json, "pieces");
    MLPC_EACH_PIECE(piece, window, network) {
        MLPC_TRY(mlpc_network_learn(network, piece, job->teaching.targets,
                                    1 / (float)window->length, &loss, error));
        mlpc_json_put_size(pieces, NULL, piece.rows);
    }
    cJSON *tokens = mlpc_json_put_array(command->report.json, "tokens");
    for (size_t index = 0; index < window->length; index++) {
        mlpc_json_put_number(tokens, NULL, window->tokens[index]);
    }
    mlpc_json_put_number(command->report.json, "loss", loss);
    return write_gradients(pool, network, folder, error);
}

int main(int argc, char **argv) {
    return mlpc_command_main("train_step -m MODEL -f FILE -o FOLDER [flags]", argv + (argc > 0),
                             body);
}
