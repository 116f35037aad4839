#include "bridge/bridge.h"
#include "formats/checkpoint.h"

_Static_assert(sizeof((mlpc_bridge_tensor){0}.shape) == sizeof((mlpc_array){0}.shape),
               "a tensor has the axes of an array");

mlpc_origin mlpc_bridge_origin(const mlpc_bridge_model *model) {
    mlpc_origin origin = {.model = model->name,
                          .sampling = MLPC_SAMPLING_DEFAULTS,
                          .revision = model->revision,
                          .arithmetic = model->arithmetic,
                          .width = model->width,
                          .layer_count = model->layer_count,
                          .mlp_weights = model->mlp_weights};
    mlpc_digest_parse(model->fingerprint, &origin.fingerprint);
    return origin;
}

static mlpc_array array_of(const mlpc_bridge_tensor *tensor) {
    mlpc_array array = {.name = tensor->name, .axes = tensor->axes};
    memcpy(array.shape, tensor->shape, sizeof array.shape);
    return array;
}

mlpc_status mlpc_bridge_hash_tensor(mlpc_bridge_tensor *tensor, const char *dtype,
                                    const void *values, mlpc_error *error) {
    mlpc_array array = array_of(tensor);
    array.values = values;
    array.dtype = MLPC_BF16;
    while (array.dtype < MLPC_F32 && strcmp(mlpc_dtype_describe(array.dtype).name, dtype) != 0) {
        array.dtype++;
    }
    return mlpc_tensor_hash(&array, NULL, &tensor->digest, error);
}

mlpc_status mlpc_bridge_fingerprint(const mlpc_bridge_tensor *tensors, size_t count,
                                    mlpc_digest *fingerprint, mlpc_error *error) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (size_t index = 0; index < count; index++) {
        const mlpc_array array = array_of(&tensors[index]);
        mlpc_fingerprint_add(&hasher, &array, &tensors[index].digest);
    }
    return mlpc_hasher_end(&hasher, fingerprint, error);
}
