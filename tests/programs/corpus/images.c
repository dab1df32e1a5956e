/* Some thousands of lines that were not written with an unwinder in mind: stb's image codecs. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_SPRINTF_IMPLEMENTATION
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <stb/stb_sprintf.h>

enum {
    SIDE = 4,
    CHANNELS = 3
};

static unsigned char file[4096];
static int file_size;

static void append(void *context, void *bytes, int size)
{
    (void)context;
    memcpy(file + file_size, bytes, (size_t)size);
    file_size += size;
}

static int fails_to_load(void)
{
    int width, height, channels;
    unsigned char *pixels = stbi_load_from_memory(file, file_size, &width, &height, &channels, 4);
    file_size = 0;
    stbi_image_free(pixels);
    return !pixels || width != SIDE;
}

int convert_images(void)
{
    unsigned char pixels[SIDE * SIDE * CHANNELS];
    float light[sizeof pixels];
    for (size_t i = 0; i < sizeof pixels; i++)
        light[i] = pixels[i] = (unsigned char)(i * 37);
    stbi_write_png_to_func(append, NULL, SIDE, SIDE, CHANNELS, pixels, 0);
    int failed = fails_to_load();
    stbi_write_jpg_to_func(append, NULL, SIDE, SIDE, CHANNELS, pixels, 95);
    failed |= fails_to_load();
    stbi_write_bmp_to_func(append, NULL, SIDE, SIDE, CHANNELS, pixels);
    failed |= fails_to_load();
    stbi_write_tga_to_func(append, NULL, SIDE, SIDE, CHANNELS, pixels);
    failed |= fails_to_load();
    stbi_write_hdr_to_func(append, NULL, SIDE, SIDE, CHANNELS, light);
    failed |= fails_to_load();
    char text[100];
    return failed | !stbsp_snprintf(text, sizeof text, "%g %e %s %x", light[1], 1e-7, "a", 255);
}
