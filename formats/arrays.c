#include "formats/arrays.h"

#include <float.h>
#include <stdlib.h>

#include "base/size.h"

size_t mlpc_array_count(const mlpc_array *array) {
    size_t count = 1;
    for (size_t axis = 0; axis < array->axes; axis++) {
        count = mlpc_size_multiply(count, array->shape[axis]);
    }
    return count;
}

size_t mlpc_array_bytes(const mlpc_array *array) {
    return mlpc_size_multiply(mlpc_array_count(array), mlpc_dtype_describe(array->dtype).size);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const mlpc_array *)left)->name, ((const mlpc_array *)right)->name);
}

mlpc_status mlpc_arrays_index(mlpc_arrays *arrays, mlpc_error *error) {
    qsort(arrays->items, arrays->count, sizeof *arrays->items, compare_names);
    for (size_t index = 1; index < arrays->count; index++) {
        MLPC_FAIL_IF(compare_names(&arrays->items[index - 1], &arrays->items[index]) == 0, error,
                     MLPC_ERROR_CORRUPT, "%s: holds \"%s\" twice; restore the file", arrays->path,
                     arrays->items[index].name);
    }
    return MLPC_OK;
}

const mlpc_array *mlpc_arrays_find(const mlpc_arrays *arrays, const char *name) {
    const mlpc_array key = {.name = name};
    return bsearch(&key, arrays->items, arrays->count, sizeof key, compare_names);
}

size_t mlpc_arrays_length(const mlpc_arrays *arrays, const char *name) {
    const mlpc_array *array = mlpc_arrays_find(arrays, name);
    return array != NULL && array->axes > 0 ? array->shape[0] : 0;
}

void mlpc_fields_collect(mlpc_array *arrays, const mlpc_field *fields, size_t count) {
    for (size_t index = 0; index < count; index++) {
        arrays[index] = fields[index].array;
        memcpy(&arrays[index].values, fields[index].member, sizeof(void *));
    }
}

static const char *find_fault(const mlpc_array *found, const mlpc_array *wanted) {
    if (found == NULL) {
        return "is missing";
    }
    if (found->dtype != wanted->dtype || found->axes != wanted->axes ||
        memcmp(found->shape, wanted->shape, wanted->axes * sizeof *wanted->shape) != 0) {
        return "has the wrong type or shape";
    }
    if ((uintptr_t)found->values % mlpc_dtype_describe(found->dtype).size != 0) {
        return "is not aligned";
    }
    const size_t count = mlpc_array_count(found);
    if (found->dtype == MLPC_F32 &&
        mlpc_floats_find_beyond(found->values, count, FLT_MAX) < count) {
        return "holds a NaN or an infinity";
    }
    return NULL;
}

mlpc_status mlpc_fields_check(const char *path, const mlpc_field *fields, size_t count,
                              mlpc_error *error) {
    for (size_t index = 0; index < count; index++) {
        mlpc_array array;
        mlpc_fields_collect(&array, &fields[index], 1);
        const char *fault = find_fault(&array, &array);
        MLPC_FAIL_IF(fault != NULL, error, MLPC_ERROR_INPUT,
                     "%s: is not written, since its array \"%s\" %s; make the input again", path,
                     array.name, fault);
    }
    return MLPC_OK;
}

mlpc_status mlpc_fields_bind(const mlpc_arrays *arrays, const mlpc_field *fields, size_t count,
                             mlpc_error *error) {
    for (size_t index = 0; index < count; index++) {
        const mlpc_array *found = mlpc_arrays_find(arrays, fields[index].array.name);
        const char *fault = find_fault(found, &fields[index].array);
        MLPC_FAIL_IF(fault != NULL, error, MLPC_ERROR_CORRUPT,
                     "%s: the array \"%s\" %s; restore the file or make it again", arrays->path,
                     fields[index].array.name, fault);
        memcpy((void *)fields[index].member, &found->values, sizeof(void *));
    }
    return MLPC_OK;
}
