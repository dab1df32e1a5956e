/* In place of images.c, which takes seconds to compile, for a run that does not reach it. */
int convert_images(void)
{
    return 1;
}
