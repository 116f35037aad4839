/* A lookup in two launches, whose blocks share out a row's directions, and whose last block to end
 * decides. The first also takes over the sum and the norm that make the row; it routes and screens.
 * The second locates the row in its region, predicts, and gates. runtime/predict.c has the same
 * steps.
 */
#include "kernels/cuda/device/norm.cuh"

enum { PARTS = 2, MISSES = 0, BYTES = 1, BATCH = MLPC_DIRECTION_BATCH };

HELPER size_t padded(size_t count) {
    return divided_up(count, MLPC_ROW_PADDING) * MLPC_ROW_PADDING;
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
    return (mlpc_cuda_route *)(job->routes + blockIdx.x * job->route_stride);
}

HELPER float *coordinates_of(const mlpc_lookup_job *job) {
    return (float *)(route_of(job) + 1);
}

/* A router's or a predictor's. */
typedef struct directions {
    const int8_t *values;
    size_t wide_count;
    size_t count;
} directions;

/* A quad of bytes. The last direction stands in for those past it. */
HELPER uint32_t word_of(directions of, size_t number, size_t index, size_t quads) {
    const unsigned direction = (unsigned)lesser(number, of.count - 1);
    const unsigned wide = (unsigned)of.wide_count;
    if (direction < wide) {
        return ((const uint32_t *)of.values)[direction * (unsigned)quads + (unsigned)index];
    }
    const uint32_t halves =
        ((const uint16_t *)of.values)[(wide + direction) * (unsigned)quads + (unsigned)index];
    return (halves & 0xf0f0U) | (halves & 0x0f0fU) << 20;
}

/* With `moments`, the row is normalised as it is read. */
HELPER quad input_quad(const mlpc_rows_job *inputs, const row_moments *moments, size_t first) {
    if (moments == NULL) {
        return load_quad(inputs->out + blockIdx.x * inputs->width, first, inputs->width);
    }
    quad result;
    UNROLLED
    for (unsigned place = 0; place < 4; place++) {
        const size_t index = first + place;
        const float value = normed(inputs, *moments, summed(inputs, index), index);
        result.at[place] = index < inputs->width ? value : 0;
    }
    return result;
}

/* Of the latest batch, and then the energy. */
HELPER float *batch_coordinates(void) {
    return shared_floats() + (size_t)(BATCH + 1) * MLPC_WARP;
}

/* Writes, unscaled, a batch of the directions × (input - origin), and that vector's energy. */
HELPER void project(const mlpc_lookup_job *job, const row_moments *moments, const float *origin,
                    directions of, size_t first) {
    const size_t quads = padded(job->inputs.width) / 4;
    float sums[BATCH + 1] = {0};
    EACH_IN_BLOCK(index, quads) {
        uint32_t words[BATCH];
        UNROLLED
        for (unsigned turn = 0; turn < BATCH; turn++) {
            words[turn] = word_of(of, first + turn, index, quads);
        }
        const quad values = input_quad(&job->inputs, moments, 4 * index);
        const quad centre = ((const quad *)origin)[index];
        UNROLLED
        for (unsigned place = 0; place < 4; place++) {
            const float offset = values.at[place] - centre.at[place];
            UNROLLED
            for (unsigned turn = 0; turn < BATCH; turn++) {
                sums[turn] = fmaf(offset, byte_of(words[turn], place), sums[turn]);
            }
            sums[BATCH] = fmaf(offset, offset, sums[BATCH]);
        }
    }
    UNROLLED
    for (unsigned turn = 0; turn <= BATCH; turn++) {
        sums[turn] = warp_sum(sums[turn]);
        if (lane() == 0) {
            shared_floats()[turn * MLPC_WARP + warp()] = sums[turn];
        }
    }
    __syncthreads(); /* every warp has its sums out */
    EACH_IN_BLOCK(turn, BATCH + 1) {
        float sum = 0;
        for (size_t other = 0; other < warps(); other++) {
            sum += shared_floats()[turn * MLPC_WARP + other];
        }
        batch_coordinates()[turn] = sum;
        if (turn < BATCH ? first + turn < of.count : first == 0) {
            coordinates_of(job)[turn < BATCH ? first + turn : of.count] = sum;
        }
    }
    __syncthreads(); /* the batch is whole */
}

/* Those of the row's blocks that have a batch. */
HELPER size_t busy_blocks(size_t count) {
    return lesser(gridDim.y, divided_up(count, BATCH));
}

#define EACH_OWN_BATCH(first, count)                                                               \
    for (size_t first = (size_t)blockIdx.y * BATCH; (first) < (count);                             \
         (first) += (size_t)gridDim.y * BATCH)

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

HELPER mlpc_cuda_route find_route(const mlpc_lookup_job *job, const mlpc_cuda_part *part) {
    const size_t count = part->dimensions;
    const float *projection = coordinates_of(job);
    const float energy = projection[count];
    mlpc_cuda_route route = {-1, 1, 0, 0};
    if (!isfinite(energy)) {
        return route;
    }
    float *point = shared_floats() + MLPC_PROJECTION_FLOATS;
    EACH_IN_BLOCK(index, padded(count)) {
        point[index] = index < count ? projection[index] * part->projection_scales[index] : 0;
    }
    __syncthreads(); /* the point is whole */
    const size_t nearest = nearest_region(part, point);
    const int8_t *centroid = part->centroids + nearest * padded(count);
    float distance = 0;
    float inside = 0;
    EACH_IN_WARP(index, count) {
        const float gap = point[index] - (float)centroid[index] * part->centroid_scales[nearest];
        distance += gap * gap;
        inside += point[index] * point[index];
    }
    route.log_distance = floored_log(warp_sum(distance));
    route.log_outside = floored_log(fmaxf(energy - warp_sum(inside), MLPC_OUTSIDE_FLOOR * energy));
    const float estimate = part->regions[nearest].screen_bias +
                           part->screen_weights[0] * route.log_distance +
                           part->screen_weights[1] * route.log_outside;
    if (part->regions[nearest].rank > 0 && estimate <= thresholds_of(job).screen) {
        route.region = (int32_t)nearest;
    }
    return route;
}

