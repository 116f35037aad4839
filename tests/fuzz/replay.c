/* In place of libFuzzer: runs the target once on each file that is named. */
#include "tests/fuzz/fuzz.h"

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++) {
        mlpc_pool pool = {0};
        char *bytes;
        size_t size;
        REQUIRE(mlpc_file_read(&pool, arguments[index], SIZE_MAX, &bytes, &size, NULL) == MLPC_OK);
        LLVMFuzzerTestOneInput((const uint8_t *)bytes, size);
        mlpc_pool_clear(&pool);
    }
    return 0;
}
