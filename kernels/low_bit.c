#include "kernels/low_bit.h"

void mlpc_low_bit_pack(void *panel, const uint8_t *levels, const int8_t *steps, const float *scales,
                       size_t stride, size_t depth, int bits) {
    memcpy(panel, scales, MLPC_PANEL * sizeof *scales);
    for (size_t block = 0; block < mlpc_step_blocks(depth); block++) {
        memcpy((char *)panel + MLPC_LINE_BYTES + block * MLPC_PANEL, steps + block * stride,
               MLPC_PANEL);
    }
    uint8_t(*lines)[MLPC_LINE_BYTES] = (void *)((char *)panel + mlpc_low_bit_header_bytes(depth));
    for (size_t first = 0; first < depth; first += MLPC_GROUP, lines += bits) {
        uint8_t quads[MLPC_GROUP_QUADS][MLPC_LINE_BYTES] = {{0}};
        for (size_t k = 0; k < mlpc_min(MLPC_GROUP, depth - first); k++) {
            for (size_t column = 0; column < MLPC_PANEL; column++) {
                quads[k / MLPC_QUAD][column * MLPC_QUAD + k % MLPC_QUAD] =
                    levels[(first + k) * stride + column];
            }
        }
        memcpy(lines, quads, (size_t)bits * sizeof *lines);
        for (int quad = bits; quad < MLPC_GROUP_QUADS; quad++) {
            for (int line = 0; line < bits; line++) {
                const mlpc_piece piece = mlpc_piece_of(quad, line, bits);
                for (size_t at = 0; piece.mask != 0 && at < MLPC_LINE_BYTES; at++) {
                    lines[line][at] |= (uint8_t)((quads[quad][at] & piece.mask) << piece.shift);
                }
            }
        }
    }
}
