/* The two containers of named arrays: safetensors and npz. */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <zip.h>

#include "base/buffer.h"
#include "base/hash.h"
#include "formats/arrays.h"
#include "tests/support/damage.h"

typedef struct content {
    const int8_t *bytes;
    const float *matrix;
    const uint64_t *keys;
    const uint32_t *nothing;
} content;

typedef struct content_fields {
    mlpc_field items[4];
} content_fields;

enum { FIELDS = 4, VALUE_BYTES = 3 + 6 * sizeof(float) + 2 * sizeof(uint64_t) };

static const content WRITTEN = {(const int8_t[]){-128, 0, 127},
                                (const float[]){1, -2.5F, 3e38F, 1e-40F, 0, 6},
                                (const uint64_t[]){UINT64_MAX, 1}, NULL};

/* Narrow elements come first, so that a writer has to mind the alignment. */
static content_fields describe(const content *arrays) {
    return (content_fields){{
        MLPC_FIELD_1D("bytes", MLPC_I8, arrays->bytes, 3),
        MLPC_FIELD_2D("matrix", MLPC_F32, arrays->matrix, 2, 3),
        MLPC_FIELD_1D("keys", MLPC_U64, arrays->keys, 2),
        MLPC_FIELD_1D("nothing", MLPC_U32, arrays->nothing, 0),
    }};
}

static mlpc_status read_content(const char *path, content *found) {
    mlpc_arrays arrays;
    MLPC_TRY(strstr(path, ".npz") != NULL
                 ? mlpc_npz_read(&test_pool, path, VALUE_BYTES, &arrays, &test_error)
                 : mlpc_safetensors_open(&test_pool, path, &arrays, &test_error));
    return mlpc_fields_bind(&arrays, describe(found).items, FIELDS, &test_error);
}

static size_t count_changed_arrays(const content *found) {
    mlpc_array actual[FIELDS];
    mlpc_array expected[FIELDS];
    mlpc_fields_collect(actual, describe(found).items, FIELDS);
    mlpc_fields_collect(expected, describe(&WRITTEN).items, FIELDS);
    size_t changed = 0;
    for (size_t index = 0; index < FIELDS; index++) {
        const size_t size = mlpc_array_bytes(&expected[index]);
        changed += size > 0 && memcmp(actual[index].values, expected[index].values, size) != 0;
    }
    return changed;
}

static void write_both(const content *arrays) {
    assert_ok(mlpc_safetensors_write("a.safetensors", describe(arrays).items, FIELDS, &test_error));
    assert_ok(mlpc_npz_write("a.npz", describe(arrays).items, FIELDS, &test_error));
}

static void arrays_come_back_as_written(void **state) {
    (void)state;
    write_both(&WRITTEN);
    content found = {0};
    assert_ok(read_content("a.safetensors", &found));
    assert_int_equal(count_changed_arrays(&found), 0);
    found = (content){0};
    assert_ok(read_content("a.npz", &found));
    assert_int_equal(count_changed_arrays(&found), 0);
}

static void an_npz_is_the_same_in_every_time_zone_and_within_its_bound(void **state) {
    (void)state;
    static const char *const zones[] = {"UTC0", "AAA-13BBB,M10.1.0,M4.1.0"};
    mlpc_digest digests[2];
    for (size_t index = 0; index < 2; index++) {
        assert_int_equal(setenv("TZ", zones[index], 1), 0);
        tzset();
        write_both(&WRITTEN);
        assert_ok(mlpc_hash_file("a.npz", &digests[index], &test_error));
    }
    assert_string_equal(digests[0].hex, digests[1].hex);
    mlpc_mapping file;
    assert_ok(mlpc_file_map(&test_pool, "a.npz", &file, &test_error));
    assert_in_range(mlpc_npz_size_bound(describe(&WRITTEN).items, FIELDS), file.size,
                    file.size + 500);
}

