/* A lookup in four launches, each of which leaves at once for a row that has missed: project it on
 * the router's components; route and screen it; locate it in its region; gate and answer it.
 * runtime/predict.c has the same steps. */
#include "kernels/cuda/device/block.cuh"

enum { PARTS = 2, MISSES = 0, BYTES = 1 };

HELPER size_t padded(size_t count) {
    return (count + 3) / 4 * 4;
}

HELPER uint32_t part_index(const mlpc_lookup_job *job) {
    return job->parts != NULL ? job->parts[blockIdx.x] : 0;
}

HELPER mlpc_cuda_thresholds thresholds_of(const mlpc_lookup_job *job) {
    return part_index(job) == 0 ? job->other : job->vision;
}

/* NULL for a row that is not looked up. */
HELPER const mlpc_cuda_part *asked_part(const mlpc_lookup_job *job) {
    const uint32_t index = part_index(job);
    const bool is_patient =
        job->history == NULL || job->history[2 * blockIdx.x + MISSES] < job->patience;
    return job->layer != NULL && index < PARTS && is_patient && job->layer[index].region_count > 0
               ? job->layer + index
               : NULL;
}

HELPER mlpc_cuda_route *route_of(const mlpc_lookup_job *job) {
    return (mlpc_cuda_route *)(job->workspace + blockIdx.x * job->workspace_stride);
}

HELPER float *coordinates_of(const mlpc_lookup_job *job) {
    return (float *)(route_of(job) + 1);
}

/* Writes, unscaled, matrix [count, width] × (input - origin), and after it that vector's energy. */
HELPER void project(const mlpc_lookup_job *job, const float *origin, const int8_t *matrix,
                    size_t count) {
    const float *input = job->inputs + blockIdx.x * job->width;
    const size_t quads = padded(job->width) / 4;
    for (size_t direction = blockIdx.y; direction <= count; direction += gridDim.y) {
        const uint32_t *words = (const uint32_t *)matrix + direction * quads;
        float sum = 0;
        UNROLLED_BY_FOUR
        EACH_IN_BLOCK(index, quads) {
            const uint32_t word = direction < count ? words[index] : 0;
            const quad values = load_quad(input, 4 * index, job->width);
            const quad centre = ((const quad *)origin)[index];
            UNROLLED
            for (unsigned place = 0; place < 4; place++) {
                const float offset = values.at[place] - centre.at[place];
                sum += offset * (direction < count ? byte_of(word, place) : offset);
            }
        }
        sum = block_sum(sum);
        if (threadIdx.x == 0) {
            coordinates_of(job)[direction] = sum;
        }
    }
}

MLPC_KERNEL(mlpc_kernel_project_row) {
    const mlpc_lookup_job job = jobs.lookup;
    const mlpc_cuda_part *part = asked_part(&job);
    if (part != NULL) {
        project(&job, part->mean, part->projection, part->dimensions);
    }
}

HELPER float floored_log(float value) {
    return logf(value > MLPC_TINY ? value : MLPC_TINY);
}

/* The nearest centroid has the largest c · p - ‖c‖² / 2. */
HELPER size_t nearest_region(const mlpc_cuda_part *part, const float *point) {
    const size_t quads = padded(part->dimensions) / 4;
    float best = -INFINITY;
    size_t nearest = 0;
    EACH_IN_BLOCK(region, part->region_count) {
        const uint32_t *words = (const uint32_t *)part->centroids + region * quads;
        float sum = 0;
        UNROLLED_BY_FOUR
        for (size_t index = 0; index < quads; index++) {
            const uint32_t word = words[index];
            UNROLLED
            for (unsigned place = 0; place < 4; place++) {
                sum += byte_of(word, place) * point[4 * index + place];
            }
        }
        const float score =
            sum * part->centroid_scales[region] - 0.5F * part->centroid_energies[region];
        nearest = score > best ? region : nearest;
        best = fmaxf(best, score);
    }
    return block_argmax(best, nearest);
}

/* Shares the router's dimensions, padded. */
MLPC_KERNEL(mlpc_kernel_route) {
    const mlpc_lookup_job job = jobs.lookup;
    const mlpc_cuda_part *part = asked_part(&job);
    const float *projection = coordinates_of(&job);
    mlpc_cuda_route route = {-1, part != NULL, 0, 0};
    if (part != NULL && isfinite(projection[part->dimensions])) {
        const size_t count = part->dimensions;
        float *point = shared_floats();
        EACH_IN_BLOCK(index, padded(count)) {
            point[index] = index < count ? projection[index] * part->projection_scales[index] : 0;
        }
        __syncthreads(); /* the point is whole */
        const size_t nearest = nearest_region(part, point);
        const int8_t *centroid = part->centroids + nearest * padded(count);
        float distance = 0;
        float inside = 0;
        EACH_IN_WARP(index, count) {
            const float gap =
                point[index] - (float)centroid[index] * part->centroid_scales[nearest];
            distance += gap * gap;
            inside += point[index] * point[index];
        }
        const float energy = projection[count];
        route.log_distance = floored_log(warp_sum(distance));
        route.log_outside =
            floored_log(fmaxf(energy - warp_sum(inside), MLPC_OUTSIDE_FLOOR * energy));
        const float estimate = part->regions[nearest].screen_bias +
                               part->screen_weights[0] * route.log_distance +
                               part->screen_weights[1] * route.log_outside;
        if (part->regions[nearest].rank > 0 && estimate <= thresholds_of(&job).screen) {
            route.region = (int32_t)nearest;
        }
    }
    if (threadIdx.x == 0) {
        *route_of(&job) = route;
    }
}

