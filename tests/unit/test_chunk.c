/* The checksum keeps accidents from the decoder, so its own checks are tried here. */
#include "profile/chunk.h"
#include "unit.h"

#include "export/export.h"
#include "profile/recording.h"

static uint8_t *encode_small_profile(void)
{
    struct usp_profile *profile = usp_profile_create(true);
    usp_id name = usp_profile_string(profile, "name");
    usp_id module = usp_profile_module(profile, (struct usp_profile_module){.path = name});
    arrput(profile->lines, ((struct usp_line){name, name, 3}));
    struct usp_location location = {.address = 0x10, .module = module, .line_count = 1};
    struct usp_profile_frame frame = {0x1010, usp_profile_location(profile, location), name};
    usp_id node = 0;
    for (uint64_t depth = 0; depth < 3; depth++) {
        node =
            usp_profile_node(profile, (struct usp_node){node, usp_profile_frame(profile, frame)});
        usp_id trace = usp_profile_trace(profile, (struct usp_trace){.stack = node, .end = name});
        usp_profile_add_sample(profile, (struct usp_sample){100 - depth, 1, trace, 0});
    }
    usp_profile_note(profile, "note");
    uint8_t *bytes = usp_chunk_encode(profile);
    usp_profile_destroy(profile);
    return bytes;
}

TEST(unknown_tables_and_columns_are_passed_over)
{
    static const uint8_t later[] = {99, 2, 2, 1, 2, 3, 4, USP_CHUNK_SAMPLES, 1, 8, 5,
                                    0,  1, 9, 9, 9, 9, 9};
    uint8_t *bytes = encode_small_profile();
    memcpy(arraddnptr(bytes, sizeof later), later, sizeof later);
    struct usp_profile *profile = usp_profile_create(true);
    assert_true(usp_chunk_decode((struct usp_bytes){bytes, arrlenu(bytes)}, profile));
    assert_int_equal(profile->sample_count, 4);
    assert_int_equal(profile->samples[2].time_ns, 98);
    assert_int_equal(profile->samples[3].time_ns, 103);
    usp_profile_destroy(profile);
    arrfree(bytes);
}

TEST(late_names_do_not_count_the_facts_again)
{
    struct usp_profile *chunk = usp_profile_create(true);
    chunk->lost_count = chunk->throttle_count = chunk->cpu_ns = chunk->sampled_cpu_ns = 3;
    USP_AUTO_FREE char *bytes = NULL;
    size_t size;
    FILE *out = open_memstream(&bytes, &size);
    usp_recording_begin(out);
    usp_recording_append(chunk, out);
    usp_recording_append_names(chunk, out);
    usp_recording_end(out);
    fclose(out);
    struct usp_profile *whole = usp_profile_create(true);
    struct usp_error error;
    assert_int_equal(usp_recording_read((struct usp_bytes){(uint8_t *)bytes, size}, whole, &error),
                     USP_WHOLE);
    assert_int_equal(whole->lost_count, 3);
    assert_int_equal(whole->throttle_count, 3);
    assert_int_equal(whole->cpu_ns, 3);
    assert_int_equal(whole->sampled_cpu_ns, 3);
    usp_profile_destroy(whole);
    usp_profile_destroy(chunk);
}

TEST(whatever_is_decoded_can_be_written)
{
    FILE *out = fopen("/dev/null", "we");
    uint64_t seed = 9;
    unsigned refused = 0;
    for (int trial = 0; trial < 5000; trial++) {
        uint8_t *bytes = encode_small_profile();
        size_t spot = next_random(&seed) % stbds_header(bytes)->length;
        bytes[spot] = (uint8_t)(next_random(&seed) % (trial % 2 ? 256 : 12));
        struct usp_profile *profile = usp_profile_create(true);
        refused += !usp_chunk_decode((struct usp_bytes){bytes, arrlenu(bytes)}, profile);
        usp_write_text(profile, out);
        usp_write_folded(profile, out);
        usp_write_jsonl(profile, out);
        usp_profile_destroy(profile);
        arrfree(bytes);
    }
    assert_in_range(refused, 1000, 4900);
    fclose(out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_tables_and_columns_are_passed_over),
        cmocka_unit_test(late_names_do_not_count_the_facts_again),
        cmocka_unit_test(whatever_is_decoded_can_be_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
