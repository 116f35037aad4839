#include <stdio.h>
#include <unistd.h>
#include <utf8proc.h>
#include <zip.h>

#include "base/hash.h"
#include "tests/fuzz/fuzz.h"

static const struct target {
    const char *name;
    fuzz_target *run;
} TARGETS[] = {
    {"documents", fuzz_documents}, {"settings", fuzz_settings},   {"request", fuzz_request},
    {"image", fuzz_image},         {"tokenizer", fuzz_tokenizer}, {"model", fuzz_model},
    {"cache", fuzz_cache},         {"stages", fuzz_stages},       {"template", fuzz_template},
    {"schema", fuzz_schema},
};

/* The linker puts this in place of the real one: whoever forges a file can forge its hash. */
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*, readability-identifier-naming)
bool __wrap_mlpc_digest_equal(const mlpc_digest *left, const mlpc_digest *right);
bool __wrap_mlpc_digest_equal(const mlpc_digest *left, const mlpc_digest *right) {
    return (left->hex[0] == '\0') == (right->hex[0] == '\0');
}

/* Nothing here need reach the disk. */
int __wrap_fsync(int descriptor);
int __wrap_fsync(int descriptor) {
    (void)descriptor;
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl*, readability-identifier-naming)

void fuzz_fail(const char *condition) {
    fprintf(stderr, "does not hold: %s\n", condition);
    abort();
}

bool fuzz_is_utf8(mlpc_text text) {
    for (size_t done = 0; done < text.size;) {
        utf8proc_int32_t letter;
        const utf8proc_ssize_t size = utf8proc_iterate(
            (const uint8_t *)text.bytes + done, (utf8proc_ssize_t)(text.size - done), &letter);
        if (size <= 0) {
            return false;
        }
        done += (size_t)size;
    }
    return true;
}

static const struct target *chosen_target(void) {
    const char *name = getenv("FUZZ_TARGET");
    for (size_t index = 0; name != NULL && index < MLPC_COUNT(TARGETS); index++) {
        if (strcmp(name, TARGETS[index].name) == 0) {
            return &TARGETS[index];
        }
    }
    fuzz_fail("FUZZ_TARGET names a target");
}

/* Through libzip, so that the archive's own checksums do not turn it away. */
static bool replace_member(const char *path, const char *member, mlpc_text content) {
    zip_t *archive = zip_open(path, 0, NULL);
    REQUIRE(archive != NULL);
    const zip_int64_t index = zip_name_locate(archive, member, 0);
    if (index >= 0) {
        zip_source_t *source = zip_source_buffer(archive, content.bytes, content.size, 0);
        REQUIRE(zip_file_replace(archive, (zip_uint64_t)index, source, 0) == 0);
    }
    REQUIRE(zip_close(archive) == 0);
    return index >= 0;
}

static void run_on(mlpc_pool *pool, fuzz_input input) {
    const mlpc_path folder = mlpc_path_format("%.*s", (int)strcspn(input.name, "/"), input.name);
    input.folder = folder.text;
    mlpc_error error = {0};
    const mlpc_status status = chosen_target()->run(pool, input, &error);
    REQUIRE(status == MLPC_OK || error.message[0] != '\0');
    if (getenv("FUZZ_VERBOSE") != NULL) {
        printf("%s: %s\n", input.name, status == MLPC_OK ? "accepted" : error.message);
    }
    mlpc_pool_clear(pool);
}

/* "ARCHIVE:MEMBER" names a member of an npz file. */
static void run_with_file(mlpc_pool *pool, char *name, mlpc_text content) {
    char *member = strchr(name, ':');
    if (member != NULL) {
        *member++ = '\0';
    }
    const char *suffix = strrchr(name, '.');
    mlpc_mapping original;
    if (!mlpc_path_stays_inside(name) ||
        (member != NULL && (suffix == NULL || strcmp(suffix, ".npz") != 0)) ||
        mlpc_file_map(pool, name, &original, NULL) != MLPC_OK) {
        return;
    }
    if (member != NULL ? replace_member(name, member, content)
                       : mlpc_file_write(name, content.bytes, content.size, NULL) == MLPC_OK) {
        mlpc_pool own = {0};
        run_on(&own, (fuzz_input){.name = name, .content = content});
    }
    REQUIRE(mlpc_file_write(name, original.bytes, original.size, NULL) == MLPC_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* It overwrites files, so it runs nowhere else. */
    REQUIRE(mlpc_path_exists(".fuzz-stage"));
    const uint8_t *end = size > 0 ? memchr(data, '\n', size) : NULL;
    if (end != NULL && end - data < 200) {
        mlpc_path name = mlpc_path_format("%.*s", (int)(end - data), data);
        mlpc_pool pool = {0};
        run_with_file(&pool, name.text,
                      (mlpc_text){(const char *)end + 1, size - (size_t)(end + 1 - data)});
        mlpc_pool_clear(&pool);
    }
    return 0;
}