MLPC_KERNEL(mlpc_kernel_locate_row) {
    const mlpc_lookup_job job = jobs.lookup;
    const int32_t index = route_of(&job)->region;
    if (index >= 0) {
        const mlpc_cuda_region *region = job.layer[part_index(&job)].regions + index;
        project(&job, region->centre, region->v, region->rank);
    }
}

/* Every warp works this out for itself, and all agree to the bit. */
HELPER bool passes_gate(const mlpc_lookup_job *job, const mlpc_cuda_part *part,
                        const mlpc_cuda_region *region) {
    enum { STRAYS, LOWER, UPPER, LEADING, ENERGY, ALONG_MEAN, SUMS };
    const float *unscaled = coordinates_of(job);
    const size_t rank = region->rank;
    const size_t half = rank / 2;
    const size_t leading =
        rank < MLPC_LEADING_COORDINATES ? rank : (size_t)MLPC_LEADING_COORDINATES;
    float sums[SUMS] = {0};
    EACH_IN_WARP(index, rank) {
        const mlpc_cuda_direction direction = region->directions[index];
        const float coordinate = unscaled[index] * direction.v_scale;
        const float standard = coordinate * direction.inverse_spread;
        sums[STRAYS] += coordinate >= direction.low && coordinate <= direction.high ? 0.0F : 1.0F;
        sums[LOWER] += index < half ? standard * standard : 0;
        sums[UPPER] += index >= half ? standard * standard : 0;
        sums[LEADING] += index < leading ? standard * standard : 0;
        sums[ENERGY] += coordinate * coordinate;
        sums[ALONG_MEAN] += coordinate * direction.mean_along;
    }
    UNROLLED
    for (unsigned index = 0; index < SUMS; index++) {
        sums[index] = warp_sum(sums[index]);
    }
    const float features[MLPC_GATE_FEATURES] = {
        route_of(job)->log_distance,
        route_of(job)->log_outside,
        floored_log(unscaled[rank]),
        floored_log((sums[LOWER] + sums[UPPER]) / (float)rank),
        floored_log(sums[UPPER] / (float)(rank - half)),
        floored_log(sums[LEADING] / (float)leading),
        floored_log(region->mean_energy + 2 * sums[ALONG_MEAN] + sums[ENERGY]),
        floored_log(sums[ENERGY]),
        floored_log(region->rows),
        floored_log((float)rank),
    };
    float estimate = region->gate_bias;
    UNROLLED
    for (unsigned index = 0; index < MLPC_GATE_FEATURES; index++) {
        estimate = fmaf(part->gate_weights[index], features[index], estimate);
    }
    return sums[STRAYS] == 0 && estimate <= thresholds_of(job).gate;
}

/* The warps share out the directions, and a lane takes four of the block's columns. */
HELPER void expand(const mlpc_lookup_job *job, const mlpc_cuda_region *region) {
    const size_t quads = padded(job->width) / 4;
    const size_t first = (size_t)blockIdx.y * MLPC_ANSWER_COLUMNS;
    const size_t own = first / 4 + lane();
    float sums[4] = {0};
    UNROLLED_BY_FOUR
    for (size_t index = warp(); own < quads && index < region->rank; index += warps()) {
        const uint32_t word = ((const uint32_t *)region->u)[index * quads + own];
        const mlpc_cuda_direction *direction = region->directions + index;
        const float factor = coordinates_of(job)[index] * direction->v_scale * direction->u_scale;
        UNROLLED
        for (unsigned place = 0; place < 4; place++) {
            sums[place] += factor * byte_of(word, place);
        }
    }
    UNROLLED
    for (unsigned place = 0; place < 4; place++) {
        shared_floats()[4 * threadIdx.x + place] = sums[place];
    }
    __syncthreads(); /* every warp has its sums out */
    EACH_IN_BLOCK(column, MLPC_ANSWER_COLUMNS) {
        if (first + column < job->width) {
            float sum = region->mean[first + column];
            for (size_t other = 0; other < warps(); other++) {
                sum += shared_floats()[other * MLPC_ANSWER_COLUMNS + column];
            }
            job->outputs[blockIdx.x * job->width + first + column] = sum;
        }
    }
}

MLPC_KERNEL(mlpc_kernel_answer) {
    const mlpc_lookup_job job = jobs.lookup;
    const mlpc_cuda_route route = *route_of(&job);
    bool hit = false;
    size_t bytes = 0;
    if (route.region >= 0) {
        const mlpc_cuda_part *part = job.layer + part_index(&job);
        const mlpc_cuda_region *region = part->regions + route.region;
        hit = passes_gate(&job, part, region);
        bytes = (hit ? 2U : 1U) * (region->rank + sizeof(float)) * job.width;
        if (hit) {
            expand(&job, region);
        }
    }
    if (blockIdx.y == 0 && threadIdx.x == 0) {
        job.hit[blockIdx.x] = hit;
        if (job.history != NULL) {
            uint32_t *history = job.history + (size_t)2 * blockIdx.x;
            history[MISSES] = hit ? 0 : history[MISSES] + route.asked;
            history[BYTES] += (uint32_t)bytes;
        }
    }
}