static void binding_checks_name_type_shape_and_values(void **state) {
    (void)state;
    content broken = WRITTEN;
    broken.matrix = (const float[]){0, 0, 0, 0, 0, INFINITY};
    write_both(&broken);
    mlpc_arrays arrays;
    assert_ok(mlpc_safetensors_open(&test_pool, "a.safetensors", &arrays, &test_error));
    const void *values = NULL;
    const struct {
        mlpc_field field;
        const char *message;
    } cases[] = {
        {MLPC_FIELD_1D("absent", MLPC_I8, values, 3),
         "a.safetensors: the array \"absent\" is miss"},
        {MLPC_FIELD_1D("bytes", MLPC_U8, values, 3), "wrong type or shape"},
        {MLPC_FIELD_1D("matrix", MLPC_F32, values, 2), "wrong type or shape"},
        {MLPC_FIELD_2D("matrix", MLPC_F32, values, 3, 2), "wrong type or shape"},
        {MLPC_FIELD_2D("matrix", MLPC_F32, values, 2, 3), "holds a NaN or an infinity"},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        assert_fails(mlpc_fields_bind(&arrays, &cases[index].field, 1, &test_error),
                     MLPC_ERROR_CORRUPT, cases[index].message);
    }
    assert_null(values);
}

/* safetensors has no checksum, so a changed value is read; but only that one. */
static void try_safetensors(const damage *done) {
    content found = {0};
    const mlpc_status status = read_content("a.safetensors", &found);
    if (status != MLPC_OK || done->is_cut) {
        assert_fails(status, MLPC_ERROR_CORRUPT, "a.safetensors: ");
    } else {
        assert_int_equal(count_changed_arrays(&found), done->offset >= done->size - VALUE_BYTES);
    }
}

static void try_npz(const damage *done) {
    content found = {0};
    const mlpc_status status = read_content("a.npz", &found);
    if (status != MLPC_OK || done->is_cut) {
        assert_fails(status, MLPC_ERROR_CORRUPT, "a.npz: ");
    } else {
        assert_int_equal(count_changed_arrays(&found), 0);
    }
}

static void damage_is_refused_or_harmless(void **state) {
    (void)state;
    write_both(&WRITTEN);
    for_each_damage("a.safetensors", try_safetensors);
    for_each_damage("a.npz", try_npz);
}

/* The data is a hole, which takes no space on the disk. Single quotes stand for double ones. */
static mlpc_status open_header(const char *text, size_t data_bytes, mlpc_arrays *arrays) {
    char *header = mlpc_pool_format(&test_pool, "%s", text);
    for (char *quote = header; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    const uint64_t length = strlen(header);
    mlpc_writer writer;
    assert_ok(mlpc_writer_open(&writer, "made", &test_error));
    mlpc_writer_put(&writer, &length, sizeof length);
    mlpc_writer_put(&writer, header, length);
    assert_ok(mlpc_writer_close(&writer, &test_error));
    assert_int_equal(truncate("made", (off_t)(writer.size + data_bytes)), 0);
    return mlpc_safetensors_open(&test_pool, "made", arrays, &test_error);
}

static void headers_that_do_not_add_up_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "JSON object"},
        {"{'a':1}", "do not agree"},
        {"{'a':{'dtype':'U8','shape':[4],'data_offsets':[0,3]}}", "do not agree"},
        {"{'a':{'dtype':'U8','shape':[-4],'data_offsets':[4,0]}}", "do not agree"},
        {"{'a':{'dtype':'F8','shape':[4],'data_offsets':[4,0]}}", "do not agree"},
        {"{'a':{'dtype':'U8','shape':[4],'data_offsets':[0,4,8]}}", "do not agree"},
        {"{'a':{'dtype':'U8','shape':[1,1,1,1,1,1,1,1,1],'data_offsets':[0,1]}}", "do not agree"},
        {"{'a':{'dtype':'U8','shape':[4294967296,4294967296],'data_offsets':[0,0]}}", "not agree"},
        {"{'a':{'dtype':'U8','shape':[4],'data_offsets':[5,9]}}", "cut short inside \"a\""},
        {"{'a':{'shape':[],'data_offsets':[0,1]},'a':{'shape':[],'data_offsets':[1,2]}}", "twice"},
    };
    mlpc_arrays arrays;
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        assert_fails(open_header(cases[index][0], 8, &arrays), MLPC_ERROR_CORRUPT, cases[index][1]);
    }
}

