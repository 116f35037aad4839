/* The range of each coordinate in which a predictor may answer. */
#include <math.h>

#include "fit/core.h"

static const float SUPPORT_MARGIN = 1.25F;
static const float SMOOTHING = 0.05F;
static const float MAX_WIDENING = 4;

/* The directions were chosen on the region's own rows, so the later ones are those along which
 * these rows happen to vary little, and new rows spread further. Returns how much further, by
 * Ledoit and Péché's formula: 1 / |1 - Σ e / (e - z) / rows|, over all directions' energies e, with
 * z just off this one's in the complex plane. */
static float spread_of_new_rows(const float *energies, size_t rank, size_t direction, size_t rows) {
    const float offset = SMOOTHING * energies[direction];
    float real = (float)rows;
    float imaginary = 0;
    for (size_t other = 0; other < rank; other++) {
        const float gap = (energies[other] - energies[direction]) / offset;
        const float term = energies[other] / offset / (gap * gap + 1);
        real -= term * gap;
        imaginary += term;
    }
    /* A direction of no energy gives NaN, and so 1. */
    return fminf(fmaxf((float)rows / hypotf(real, imaginary), 1), MAX_WIDENING);
}

void mlpc_measure_support(float *const *traits, size_t rank, const float *coordinates,
                          size_t stride, const float *weights, size_t rows) {
    float *low = traits[MLPC_LOW];
    float *high = traits[MLPC_HIGH];
    float *spread = traits[MLPC_INVERSE_SPREAD];
    for (size_t row = 0; row < rows; row++, coordinates += stride) {
        const float unweigh = SUPPORT_MARGIN / sqrtf(weights[row]);
        for (size_t direction = 0; direction < rank; direction++) {
            const float widened = coordinates[direction] * unweigh;
            low[direction] = widened < low[direction] ? widened : low[direction];
            high[direction] = widened > high[direction] ? widened : high[direction];
            spread[direction] += coordinates[direction] * coordinates[direction];
        }
    }
    for (size_t direction = 0; direction < rank; direction++) {
        const float widening = spread_of_new_rows(spread, rank, direction, rows);
        low[direction] *= widening;
        high[direction] *= widening;
    }
    for (size_t direction = 0; direction < rank; direction++) {
        spread[direction] =
            spread[direction] > 0 ? sqrtf((float)rows) / sqrtf(spread[direction]) : 0;
    }
}