MLPC_WIDE_KERNEL(mlpc_kernel_route) {
    const mlpc_lookup_job *job = &jobs.lookup;
    const mlpc_cuda_part *part = asked_part(job);
    const size_t blocks = part != NULL ? busy_blocks(part->dimensions) : 1;
    if (blockIdx.y >= blocks) {
        return;
    }
    const bool has_norm = job->inputs.norm.weights != NULL;
    row_moments moments = {0, 0};
    if (has_norm) {
        moments = measure_row(&job->inputs);
    }
    mlpc_cuda_route route = {-1, 0, 0, 0};
    if (part != NULL) {
        const directions components = {part->projection, part->dimensions, part->dimensions};
        EACH_OWN_BATCH(first, components.count) {
            if (has_norm) {
                project(job, &moments, part->mean, components, first);
            } else {
                project(job, NULL, part->mean, components, first);
            }
        }
        if (!arrives_last(job->arrivals + blockIdx.x, blocks)) {
            return;
        }
        route = find_route(job, part);
    }
    if (has_norm) {
        write_normed(&job->inputs, moments);
    }
    if (threadIdx.x == 0) {
        *route_of(job) = route;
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

/* A block's part of the prediction is [4, quads], so that a warp's accesses lie together. */
HELPER float *partial_of(const mlpc_lookup_job *job, size_t block) {
    return job->partials + ((size_t)blockIdx.x * gridDim.y + block) * padded(job->inputs.width);
}

/* Adds the latest batch to the block's part, before the gate is known: to wait for that would take
 * a third launch. */
HELPER void expand(const mlpc_lookup_job *job, const mlpc_cuda_region *region, size_t first) {
    const directions u = {region->u, region->wide_rank, region->rank};
    const size_t quads = padded(job->inputs.width) / 4;
    float *partial = partial_of(job, blockIdx.y);
    EACH_IN_BLOCK(index, quads) {
        float sums[4] = {0};
        UNROLLED
        for (unsigned turn = 0; turn < BATCH; turn++) {
            const uint32_t word = word_of(u, first + turn, index, quads);
            const mlpc_cuda_direction *own = region->directions + lesser(first + turn, u.count - 1);
            const float factor = first + turn < u.count
                                     ? batch_coordinates()[turn] * own->v_scale * own->u_scale
                                     : 0;
            UNROLLED
            for (unsigned place = 0; place < 4; place++) {
                sums[place] = fmaf(factor, byte_of(word, place), sums[place]);
            }
        }
        UNROLLED
        for (unsigned place = 0; place < 4; place++) {
            float *sum = partial + place * quads + index;
            *sum = sums[place] + (first == (size_t)blockIdx.y * BATCH ? 0 : *sum);
        }
    }
}

HELPER void write_prediction(const mlpc_lookup_job *job, const mlpc_cuda_region *region,
                             unsigned blocks) {
    const size_t width = job->inputs.width;
    const size_t quads = padded(width) / 4;
    EACH_IN_BLOCK(index, quads) {
        quad sums = ((const quad *)region->mean)[index];
        UNROLLED_BY_FOUR
        for (unsigned block = 0; block < blocks; block++) {
            UNROLLED
            for (unsigned place = 0; place < 4; place++) {
                sums.at[place] += partial_of(job, block)[place * quads + index];
            }
        }
        UNROLLED
        for (unsigned place = 0; place < 4; place++) {
            if (4 * index + place < width) {
                job->outputs[blockIdx.x * width + 4 * index + place] = sums.at[place];
            }
        }
    }
}

HELPER void settle(const mlpc_lookup_job *job, bool hit, size_t bytes) {
    if (threadIdx.x == 0) {
        job->hit[blockIdx.x] = hit;
        if (job->history != NULL) {
            uint32_t *history = job->history + (size_t)2 * blockIdx.x;
            history[MISSES] = hit ? 0 : history[MISSES] + route_of(job)->asked;
            history[BYTES] += (uint32_t)bytes;
        }
    }
}

MLPC_WIDE_KERNEL(mlpc_kernel_answer) {
    const mlpc_lookup_job *job = &jobs.lookup;
    const int32_t number = route_of(job)->region;
    if (number < 0) {
        if (blockIdx.y == 0) {
            settle(job, false, 0);
        }
        return;
    }
    const mlpc_cuda_part *part = job->layer + part_index(job);
    const mlpc_cuda_region *region = part->regions + number;
    const directions v = {region->v, region->wide_rank, region->rank};
    const size_t blocks = busy_blocks(v.count);
    EACH_OWN_BATCH(first, v.count) {
        project(job, NULL, region->centre, v, first);
        expand(job, region, first);
    }
    if (blockIdx.y < blocks && arrives_last(job->arrivals + blockIdx.x, blocks)) {
        const bool hit = passes_gate(job, part, region);
        if (hit) {
            write_prediction(job, region, (unsigned)blocks);
        }
        settle(job, hit, 2 * (v.count + sizeof(float)) * job->inputs.width);
    }
}