static void sizes_and_offsets_have_64_bits(void **state) {
    (void)state;
    const mlpc_array logits = mlpc_array_2d("logits", MLPC_F32, NULL, 8649, 248320);
    assert_int_equal(mlpc_array_count(&logits), 2147719680);
    assert_int_equal(mlpc_array_bytes(&logits), 8590878720);

    const size_t count = (size_t)524289 * 4096;
    mlpc_arrays arrays;
    assert_ok(
        open_header("{'__metadata__':{'format':'pt'},"
                    "'flag':{'dtype':'BOOL','shape':[],'data_offsets':[4294975488,4294975489]},"
                    "'big':{'dtype':'BF16','shape':[524289,4096],"
                    "'data_offsets':[0,4294975488]}}",
                    2 * count + 1, &arrays));
    assert_int_equal(arrays.count, 2);
    assert_int_equal(mlpc_arrays_length(&arrays, "big"), 524289);
    const int file = open("made", O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(file, "\xc0\x3f\x07", 3, lseek(file, -3, SEEK_END)), 3);
    assert_int_equal(close(file), 0);
    float last;
    mlpc_floats_widen(&last, mlpc_arrays_find(&arrays, "big")->values, MLPC_BF16, count - 1, 1);
    assert_close(last, 1.5, 0);
    assert_int_equal(*(const char *)mlpc_arrays_find(&arrays, "flag")->values, 7);
}

/* One compressed member, of zeros, as another writer might make it. */
static mlpc_status read_npy(uint8_t version, const char *dictionary, size_t value_bytes,
                            mlpc_arrays *arrays) {
    mlpc_buffer npy = {0};
    const uint32_t length = (uint32_t)strlen(dictionary);
    mlpc_buffer_format(&npy, "\x93NUMPY%c%c", version, 0);
    mlpc_buffer_append(&npy, &length, version == 1 ? 2 : 4);
    mlpc_buffer_append(&npy, dictionary, length);
    mlpc_buffer_append(&npy, MLPC_NEW(&test_pool, char, value_bytes), value_bytes);
    const size_t size = npy.size;
    zip_t *archive = zip_open("made.npz", ZIP_CREATE | ZIP_TRUNCATE, NULL);
    assert_non_null(archive);
    zip_source_t *source =
        zip_source_buffer(archive, mlpc_buffer_finish(&npy, &test_pool), size, 0);
    assert_int_equal(zip_file_add(archive, "a.npy", source, 0), 0);
    assert_int_equal(zip_close(archive), 0);
    return mlpc_npz_read(&test_pool, "made.npz", 1000, arrays, &test_error);
}

static void other_writers_members_are_read_or_refused(void **state) {
    (void)state;
    static const char usual[] = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }\n";
    mlpc_arrays arrays;
    const float *values = NULL;
    for (uint8_t version = 1; version <= 3; version++) {
        assert_ok(read_npy(version, usual, 24, &arrays));
        assert_ok(
            mlpc_fields_bind(&arrays, &MLPC_FIELD_2D("a", MLPC_F32, values, 2, 3), 1, &test_error));
    }
    assert_ok(read_npy(1, "{'shape':(6,),'fortran_order':False,'descr':'>f4'}", 24, &arrays));
    assert_int_equal(arrays.items[0].dtype, MLPC_DTYPE_OTHER);

    static const char *const damaged[] = {
        "{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (7,)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (4611686018427387910,)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1,1,1,1,1,1,1,1,6)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (6",
        "{'descr': '",
    };
    for (size_t index = 0; index < MLPC_COUNT(damaged); index++) {
        assert_fails(read_npy(1, damaged[index], 24, &arrays), MLPC_ERROR_CORRUPT,
                     "made.npz: its member a.npy is damaged");
    }
    assert_fails(read_npy(1, usual, 1 << 20, &arrays), MLPC_ERROR_CORRUPT, "is larger than");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(arrays_come_back_as_written),
        scratch_test(an_npz_is_the_same_in_every_time_zone_and_within_its_bound),
        scratch_test(binding_checks_name_type_shape_and_values),
        scratch_test(damage_is_refused_or_harmless),
        scratch_test(headers_that_do_not_add_up_are_refused),
        scratch_test(sizes_and_offsets_have_64_bits),
        scratch_test(other_writers_members_are_read_or_refused),
    };
    return cmocka_run_group_tests_name("arrays", tests, NULL, NULL);
}
