/* lookup_rows CACHE LAYER < ROWS
 * Looks up F32 rows through the public header alone. For each it writes 1 or 0 as an F32, and then
 * the output, which is zeros for a miss. Exits with the library's status. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/mlp_cache.h"

enum { BLOCK_ROWS = 7, MAX_WIDTH = 1024, EXIT_DRIVER_FAILED = 100 };

static mlpc_status look_up_all(const mlpc_table *table, mlpc_workspace *workspace, int layer,
                               mlpc_error *error) {
    const size_t row_bytes = mlpc_table_width(table) * sizeof(float);
    mlpc_status status = MLPC_OK;
    while (status == MLPC_OK && !feof(stdin) && !ferror(stdin)) {
        float inputs[BLOCK_ROWS * MAX_WIDTH];
        float outputs[BLOCK_ROWS * MAX_WIDTH] = {0};
        bool hit[BLOCK_ROWS];
        const size_t count = fread(inputs, row_bytes, BLOCK_ROWS, stdin);
        status = mlpc_lookup(table, workspace, layer, inputs, NULL, count, outputs, hit, error);
        for (size_t row = 0; row < count; row++) {
            if (fwrite(&(float){hit[row] ? 1.0F : 0.0F}, sizeof(float), 1, stdout) != 1 ||
                fwrite(outputs + row * mlpc_table_width(table), row_bytes, 1, stdout) != 1) {
                return status; /* main finds the stream's error */
            }
        }
    }
    return status;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: lookup_rows CACHE LAYER < ROWS\n", stderr);
        return EXIT_DRIVER_FAILED;
    }
    mlpc_table *table;
    mlpc_workspace *workspace = NULL;
    mlpc_error error;
    mlpc_status status = mlpc_table_open(arguments[1], NULL, NULL, &table, &error);
    if (status == MLPC_OK) {
        status = mlpc_workspace_create(table, &workspace, &error);
    }
    const bool fits = status != MLPC_OK || mlpc_table_width(table) <= MAX_WIDTH;
    if (status == MLPC_OK && fits) {
        status = look_up_all(table, workspace, (int)strtol(arguments[2], NULL, 10), &error);
    }
    if (status != MLPC_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    mlpc_workspace_free(workspace);
    mlpc_table_close(table);
    const bool copied = !ferror(stdin) && fflush(stdout) == 0 && !ferror(stdout);
    return fits && copied ? (int)status : EXIT_DRIVER_FAILED;
}
