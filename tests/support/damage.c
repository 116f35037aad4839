#include "tests/support/damage.h"

#include <fcntl.h>
#include <unistd.h>

static void put_byte(int file, size_t offset, uint8_t byte) {
    assert_int_equal(pwrite(file, &byte, 1, (off_t)offset), 1);
}

void for_each_damage(const char *path, void (*try_reading)(const damage *done)) {
    static const uint8_t flips[] = {0x01, 0x20, 0xff};
    const int file = open(path, O_RDWR | O_CLOEXEC);
    assert_true(file >= 0);
    damage done = {.size = (size_t)lseek(file, 0, SEEK_END)};
    for (done.offset = 0; done.offset < done.size; done.offset++) {
        uint8_t byte;
        assert_int_equal(pread(file, &byte, 1, (off_t)done.offset), 1);
        for (size_t flip = 0; flip < MLPC_COUNT(flips); flip++) {
            put_byte(file, done.offset, byte ^ flips[flip]);
            try_reading(&done);
            mlpc_pool_clear(&test_pool);
        }
        put_byte(file, done.offset, byte);
    }
    for (done.is_cut = true; done.offset-- > 0;) {
        assert_int_equal(ftruncate(file, (off_t)done.offset), 0);
        try_reading(&done);
        mlpc_pool_clear(&test_pool);
    }
    assert_int_equal(close(file), 0);
}
