#include "base/unicode.h"

#include <utf8proc.h>

size_t mlpc_utf8_size(const char *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        int32_t code_point;
        const utf8proc_ssize_t step = utf8proc_iterate(
            (const uint8_t *)bytes + done, (utf8proc_ssize_t)(size - done), &code_point);
        if (step <= 0) {
            break;
        }
        done += (size_t)step;
    }
    return done;
}

bool mlpc_is_white_space(int32_t code_point) {
    const utf8proc_category_t category = utf8proc_category(code_point);
    return (code_point >= '\t' && code_point <= '\r') || code_point == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}
