#include "fit/core.h"

size_t mlpc_draw_by_weight(const float *weights, size_t count, mlpc_random *random) {
    double total = 0;
    for (size_t index = 0; index < count; index++) {
        total += weights[index];
    }
    const double target = mlpc_random_uniform(random) * total;
    size_t index = 0;
    for (double sum = weights[0]; index < count && sum <= target;) {
        sum += ++index < count ? weights[index] : 0;
    }
    return index;
}
